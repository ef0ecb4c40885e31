"""The values of the globals that a compiler reads once, as numba and `jax.jit` do. For both sides.

A plain notebook goes on with those values whatever the globals become. The other side compiles
later, so each compilation is noted with a mark of each value, which is the same in any process.
"""

from __future__ import annotations

import contextlib
import functools
import sys
import types
from collections.abc import Callable, Iterator
from typing import Any

from ....modules import is_own_module
from .. import names
from ..memory import digest
from .layout import attributes_of

#: By a global's name: a number or a text as itself, in a tuple, and any other value as a digest.
Marks = tuple[tuple[str, Any], ...]

NOTES = "_offload_compiled"

#: Whether a module's variable differs from its import's, which each side has made for itself.
has_changed: Callable[[str], bool] = lambda _: False  # noqa: E731 (`own_modules` sets it)

_ATOMS = (bool, int, float, complex, str, bytes, type(None))
_MOST_PARTS = 10_000
_CONFIGS = ("__main__", "types", "argparse")


class CompiledWithOther(RuntimeError):
    """A function is about to be compiled with other globals than a plain notebook's has."""

    def __init__(self, function: Any, name: str) -> None:
        label = getattr(function, "__name__", "a function")
        super().__init__(
            f"{name} has changed since {label} was compiled in another kernel. A plain notebook "
            f"would go on with the old {name}, and compiling here would take the new one. "
            f"Define {label} again, or give it {name} as an argument."
        )


def _home(function: Any) -> str | None:
    """The notebook or the user's module that has its globals. None for all else."""
    home = function.__globals__.get("__name__") if type(function) is types.FunctionType else None
    return home if home == "__main__" or (home and is_own_module(home)) else None


def is_users(function: Any) -> bool:
    return _home(function) is not None


def place_of_notes(holder: Any, function: Any, is_modules: bool) -> tuple[dict[str, Any], str]:
    """A table and a key that travel. A module's function goes by name, without its attributes."""
    if is_modules and _home(function) not in (None, "__main__"):
        return function.__globals__, NOTES + function.__qualname__.replace(".", "_")
    return vars(holder), NOTES


class _Reader:
    """Of a config it reads only the parts that the code names, so the rest is free to change."""

    def __init__(self) -> None:
        self.globals: dict[str, Any] = {}
        self.words: set[str] = set()

    def parts(self, root: Any, *, is_whole: bool = False) -> Iterator[Any]:
        """Plain values that stand for it. The globals that its code reads are noted meanwhile."""
        todo, count, seen = [root], 0, dict[int, Any]()
        while todo and (count := count + 1) < _MOST_PARTS:
            if type(value := todo.pop()) in _ATOMS:
                yield value
            elif hasattr(type(value), "dtype") and hasattr(type(value), "__array__"):
                yield _of_array(value) if is_whole else None
            elif id(value) not in seen or type(value) is tuple:
                seen[id(value)] = value
                yield type(value).__name__
                todo += self._inside(value)

    def _inside(self, value: Any) -> list[Any]:
        cls = type(value)
        if cls is types.FunctionType:
            cells = [c.cell_contents for c in value.__closure__ or () if c != types.CellType()]
            if not (home := _home(value)):  # it may wrap one of the user's
                return [value.__code__.co_name, *filter(callable, cells)]
            for name in names.of_code(value.__code__).sure & value.__globals__.keys():
                self.globals[f"{home}.{name}".removeprefix("__main__.")] = value.__globals__[name]
            return [value.__code__, value.__defaults__, *cells]
        if cls is types.CodeType:
            self.words.update(value.co_names, (c for c in value.co_consts if type(c) is str))
            return [value.co_code, value.co_names, value.co_consts]
        if cls is types.MethodType:
            return [value.__func__, value.__self__]
        if cls is functools.partial:
            return [value.func, value.args, *value.keywords.items()]
        if issubclass(cls, list | tuple):
            return list(value[:_MOST_PARTS])
        if issubclass(cls, dict):
            return self._named(value) or list(value.items())
        if issubclass(cls, type):
            home = str(value.__module__)
            own = vars(value) if home == "__main__" or is_own_module(home) else {}
            return [value.__name__, own.get("__call__"), *self._named(own)]
        own = attributes_of(value) or {}
        if cls is types.ModuleType:
            named = self._named(own) if is_own_module(value.__name__) else []
            self.globals.update((f"{value.__name__}.{name}", each) for name, each in named)
            return []
        if cls.__module__ in _CONFIGS or is_own_module(str(cls.__module__)):
            return [cls, *self._named(own)]
        if "py_func" in own:  # numba's, which notes by itself what it has read
            return [getattr(own["py_func"], "__code__", None)]
        return [own.get("__wrapped__")] if callable(value) else []

    def _named(self, mapping: Any) -> list[Any]:
        pairs = mapping.items()
        return [pair for pair in pairs if type(pair[0]) is str and pair[0] in self.words]

    def mark(self, value: Any) -> Any:
        if type(value) in _ATOMS or isinstance(value, sys.modules["numpy"].number):
            return (value,)
        return digest(repr(list(self.parts(value, is_whole=True))).encode())


def _of_array(value: Any) -> Any:
    with contextlib.suppress(Exception):  # such as a random key, or one that is being traced
        array = sys.modules["numpy"].asarray(value)
        if not array.dtype.hasobject:
            return array.shape, str(array.dtype), digest(array.tobytes())
    return None


def mark_of(value: Any) -> Any:
    return _Reader().mark(value)


def marks_of(function: Any) -> Marks:
    """For the globals that the user's code in it reads, also through other functions.

    A callback runs at each call, so beside one a list or a dict is taken for its log.
    """
    reader, size = _Reader(), -1
    while size != (size := len(reader.globals)):
        for value in (function, *reader.globals.values()):
            list(reader.parts(value))
    live = (list, dict) if any(word.endswith("callback") for word in reader.words) else ()
    read = (pair for pair in sorted(reader.globals.items()) if not isinstance(pair[1], live))
    return tuple((name, reader.mark(value)) for name, value in read)


def changed(earlier: Marks, now: Marks) -> dict[str, Any]:
    """Those of the earlier marks that are no longer true."""
    marks = dict(now)
    found = ((name, mark) for name, mark in earlier if repr(marks.get(name, mark)) != repr(mark))
    return {name: mark for name, mark in found if not names.is_in_module(name) or has_changed(name)}
