"""Give a set the order that it has on the other side. For both sides.

That order is the order of the slots in its table, which depends on all that was ever added and
removed. No call sets it, so the table is read and written where it lies. A written one is kept only
if every item is found in it, which is not so where the two sides' hashes differ.
"""

from __future__ import annotations

import array
import ctypes
import itertools
import operator
import sys
from typing import Any

from ..memory import view_at

#: For each slot, whether it is empty, has an item or had one. Then where `pop` goes on.
Slots = tuple[bytes, int] | tuple[()]

_EMPTY, _ITEM, _REMOVED = range(3)
_FILL, _USED, _MASK, _TABLE, _HASH, _FINGER = range(6)  # the fields of CPython's `PySetObject`
_WORD = 8

_allocate = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.c_size_t)(("PyMem_Malloc", ctypes.pythonapi))
_free = ctypes.PYFUNCTYPE(None, ctypes.c_void_p)(("PyMem_Free", ctypes.pythonapi))


def _fields(value: Any) -> memoryview:
    return view_at(id(value) + object.__basicsize__, 6 * _WORD).cast("q")


def _own_table(value: Any) -> int:
    """The address of the small one, which is a part of the object."""
    return id(value) + object.__basicsize__ + 6 * _WORD


def _table(address: int, size: int) -> memoryview:
    """Each slot is two words: its item's address, and its hash."""
    return view_at(address, 2 * _WORD * size).cast("q")


def _mark_of_removed() -> int | None:
    """What a slot holds once its item is gone. None where sets are not made as we know them."""
    if sys.maxsize != 2**63 - 1 or not getattr(sys, "_is_gil_enabled", lambda: True)():
        return None
    (probe := {1, 2}).remove(2)
    if _fields(probe).tolist() != [2, 1, 7, _own_table(probe), -1, 0]:
        return None
    words = _table(_own_table(probe), 8).tolist()
    return words[4] if (words[:4], words[5]) == ([0, 0, id(1), 1], -1) else None


_GONE = _mark_of_removed()


def slots_of(value: Any) -> Slots:
    if _GONE is None:
        return ()
    fill, used, mask, address, _, finger = (live := _fields(value)).tolist()
    column = _table(address, mask + 1)[::2]
    keys = column.tolist() if live[_TABLE] == address else []  # a thread may have made it grow
    slots = map(bool, keys)
    if fill != used:
        return bytes(map(operator.add, slots, map(_GONE.__eq__, keys))), finger
    return bytes(slots), finger


def arrange(value: Any, base: Any, items: tuple[Any, ...], slots: Slots) -> bool:
    """For a set that has just been given these items. False if it has to be given them again."""
    if _GONE is None or not slots or not len(items) == base.__len__(value) == slots[0].count(_ITEM):
        return True
    if slots == slots_of(value) and all(map(operator.is_, items, base.__iter__(value))):
        return True
    (kinds, finger), rest = slots, iter(items)
    words = array.array("q", bytes(2 * _WORD * len(kinds)))
    for slot in itertools.compress(range(len(kinds)), kinds):
        if kinds[slot] == _REMOVED:
            words[2 * slot], words[2 * slot + 1] = _GONE, -1
        else:
            words[2 * slot], words[2 * slot + 1] = id(item := next(rest)), hash(item)
    fields = _fields(value)
    new, old = array.array("q", fields), fields[_TABLE]
    if len(kinds) != fields[_MASK] + 1:
        new[_TABLE] = _allocate(_WORD * len(words))
    new[_FILL], new[_MASK], new[_FINGER] = len(kinds) - kinds.count(_EMPTY), len(kinds) - 1, finger
    _table(new[_TABLE], len(kinds))[:] = words
    fields[:] = new  # in one step, since a thread may be reading it
    if old not in (new[_TABLE], _own_table(value)):
        _free(old)
    return all(map(base.__contains__, itertools.repeat(value), items))


def refill(value: Any, items: tuple[Any, ...], slots: Slots) -> None:
    set.clear(value)
    set.update(value, items)
    if not arrange(value, set, items, slots):
        refill(value, items, ())


def _frozen(items: tuple[Any, ...], slots: Slots) -> frozenset[Any]:
    value = frozenset(items)
    return value if arrange(value, frozenset, items, slots) else frozenset(items)


class Frozen:
    """Stands in a pickle for a frozenset, which pickle lets nobody else reduce."""

    def __init__(self, value: frozenset[Any]) -> None:
        self._value = value

    def __reduce__(self) -> tuple[Any, ...]:
        return _frozen, (tuple(self._value), slots_of(self._value))
