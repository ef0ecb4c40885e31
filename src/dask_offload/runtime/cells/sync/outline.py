"""What the notebook is told of a remote variable, for Tab and `?`. Runs in the remote kernel.

It calls none of the user's code, not even a `__repr__`, and reads no data.
"""

from __future__ import annotations

import collections
import contextlib
import inspect
import types
from dataclasses import dataclass, field
from typing import Any

from .kinds import instances

_MOST_PARTS = 300
_DEEPEST = 6
_LONGEST_TEXT = 8000
_WITH_SHAPES = ("numpy", "torch", "pandas", "jax", "jaxlib", "cupy")
_SIZED = (list, tuple, dict, set, frozenset, str, bytes, bytearray)
_TORCH_TABLES = ("_parameters", "_buffers", "_modules")


@dataclass
class Kind:
    """A class, of which the notebook may have a copy."""

    module: str
    name: str
    doc: str
    attributes: list[str]


@dataclass
class Outline:
    """A value, and those in its attributes."""

    kind: Kind
    summary: str  # such as its shape
    doc: str = ""  # of a function or a class
    parts: dict[str, Outline | None] = field(default_factory=dict)  # None where it ends


def _text(doc: object) -> str:
    return doc[:_LONGEST_TEXT] if type(doc) is str else ""


def _package(value: object) -> str:
    return str(type(value).__module__).partition(".")[0]


def _summary(value: Any) -> str:
    if type(value) in _SIZED:
        return f"n={len(value)}"
    if type(value) is types.FunctionType:
        return f"takes ({', '.join(inspect.getargs(value.__code__).args)})"
    found = []
    if _package(value) in _WITH_SHAPES:
        for name in (name for name in ("shape", "dtype") if hasattr(type(value), name)):
            with contextlib.suppress(Exception):
                item = getattr(value, name)
                found.append(f"{name}={tuple(item) if name == 'shape' else item}")
    return ", ".join(found)


def _attributes(value: Any) -> dict[Any, Any]:
    own = dict(instances.attributes_of(value) or {})
    for table in map(own.get, _TORCH_TABLES):
        own |= table if isinstance(table, dict) else {}
    if _package(value) == "pandas" and hasattr(type(value), "columns"):
        own |= dict.fromkeys(value.columns[:_MOST_PARTS], ...)
    return own


class Outliner:
    """For one answer, in which each class is then described once."""

    def __init__(self) -> None:
        self._kinds: dict[int, Kind] = {}

    def of(self, value: object) -> Outline | None:
        with contextlib.suppress(Exception):  # no variable is lost for want of its outline
            return self._with_parts(value)
        return None

    def _with_parts(self, value: object) -> Outline:
        """The nearest attributes first, as far as a few hundred go."""
        top, left = self._alone(value), _MOST_PARTS
        todo = collections.deque([(value, top, 1)])
        while todo and left > 0:
            holder, outline, depth = todo.popleft()
            with contextlib.suppress(Exception):
                for name, item in _attributes(holder).items():
                    if type(name) is str and name.isidentifier() and not name.startswith("_"):
                        left -= 1
                        part = self._alone(item) if left > 0 and item is not ... else None
                        outline.parts[name] = part
                        if (
                            part
                            and depth < _DEEPEST
                            and not issubclass(type(item), types.ModuleType)
                        ):
                            todo.append((item, part, depth + 1))
        return top

    def _alone(self, value: object) -> Outline:
        cls = type(value)
        if id(cls) not in self._kinds:
            names = [name for name in type.__dir__(cls) if type(name) is str]
            doc = _text(vars(cls).get("__doc__"))
            self._kinds[id(cls)] = Kind(str(cls.__module__), cls.__qualname__, doc, names)
        is_code = issubclass(cls, type | types.FunctionType)
        return Outline(self._kinds[id(cls)], _summary(value), _text(is_code and value.__doc__))
