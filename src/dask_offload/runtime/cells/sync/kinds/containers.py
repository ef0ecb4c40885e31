"""Python's own containers, and the references and views that point at them. For both sides."""

from __future__ import annotations

import array
import collections
import gc
import pickle
import sys
import types
import weakref
from collections.abc import Callable
from typing import Any

from ..form import Form, Role, Side, Step, call
from ..memory import HostMemory
from . import set_order

#: Text and bytes of this size travel in chunks, and only once.
BLOB_BYTES = 2**16

#: The containers that a class of Python's may extend, the more particular ones first.
BASES: tuple[Any, ...] = (
    collections.OrderedDict,
    collections.defaultdict,
    collections.deque,
    dict,
    list,
    set,
)


def content(value: Any, base: Any) -> tuple[Any, ...]:
    """The items as `base` holds them, whatever a subclass overrides."""
    if base is dict or base is collections.defaultdict:
        pairs = tuple(dict.keys(value)), tuple(dict.values(value))
        return pairs if base is dict else (*pairs, value.default_factory)
    if base is collections.OrderedDict:
        keys = tuple(base.__iter__(value))
        return keys, tuple(dict.__getitem__(value, key) for key in keys)
    items = tuple(base.__iter__(value))
    if base is set:
        return items, set_order.slots_of(value)
    return (items, value.maxlen) if base is collections.deque else (items,)


def refill(value: Any, base: Any, *held: Any) -> None:
    """The reverse of `content`."""
    if base is collections.deque:
        base.__init__(value, *held)
        return
    if base is set:
        fill_set(value, *held)
        return
    base.clear(value)
    if base is list:
        list.extend(value, held[0])
    elif base is collections.OrderedDict:
        for key, item in zip(*held, strict=True):
            base.__setitem__(value, key, item)
    else:
        dict.update(value, zip(held[0], held[1], strict=True))
        if base is collections.defaultdict:
            value.default_factory = held[2]


def is_copy(made: Any, given: Any) -> bool:
    """Whether they are lists, dicts or sets with the very same items."""
    if type(made) is not type(given) or type(made) not in (list, dict, set):
        return False
    if type(made) is set:
        return {*map(id, made)} == {*map(id, given)}
    items = ([id(i) for part in content(each, type(each)) for i in part] for each in (made, given))
    return next(items) == next(items)


def fill_list(value: list[Any], items: tuple[Any, ...]) -> None:
    value[:] = items


def fill_set(value: Any, items: tuple[Any, ...], slots: set_order.Slots = ()) -> None:
    if isinstance(value, set):
        set_order.refill(value, items, slots)
    else:  # a weak one
        value.clear()
        value.update(items)


def fill_mapping(value: Any, keys: tuple[Any, ...], items: tuple[Any, ...]) -> None:
    value.clear()
    value.update(zip(keys, items, strict=True))


def _fill_bytes(value: Any, data: bytes) -> None:
    value[:] = data if isinstance(value, bytearray) else array.array(value.typecode, data)


def _weak_mapping(value: Any, _: Side) -> Form:
    pairs = list(value.items())
    keys, items = tuple(key for key, _ in pairs), tuple(item for _, item in pairs)
    return Form((call, type(value)), (fill_mapping, keys, items))


def _blob_memory(value: Any) -> HostMemory:
    data = value.encode(errors="surrogatepass") if isinstance(value, str) else value
    return HostMemory(memoryview(data))


def _finish_blob(data: bytearray, kind: str) -> Any:
    if kind == "str":
        return data.decode(errors="surrogatepass")
    return bytes(data) if kind == "bytes" else memoryview(data).toreadonly()


def blob(value: str | bytes | memoryview) -> Form:
    """Large text or bytes, or a buffer that a library hands to pickle."""
    build, fill = (bytearray, _blob_memory(value).size), (_finish_blob, type(value).__name__)
    return Form(build, fill, memory=_blob_memory, role=Role.BLOB)


def _dead_reference() -> weakref.ref[Any]:
    return weakref.ref(set[object]())


def _reference(value: Any, _: Side) -> Step:
    target = value()
    if target is None:
        return (_dead_reference,)
    return (weakref.WeakMethod if isinstance(value, weakref.WeakMethod) else weakref.ref, target)


def _view_of(mapping: Any, method: str) -> Any:
    return types.MappingProxyType(mapping) if method == "proxy" else getattr(mapping, method)()


def _view(method: str) -> Callable[[Any, Side], Step]:
    return lambda value, _: (_view_of, gc.get_referents(value)[0], method)


def _memory_view(value: memoryview, _: Side) -> Step:
    if isinstance(value.obj, bytes):
        return memoryview, value.tobytes()
    with memoryview(value.obj) as whole:
        if (whole.shape, whole.strides) != (value.shape, value.strides):
            raise pickle.PicklingError("it is a memoryview of a part of another object")
    return memoryview, value.obj


def _dict(value: dict[Any, Any], side: Side) -> Form:
    name = value.get("__name__")
    if isinstance(name, str) and getattr(sys.modules.get(name), "__dict__", None) is value:
        return Form((vars, sys.modules[name]), role=Role.CODE)  # the globals of a module
    fill = (fill_mapping, tuple(value), tuple(value.values()))
    return Form(_empty(value, side), fill, "dict")


def _empty(value: Any, side: Side) -> Step:
    place = side.residents.get(id(value))
    return (
        (_resident, type(value), *place)
        if place and getattr(*place, None) is value
        else (type(value),)
    )


def _resident(kind: type, owner: object, name: str) -> Any:
    found = getattr(owner, name, None)
    return found if type(found) is kind else kind()


# These hold for the class itself. `instances` has its subclasses.
FORMS: dict[str, Callable[[Any, Side], Form]] = {
    "builtins.list": lambda value, side: Form(
        _empty(value, side), (fill_list, tuple(value)), "list"
    ),
    "builtins.dict": _dict,
    "builtins.set": lambda value, side: Form(
        _empty(value, side), (fill_set, *content(value, set)), "set"
    ),
    "builtins.bytearray": lambda value, _: Form((bytearray,), (_fill_bytes, bytes(value))),
    "array.array": lambda value, _: Form(
        (array.array, value.typecode), (_fill_bytes, value.tobytes())
    ),
    "weakref.WeakKeyDictionary": _weak_mapping,
    "weakref.WeakValueDictionary": _weak_mapping,
    "_weakrefset.WeakSet": lambda value, _: Form((weakref.WeakSet,), (fill_set, tuple(value))),
}

INLINE: dict[str, Callable[[Any, Side], Step] | None] = {
    "weakref.ReferenceType": _reference,
    "builtins.weakref": _reference,
    **dict.fromkeys(
        ("weakref.ProxyType", "weakref.CallableProxyType"),
        lambda value, _: (weakref.proxy, value.__repr__.__self__),
    ),
    "builtins.dict_keys": _view("keys"),
    "builtins.dict_values": _view("values"),
    "builtins.dict_items": _view("items"),
    "builtins.mappingproxy": _view("proxy"),
    "builtins.memoryview": _memory_view,
    # Values that cannot change, and whose identity means nothing.
    **dict.fromkeys(
        (
            *("builtins.tuple", "builtins.frozenset", "builtins.range", "builtins.slice"),
            *("builtins.complex", "builtins.ellipsis", "builtins.NotImplementedType"),
            *("datetime.date", "datetime.time", "datetime.timedelta", "datetime.tzinfo"),
            *("decimal.Decimal", "fractions.Fraction", "pathlib.PurePath", "uuid.UUID"),
            *("enum.Enum", "re.Pattern", "logging.Logger"),
        )
    ),
}
