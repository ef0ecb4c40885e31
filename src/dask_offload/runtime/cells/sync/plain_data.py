"""Many small lists and dicts, as one pickle that C makes. For both sides.

A list or dict that only its holder refers to needs no token: no code could tell it from a copy. So
those inside a long container travel within that container's own pickle, and are made anew when it
changes. All else in there is a hole in that pickle, and travels as it would anywhere.
"""

from __future__ import annotations

import gc
import io
import itertools
import pickle
import pkgutil
import struct
import sys
from collections.abc import Callable, Hashable, Mapping, Set
from typing import Any, Generic, TypeVar

from .form import Step
from .kinds.containers import BLOB_BYTES, fill_list, fill_mapping

#: A container with fewer items is not worth the look.
LONG = 64

_ATOMS = frozenset({int, float, bool, type(None), str, bytes})
_PLAIN = frozenset({list, dict, tuple})
_DEEPEST = 20
_PIECE = BLOB_BYTES - 1  # a longer one would get a token, and be kept


T = TypeVar("T")


class Holders(Generic[T]):
    """What each container is packed in. The table is made at the first question."""

    def __init__(self) -> None:
        self.all: set[T] = set()
        self._by_id: dict[int, T] = {}
        self._waiting: list[tuple[list[int], T]] = []

    def add(self, holder: T, ids: list[int]) -> None:
        self.all.add(holder)
        self._waiting.append((ids, holder))

    def of(self, value: object) -> T | None:
        if type(value) not in _PLAIN:
            return None
        for ids, holder in self._waiting:
            self._by_id.update(dict.fromkeys(ids, holder))
        self._waiting.clear()
        return self._by_id.get(id(value))


def _objects_in(holders: list[Any]) -> tuple[list[Any], bool]:
    """And whether all of them are plain. Each pass over them counts, so none is made in vain."""
    parts = gc.get_referents(*holders)
    found = set(map(type, parts))
    if not found.isdisjoint(_ATOMS):
        parts = [each for each in parts if type(each) not in _ATOMS] if found - _ATOMS else []
    return parts, found - _ATOMS <= _PLAIN


def _counts(objects: list[Any]) -> list[int]:
    return list(map(sys.getrefcount, objects))


def _count_with_one_holder() -> int:
    holders: list[Any] = [[[]]]
    objects, _ = _objects_in(holders)
    return _counts(objects)[0]


_SOLE = _count_with_one_holder()


def _inside(step: Step, apart: Set[Hashable], holes: dict[int, Any]) -> list[int]:
    """The ids of the plain containers that have one holder each. The rest goes into `holes`."""
    found: list[int] = []
    holders, most = list(step[1:]), _SOLE + 1  # the step's tuples hold the first level once more
    for _ in range(_DEEPEST):
        objects, is_plain = _objects_in(holders)
        if not objects:
            return found
        counts, ids = _counts(objects), list(map(id, objects))
        if not (is_plain and max(counts) <= most and apart.isdisjoint(ids)):
            each = list(zip(counts, ids, objects, strict=True))
            holes |= {i: o for n, i, o in each if n > most or type(o) not in _PLAIN or i in apart}
            objects = [o for _, i, o in each if i not in holes]
            ids = list(map(id, objects))
        found += ids
        holders, most = objects, _SOLE
    holes |= {id(each): each for each in _objects_in(holders)[0]}
    return found


def packed(
    step: Step, apart: Set[Hashable], singletons: Mapping[int, str]
) -> tuple[Step, list[int]] | None:
    """A container's fill with those inside it, and their ids. None where there are none.

    `apart` has the ids of objects that have a token. They keep it, since the other side's copy may
    have more holders. `singletons` names, by id, the numbers and texts that must stay the same.
    """
    holes: dict[int, Any] = {}
    if not (ids := _inside(step, apart, holes)):
        return None
    body = b"" if holes else pickle.dumps(step[1:], 5)
    if holes or any(_mark_of(name) in body for name in singletons.values()):
        places = {**singletons, **dict(zip(holes, itertools.count()))}
        body = _with_holes(step[1:], places.get)
    pieces = tuple(body[start : start + _PIECE] for start in range(0, len(body), _PIECE))
    return (fill, pieces, tuple(holes.values())), ids


def _mark_of(name: str) -> bytes:
    """What a pickle has in it, if it holds that singleton."""
    value = pkgutil.resolve_name(name)
    return b"G" + struct.pack(">d", value) if type(value) is float else str(value).encode()


def _with_holes(arguments: Step, place_of: Callable[[int], Any]) -> bytes:
    class Pickler(pickle.Pickler):
        persistent_id = staticmethod(lambda value: place_of(id(value)))

    Pickler(file := io.BytesIO(), 5).dump(arguments)
    return file.getvalue()


class _Unpickler(pickle.Unpickler):
    holes: tuple[Any, ...]

    def persistent_load(self, place: Any) -> Any:
        return pkgutil.resolve_name(place) if isinstance(place, str) else self.holes[place]


def fill(value: Any, pieces: tuple[bytes, ...], holes: tuple[Any, ...]) -> None:
    unpickler = _Unpickler(io.BytesIO(b"".join(pieces)))
    unpickler.holes = holes
    (fill_list if type(value) is list else fill_mapping)(value, *unpickler.load())
