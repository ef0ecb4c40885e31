"""The marks of all that a function may read while JAX traces it. For both sides."""

from __future__ import annotations

import functools
import types
from typing import Any

from ..compiled_in import CONFIGS, NOTES, Marks, Reader, cells_of, is_users, is_users_class
from ..layout import Layout, attributes_of

_IN_MEMORY = ("numpy", "ml_dtypes", "jax", "pandas", "torch")
_REST = ""  # the name of a mark for all that has no name


class _DeepReader(Reader):
    """For a tracer, which runs any code. It may read too much, where a mark alone never raises."""

    def __init__(self) -> None:
        super().__init__()
        self.words |= {"setup", "__call__", "__getitem__", "__getattr__", "__post_init__"}
        self.has_met_users = False

    def _is_array(self, value: Any) -> bool:
        """Others, such as Dask's or one in a file, would have to be computed or loaded."""
        cls = type(value)
        is_in_memory = str(cls.__module__).startswith(_IN_MEMORY) and cls.__name__ != "memmap"
        return is_in_memory and hasattr(cls, "__array__")

    def _inside(self, value: Any) -> list[Any]:
        cls = type(value)
        self.has_met_users |= is_users(value) or is_users_class(value)
        if issubclass(cls, type):
            bases = filter(is_users_class, value.__mro__)
            return [value.__name__, *(pair for each in bases for pair in self._named(vars(each)))]
        if issubclass(cls, dict):
            return [pair for pair in value.items() if not str(pair[0]).startswith(NOTES)]
        if cls is types.FunctionType and is_users(value):
            return [*super()._inside(value), value.__kwdefaults__]
        if cls in (property, staticmethod, classmethod):
            return [value.fget if cls is property else value.__func__]
        if cls.__module__.startswith("numpy.random") and hasattr(value, "__getstate__"):
            return [getattr(value, "bit_generator", value).__getstate__()]
        if cls.__module__ in ("builtins", "functools") or issubclass(cls, list | tuple):
            return super()._inside(value)
        return [cls, *self.attributes(value)]

    def attributes(self, value: Any) -> list[tuple[str, Any]]:
        """A library's code reads any of them, but in JAX's own objects none is the user's."""
        cls = type(value)
        own, home = dict(attributes_of(value) or {}), str(cls.__module__).partition(".")[0]
        if home in ("jax", "jaxlib", "logging"):
            return [(name, own[name]) for name in ("__wrapped__", "fun", "f") if name in own]
        slots = Layout(cls).slots if hasattr(cls, "__slots__") else ()
        own |= {slot.__name__: getattr(value, slot.__name__, None) for slot in slots}
        if all(each.__module__ in CONFIGS or is_users_class(each) for each in cls.__mro__[:-1]):
            return self._named(own)
        return [pair for pair in own.items() if not pair[0].startswith(NOTES)]

    def held_by(self, value: Any, owner: str) -> dict[str, Any]:
        """What it reads that is no global, by the names that the user knows."""
        if type(value) is types.MethodType:
            return self.held_by(value.__func__, owner) | self.held_by(value.__self__, "self")
        if isinstance(value, functools.partial):
            given = {f"argument {place + 1}": each for place, each in enumerate(value.args)}
            return self.held_by(value.func, owner) | given | value.keywords
        own = attributes_of(value) or {}
        inner = self.held_by(own["__wrapped__"], owner) if "__wrapped__" in own else {}
        if type(value) is types.FunctionType:
            return inner | (cells_of(value) if is_users(value) else {})
        if is_users_class(value):
            return {value.__name__: value}
        found = () if inner or isinstance(value, type) else self.attributes(value)
        return inner | {f"{owner}.{name}": each for name, each in found if name[0] != "_"}


def marks_of_trace(function: Any, static: list[Any]) -> Marks:
    """Also for its `self`, its cells and its `static` arguments. JAX's own code has none."""
    reader = _DeepReader()
    reader.read(function, static)
    is_bare = type(function) is types.FunctionType or type(function).__module__.startswith("jax")
    if is_bare and not reader.has_met_users:
        return ()
    read = reader.held_by(function, type(function).__name__) | reader.globals
    for each in static:
        read = reader.held_by(each, type(each).__name__) | read
    data = {name: value for name, value in read.items() if type(value) is not types.ModuleType}
    return tuple(
        (n, reader.mark(v)) for n, v in sorted((data | {_REST: (function, static)}).items())
    )
