"""Pictures of the objects that a notebook had, and putting several together. For both sides.

An object that both sides know has one number in the pictures of both. So what the remote kernel
changed after the notebook had gone takes the place of the notebook's state, wherever that is held.
"""

from __future__ import annotations

import contextlib
import itertools
import math
import pickle
import secrets
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from ...store import kept, saves
from . import returning
from .form import Side
from .loading import Loader, loads
from .memory import digest
from .messages import Remote
from .names import Uses
from .object_table import ObjectTable, Record, Shipment, each_chunk, ship
from .walk import Node, Walk, is_code, reach

UNPICKLABLE = "it cannot be pickled"

_NAMES = ("sure", "maybe", "attributes", "stores")
_FLAGS = ("anything", "unpickles", "has_code")
_TOKEN_BITS = 48

Rank = tuple[float, ...]  # of two states of an object, the one with the higher is the later


def number_of(instance: str, token: int) -> int:
    return (int(instance, 16) << _TOKEN_BITS) + token


def describe(remote: Remote, cell: int | None) -> kept.Variable:
    uses = {name: sorted(getattr(remote.uses, name)) for name in _NAMES}
    uses["flags"] = [name for name in _FLAGS if getattr(remote.uses, name)]
    group = remote.stamp, len(remote.anchors), remote.group, remote.group_size, remote.left_out
    missing = remote.broken and f"{UNPICKLABLE} ({remote.broken})"
    return kept.Variable(remote.type, remote.size, cell, "", missing, False, *group, uses)


def as_remote(each: kept.Variable) -> Remote:
    uses = Uses()
    vars(uses).update({name: {*each.uses[name]} for name in _NAMES})
    vars(uses).update(dict.fromkeys(each.uses["flags"], True))
    group = each.group, [0] * each.anchors, uses, each.stamp, each.group_size
    return Remote(each.type, each.size, None, each.left_out, *group)


def _refuse_dask(_: object) -> None:
    raise pickle.PicklingError("Dask's futures and clients end with their notebook's kernel")


class Picture:
    """`values` has for each variable its value, or else its anchors. `close` lets go of them."""

    def __init__(self, objects: ObjectTable, values: Mapping[str, Sequence[Any]]) -> None:
        self._objects, self._walk = objects, Walk(replace(objects.side, check_dask=_refuse_dask))
        self._walk.apart = objects.keys()
        self._roots = {n: [self._walk.add(each, n) for each in values[n]] for n in sorted(values)}
        self._walk.close()
        self._nodes = reach(itertools.chain(*self._roots.values()))
        self.size = returning.size(self._nodes)

    def close(self) -> None:
        self._walk.let_go()

    def size_of(self, name: str) -> int:
        return returning.size(reach(self._roots[name]))

    def leave_out(self, room: float, remote: Collection[str]) -> dict[str, str]:
        """Keep the smallest that fit in so many bytes. Returns why each of the others is not.

        A part that cannot be pickled, such as an anchor of one that is `remote`, gets a stand-in.
        """
        values = ((name, roots[0]) for name, roots in self._roots.items() if name not in remote)
        broken = {name: root.broken for name, root in values if root.broken}
        left = {name: f"{UNPICKLABLE} ({why})" for name, why in broken.items()}
        if self.size > room:
            nodes = {name: reach(roots) for name, roots in self._roots.items() if name not in left}
            fitting = returning.fitting(sorted(nodes, key=self.size_of), nodes, int(room))
            left |= dict.fromkeys(nodes.keys() - fitting, "")
        if left:
            self._roots = {name: roots for name, roots in self._roots.items() if name not in left}
            self._nodes = reach(itertools.chain(*self._roots.values()))
            self.size = returning.size(self._nodes)
        return left

    def _token(self, node: Node) -> int:
        entry = self._objects.of(node.obj, node.key)
        return entry.token if entry else 0

    def digest(self) -> bytes:
        """Equal for unchanged objects that have their tokens still, in one process."""
        places = {node: place for place, node in enumerate(self._nodes)}
        states = [
            (self._token(n), n.build, n.fill, [*map(places.get, n.below())], n.fingerprints())
            for n in self._nodes
        ]
        roots = {name: [*map(places.get, roots)] for name, roots in self._roots.items()}
        return digest(repr((roots, states)).encode())

    def pieces(self, instance: str, rank: Rank, latest: Collection[int] = ()) -> Iterator[Any]:
        """The objects with the tokens in `latest` outrank all others."""
        own = itertools.count(number_of(secrets.token_hex(8), 1))
        for node in self._nodes:
            token = instance and self._token(node)
            node.token = number_of(instance, token) if token else next(own)
        shipment, chunks = ship(self._nodes, self._objects.side)
        places = [(token, chunk) for token, _, wanted in chunks for chunk in wanted]
        roots = {name: [node.token for node in nodes] for name, nodes in self._roots.items()}
        latest = {number_of(instance, token) for token in latest}
        code = {node.token for node in self._nodes if is_code(node.obj)}
        yield pickle.dumps((roots, shipment, places, rank, latest, code), 5)
        for _, _, data in each_chunk(chunks):
            yield data


class Merged:
    """The latest state of each object in some pictures. Raises OSError."""

    def __init__(self, paths: Iterable[Path]) -> None:
        self._best: dict[int, tuple[Rank, Path, Record]] = {}
        self._places: dict[Path, list[tuple[int, int]]] = {}
        self._shipment, self._code = Shipment(), set[int]()
        self.roots: dict[str, dict[str, list[int]]] = {}  # by picture and variable
        for path in paths:
            roots, shipment, self._places[path], rank, latest, code = loads(next(saves.read(path)))
            self.roots[path.name] = roots
            self._shipment.sources |= shipment.sources
            self._code |= code
            for record in shipment.records:
                own = (math.inf,) if record.token in latest else rank
                if record.token not in self._best or own > self._best[record.token][0]:
                    self._best[record.token] = own, path, record

    def below(self, roots: Iterable[int]) -> list[int]:
        """In the order of loading."""
        order, seen = [], set[int]()
        todo: list[tuple[int, bool]] = [(token, False) for token in reversed([*roots])]
        while todo:
            token, is_done = todo.pop()
            if is_done:
                order.append(token)
            elif token not in seen:
                seen.add(token)
                record = self._best[token][2]
                inner = reversed((*record.parts, *record.children))
                todo += [(token, True), *((each, False) for each in inner)]
        return order

    def load(self, side: Side, roots: Iterable[int]) -> Loader:
        """Its `reaching_failures` says what could not be made."""
        order = self.below(sorted(roots, key=lambda token: token not in self._code))
        self._shipment.records, wanted = [self._best[token][2] for token in order], set(order)
        loader = Loader(side, self._shipment, {})
        for path, places in self._places.items():
            pieces = itertools.islice(saves.read(path), 1, None)
            for (token, chunk), data in zip(places, pieces, strict=True):
                if token in wanted and self._best[token][1] == path:
                    loader.take(token, chunk, data)
        loader.finish(needs_all=False, is_quiet=False)
        return loader


def shared_with(instance: str, folder: Path) -> dict[str, set[int]]:
    """By variable in the notebook's pictures, its objects' tokens with that remote kernel."""
    with contextlib.suppress(OSError):  # attaching then names what this costs
        variables = (kept.read(folder / kept.NOTEBOOKS) or kept.Inventory()).variables
        pictures = {name: each.picture for name, each in variables.items() if each.picture}
        merged = Merged(folder / picture for picture in {*pictures.values()})
        return {
            name: {n - number_of(instance, 0) for n in merged.below(merged.roots[picture][name])}
            for name, picture in pictures.items()
        }
    return {}
