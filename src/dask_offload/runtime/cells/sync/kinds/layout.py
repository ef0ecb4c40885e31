"""What the instances of a class consist of. For both sides."""

from __future__ import annotations

import copyreg
import itertools
import struct
import types
from typing import Any

from . import containers

_POINTER = struct.calcsize("P")
_HEAP_TYPE = 1 << 9
_HOOKS = (
    *("__reduce_ex__", "__reduce__", "__getstate__", "__setstate__"),
    *("__getnewargs__", "__getnewargs_ex__"),
)
# Their pickles leave out nothing, or only what we keep better: hooks, and the identity of modules.
_NEEDLESS_HOOKS = ("collections.Counter", "skorch.net.NeuralNet")


def _slots(cls: type) -> list[Any]:
    return [each for each in vars(cls).values() if isinstance(each, types.MemberDescriptorType)]


def adds_hidden_state(cls: type) -> bool:
    """Whether its instances hold more than attributes, as those of an extension's class do."""
    base = cls.__base__
    if base is None or not cls.__flags__ & _HEAP_TYPE or "__module__" not in vars(cls):
        return True
    added = len(_slots(cls)) if "__slots__" in vars(cls) else 0
    added += cls.__dictoffset__ > 0 and not base.__dictoffset__
    added += cls.__weakrefoffset__ > 0 and not base.__weakrefoffset__
    return cls.__basicsize__ > base.__basicsize__ + added * _POINTER


class Layout:
    """Their slots and items, whether those are all, and who pickles them."""

    def __init__(self, cls: type) -> None:
        known = (object, types.SimpleNamespace, *containers.BASES)
        own = [each for each in cls.__mro__ if each not in known]
        self.is_exception = issubclass(cls, BaseException)
        if self.is_exception:
            own = [each for each in own if each.__module__ != "builtins"]
        self.is_python = not any(map(adds_hidden_state, own))
        self.base = next((each for each in containers.BASES if issubclass(cls, each)), None)
        self.slots = [slot for each in own if "__slots__" in vars(each) for slot in _slots(each)]
        heeded = itertools.takewhile(
            lambda each: f"{each.__module__}.{each.__name__}" not in _NEEDLESS_HOOKS, own
        )
        #: The classes among its bases that say how it is pickled.
        self.hooked = [each for each in heeded if not vars(each).keys().isdisjoint(_HOOKS)]
        self.has_hooks = cls in copyreg.dispatch_table or bool(self.hooked)


def attributes_of(value: object) -> dict[str, Any] | None:
    try:
        found: dict[str, Any] = object.__getattribute__(value, "__dict__")
    except AttributeError:
        return None
    return found
