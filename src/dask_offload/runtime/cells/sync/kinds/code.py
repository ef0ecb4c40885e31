"""Functions, classes and modules. For both sides.

What can be imported travels by name. The notebook's own functions travel by value, and get the
other side's namespace as their globals.
"""

from __future__ import annotations

import abc
import contextlib
import copyreg
import enum
import functools
import importlib
import io
import linecache
import marshal
import sys
import types
import typing
from collections.abc import Callable, Iterator
from typing import Any

import cloudpickle  # type: ignore[import-untyped]

from .. import registries
from ..form import SIDE, Form, Role, Side, Step, call

_FUNCTION_FIELDS = ("__name__", "__qualname__", "__module__", "__doc__", "__defaults__")
_FUNCTION_MAPPINGS = ("__kwdefaults__", "__annotations__", "__dict__")
_CLASS_CACHES = ("__slotnames__", "__annotations_cache__")
_MARSHAL_VERSION = 2  # later ones depend on reference counts, so equal code would differ
_reducer = cloudpickle.Pickler(io.BytesIO())


def is_importable(value: Any) -> bool:
    """Whether the other side finds a function, a class or a module by its name."""
    if isinstance(value, types.ModuleType):
        return bool(_reducer.dispatch_table[types.ModuleType](value)[1] == (value.__name__,))
    is_function = type(value) is types.FunctionType  # for which cloudpickle lists all modules
    if (is_function and value.__module__ == "__main__") or _is_made_by_its_pickle(value):
        return False
    if isinstance(value, type) and _is_reloaded(value):
        return True
    reduced = _reducer.reducer_override(value)
    # cloudpickle has names of its own for the interpreter's types, such as `list[int]`'s.
    is_interpreters = (
        isinstance(value, type) and reduced is not NotImplemented and len(reduced) == 2
    )
    return reduced is NotImplemented or is_interpreters or value.__module__ == "builtins"


def _is_made_by_its_pickle(value: Any) -> bool:
    """Whether it is a class that each unpickling would make anew, as those of DEAP's `creator`."""
    metaclass = type(value)
    if metaclass not in copyreg.dispatch_table or "__module__" not in vars(metaclass):
        return False
    return isinstance(value, type) and _reducer.reducer_override(value) is NotImplemented


def _is_reloaded(cls: type) -> bool:
    """Its module has been reloaded since, and has a new class of that name."""
    module = sys.modules.get(cls.__module__) if cls.__module__ != "__main__" else None
    new = getattr(module, "__dict__", {}).get(cls.__qualname__, cls)
    same_name = isinstance(new, type) and new.__module__ == cls.__module__
    return new is not cls and same_name and cls not in new.__mro__


def import_name(value: Any) -> str | None:
    """What an `import` statement would have been given for it. None for any other value."""
    if issubclass(type(value), types.ModuleType):
        return str(value.__name__)
    if issubclass(type(value), type | types.FunctionType | types.BuiltinFunctionType):
        module, name = str(value.__module__), value.__qualname__
        if module != "__main__" and getattr(sys.modules.get(module), name, None) is value:
            return f"{module}.{name}"
    return None


def module_attribute(module: str, name: str) -> Any:
    return functools.reduce(getattr, name.split("."), importlib.import_module(module))


def by_name(value: Any) -> Any:
    """For pickle's `reducer_override`, given something importable."""
    if isinstance(value, types.ModuleType):
        return importlib.import_module, (value.__name__,)
    if isinstance(value, type) and _is_reloaded(value):
        return module_attribute, (value.__module__, value.__qualname__)
    return _reducer.reducer_override(value)


def _new_function(code: bytes, namespace: dict[str, Any], closure: Any) -> Any:
    return types.FunctionType(marshal.loads(code), namespace, closure=closure)


def _fill_function(function: Any, fields: tuple[Any, ...], mappings: tuple[Any, ...]) -> None:
    for name, value in zip(_FUNCTION_FIELDS, fields, strict=True):
        setattr(function, name, value)
    for name, pairs in zip(_FUNCTION_MAPPINGS, mappings, strict=True):
        setattr(function, name, dict(pairs) or (None if name == "__kwdefaults__" else {}))


def _pairs(function: Any, name: str) -> tuple[Any, ...]:
    try:
        return tuple((getattr(function, name) or {}).items())
    except NameError:  # since Python 3.14, annotations are only evaluated now
        return ()


def _function(function: types.FunctionType, side: Side) -> Form:
    file = function.__code__.co_filename
    entry = linecache.cache.get(file, ())
    if file not in side.sources and len(entry) == 4 and entry[1] is None:  # a cell, and no file
        side.sources[file] = "".join(entry[2])
    code = marshal.dumps(function.__code__, _MARSHAL_VERSION)
    fields = tuple(getattr(function, name) for name in _FUNCTION_FIELDS)
    mappings = tuple(_pairs(function, name) for name in _FUNCTION_MAPPINGS)
    build = (_new_function, code, function.__globals__, function.__closure__)
    return Form(build, (_fill_function, fields, mappings), role=Role.CODE)


def _fill_cell(cell: types.CellType, *content: Any) -> None:
    if content:
        cell.cell_contents = content[0]
    else:
        del cell.cell_contents


def _new_cell() -> types.CellType:
    return types.CellType()


def _cell(cell: types.CellType, _: Side) -> Form:
    try:
        return Form((_new_cell,), (_fill_cell, cell.cell_contents))
    except ValueError:  # it is empty
        return Form((_new_cell,), (_fill_cell,))


@contextlib.contextmanager
def _without_class_hooks(metaclass: type, bases: tuple[Any, ...]) -> Iterator[None]:
    """The notebook's hooks ran when the class was defined. A registry must not get it twice."""
    hooks = [(each, name) for each in metaclass.__mro__ for name in ("__new__", "__init__")]
    hooks += [(each, "__init_subclass__") for b in bases for each in getattr(b, "__mro__", ())]
    taken = {
        (each, name): vars(each)[name]
        for each, name in hooks
        if each.__module__ == "__main__" and name in vars(each)
    }
    for each, name in taken:
        type.__delattr__(each, name)
    try:
        yield
    finally:
        for (each, name), hook in taken.items():
            type.__setattr__(each, name, hook)


def _new_class(side: Side, build: Any, *arguments: Any) -> Any:
    *described, tracker, extra = arguments  # cloudpickle ends both of its signatures with these
    tracker = None if side.private_classes else tracker
    if not isinstance(described[0], type):  # an enum, which begins with its bases
        return build(*described[:3], dict(described[3]), *described[4:], tracker, extra)
    metaclass, name, bases, body = described
    with _without_class_hooks(metaclass, bases), registries.while_empty(name):
        return build(metaclass, name, bases, dict(body), tracker, extra)


def _class_body(cls: type) -> dict[str, Any]:
    body = _reducer.reducer_override(cls)[2][0]
    ordered = {name: body[name] for name in (*vars(cls), *body) if name in body}
    return {name: value for name, value in ordered.items() if name not in _CLASS_CACHES}


def _fill_class(
    cls: Any, qualname: str, pairs: Any, registered: Any, members: Any, *entries: Any
) -> None:
    body, own = dict(pairs), vars(cls)
    for name in _class_body(cls).keys() - body.keys() - {"_abc_impl", "__doc__"}:
        with contextlib.suppress(AttributeError, TypeError):
            type.__delattr__(cls, name)
    for name, value in body.items():
        if name not in own or own[name] is not value:
            type.__setattr__(cls, sys.intern(name), value)
    cls.__qualname__ = qualname
    for name, attributes in members:
        vars(cls[name]).update(attributes)
    for subclass in registered:
        abc.ABCMeta.register(cls, subclass)
    registries.enter(cls, entries)


def _members(cls: type) -> tuple[Any, ...]:
    """What an enum's `__init__` has given each member."""
    members: Any = cls.__members__.items() if isinstance(cls, enum.EnumMeta) else ()
    return tuple(
        (name, tuple(pair for pair in vars(member).items() if not pair[0].endswith("_")))
        for name, member in members
    )


def _class(cls: type, _: Side) -> Form:
    if _is_made_by_its_pickle(cls):
        made: Any = copyreg.dispatch_table[type(cls)](cls)
        return Form((call, made[0], *made[1]), role=Role.CODE)
    build, given = _reducer.reducer_override(cls)[:2]
    arguments = list(given)
    is_typed_tuple = typing.NamedTuple in vars(cls).get("__orig_bases__", ())  # it adds its own
    if isinstance(arguments[0], type) and "__slots__" in vars(cls) and not is_typed_tuple:
        slots = vars(cls)["__slots__"]
        arguments[3] = {**arguments[3], "__slots__": slots if type(slots) is str else (*slots,)}
    arguments[3] = tuple(arguments[3].items())
    body = _class_body(cls)
    registered = tuple(body.pop("_abc_impl", ()))
    fill: Step = (_fill_class, cls.__qualname__, tuple(body.items()), registered, _members(cls))
    fill = (*fill, *registries.entries(cls))
    return Form((_new_class, SIDE, build, *arguments), fill, role=Role.CODE)


def _fill_attributes(value: Any, pairs: tuple[tuple[str, Any], ...]) -> None:
    vars(value).update(pairs)


def _module(module: types.ModuleType, _: Side) -> Form:
    pairs = tuple(pair for pair in vars(module).items() if pair[0] != "__builtins__")
    return Form((_new_module, module.__name__), (_fill_attributes, pairs), role=Role.CODE)


def _new_module(name: str) -> types.ModuleType:
    return types.ModuleType(name)


def _cached_property(value: Any, _: Side) -> Form:
    fill = (_fill_attributes, (("attrname", value.attrname),))
    return Form((functools.cached_property, value.func), fill, role=Role.CODE)


FORMS: dict[str, Callable[[Any, Side], Form]] = {
    "builtins.function": _function,
    "builtins.cell": _cell,
    "builtins.type": _class,
    "builtins.module": _module,
    "functools.cached_property": _cached_property,
}

INLINE: dict[str, Callable[[Any, Side], Step] | None] = {
    "builtins.code": lambda code, _: (marshal.loads, marshal.dumps(code, _MARSHAL_VERSION)),
    **dict.fromkeys(
        (
            *("builtins.method", "builtins.builtin_function_or_method", "builtins.method-wrapper"),
            *("builtins.property", "builtins.classmethod", "builtins.staticmethod"),
            *("builtins.getset_descriptor", "builtins.member_descriptor"),
            *("builtins.method_descriptor", "builtins.wrapper_descriptor"),
            *("types.GenericAlias", "types.UnionType", "typing.TypeVar", "typing._Final"),
            *("dataclasses._FIELD_BASE", "collections._tuplegetter", "_collections._tuplegetter"),
            "dask_offload.Offloaded",
        )
    ),
}
