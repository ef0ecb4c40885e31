"""Which calls share a trace in JAX's cache, said alike in any process. For both sides."""

from __future__ import annotations

import enum
import functools
import inspect
import re
import sys
import types
from typing import Any

from ...memory import digest
from .. import attached, compiled_in, instances
from ..code import import_name

_ADDRESS = re.compile("0x[0-9a-f]+")
PLAIN = (bool, int, float, complex, str, bytes, enum.Enum, type(None))
# Their closures are defaults such as an initializer, of which each side has its own.
_WITH_DEFAULTS = ("jax.", "flax.")


def in_words(value: Any) -> str:
    return _ADDRESS.sub("", repr(value))


class Call:
    """`static` has what the trace could read through its arguments, which are not arrays."""

    def __init__(self, function: Any, arguments: Any, context: Any) -> None:
        self.function, self.static = function, list[Any]()
        self._seen: dict[int, tuple[Any, Any]] = {}
        self._parts = [arguments.vals, arguments.tree, [c for c in context if isinstance(c, PLAIN)]]
        # What `pmap` traces is its own, and is found in a further cache by the user's function.
        inner: Any = function.__dict__.get("__wrapped__") if inspect.isfunction(function) else None
        if inspect.isfunction(inner) and inner.__code__.co_filename.endswith("jax/_src/pmap.py"):
            cells = compiled_in.cells_of(inner)
            self.function = cells["fun"].f
            self._parts += [cells["fun"].transforms, cells["in_tree"], cells["in_axes_flat"]]

    def key(self) -> bytes:
        """A wrapper gets the notes of what it wraps, so the function's own name counts too."""
        name = getattr(getattr(self.function, "__code__", None), "co_name", None)
        return digest(in_words([name, self._key(self._parts)]).encode())

    @functools.cached_property
    def _in_modules(self) -> dict[int, str]:
        return {
            id(value): f"{m.__name__}.{name}" for m, name, value in compiled_in.module_globals()
        }

    def _key(self, value: Any) -> Any:
        if isinstance(value, PLAIN):
            return value
        if id(value) not in self._seen:
            self._seen[id(value)] = value, None  # in case it holds itself
            self._seen[id(value)] = value, digest(in_words(self._describe(value)).encode())
        return self._seen[id(value)][1]

    def _describe(self, value: Any) -> Any:
        cls: Any = type(value)
        jax = sys.modules["jax"]
        if cls is jax.tree_util.PyTreeDef:
            return self._key(value.node_data()), [*map(self._key, value.children())]
        if cls is types.MethodType:
            return self._key(value.__func__), self._identity(value.__self__)
        if isinstance(value, type | types.FunctionType):
            return self._code(value)
        if isinstance(value, list | tuple):
            return cls.__name__, [*map(self._key, value)]
        if isinstance(value, dict | set | frozenset):
            items = value.items() if isinstance(value, dict) else value
            return sorted(repr(self._key(each)) for each in items)
        if isinstance(value, jax.core.ShapedArray | jax.sharding.PartitionSpec | types.ModuleType):
            return getattr(value, "__name__", value)
        own = dict(instances.attributes_of(value) or {})
        layout = instances.Layout(cls)
        own |= {layout.slots[i].__name__: v for i, v in instances.filled_slots(value, layout)}
        is_users = compiled_in.is_users_class(cls)
        compared = _names_in(cls.__hash__) | (set() if is_users else _names_in(cls.__eq__))
        if not is_users and (not own or "__name__" in own):
            return cls.__name__, own.get("__name__", value)
        if cls.__hash__ is object.__hash__ or (is_users and "id" in compared - own.keys()):
            return self._identity(value)
        self.static += [value] if is_users else []
        names = sorted(compared & own.keys() or own)
        return self._key(cls), [self._key(own[name]) for name in names if "hash" not in name]

    def _code(self, value: Any) -> Any:
        home = str(value.__module__)
        is_users = compiled_in.is_users(value) or compiled_in.is_users_class(value)
        if name := import_name(value):  # the code tells it from what a reload has replaced
            self.static += [value] if is_users else []
            return name, is_users and compiled_in.mark_of(value)
        is_made = "<" in value.__qualname__ and not home.startswith(_WITH_DEFAULTS)
        if home == "__main__" or is_made:
            return self._identity(value)
        self.static.append(value)
        cells = compiled_in.cells_of(value) if inspect.isfunction(value) else {}
        return home, value.__qualname__, [v for v in cells.values() if isinstance(v, PLAIN)]

    def _identity(self, value: Any) -> str:
        self.static.append(value)
        if not type(value).__weakrefoffset__:
            return type(value).__name__
        return self._in_modules.get(id(value)) or attached.tag_of(value)


def _names_in(method: Any) -> set[str]:
    code = getattr(method and inspect.unwrap(method), "__code__", None)
    return set(code.co_names if code else ())
