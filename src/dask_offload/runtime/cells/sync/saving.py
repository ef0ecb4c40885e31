"""Turn a group of remote variables into the pieces of a file, and back. For both sides.

The objects in it that the notebook has too, its anchors, are not saved. The file names each by its
place in their list, so whoever loads it supplies them as they are by then.
"""

from __future__ import annotations

import pickle
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from .form import Side
from .loading import Loader, loads
from .memory import digest
from .object_table import each_chunk, ship
from .walk import Walk, reach

_SMALL = 2**16


class CannotLoad(Exception):
    """A group's file is whole, but this side cannot make its objects."""


class Picture:
    """A group as it is now. It keeps its objects alive."""

    def __init__(self, side: Side, values: Mapping[str, Any], anchors: Sequence[Any]) -> None:
        places = {id(each): -place for place, each in enumerate(anchors, 1)}
        self._walk = walk = Walk(side, stop_at=lambda value: id(value) in places)
        roots = {name: walk.add(values[name], name) for name in sorted(values)}
        walk.close()
        order = reach(roots.values())
        self._nodes = [node for node in order if node.key not in places]
        self._tokens = {node: number for number, node in enumerate(self._nodes, 1)}
        self._tokens.update({node: places[node.key] for node in order if node.key in places})
        self._names = {name: self._tokens[root] for name, root in roots.items()}
        self._side = side
        self.size = sum(node.size for node in self._nodes)
        self.broken = next((node.broken for node in self._nodes if node.broken), None)

    def digest(self) -> bytes:
        """Equal for an unchanged group, in one process."""
        return self._of_small_parts() + self._of_large_memory()

    def has_digest(self, earlier: bytes) -> bool:
        """Training also changes a bias or a count of steps, so it need not read the weights."""
        small = self._of_small_parts()
        return earlier.startswith(small) and earlier == small + self._of_large_memory()

    def _of_small_parts(self) -> bytes:
        parts = [
            (id(n.builder), n.build, n.fill, [self._tokens[b] for b in n.below()])
            for n in self._nodes
        ]
        prints = [node.fingerprints() for node in self._nodes if node.size <= _SMALL]
        return digest(repr((self._names, parts, prints)).encode())

    def _of_large_memory(self) -> bytes:
        return digest(repr([n.fingerprints() for n in self._nodes if n.size > _SMALL]).encode())

    def pieces(self) -> Iterator[Any]:
        for node, token in self._tokens.items():
            node.token = token
        shipment, chunks = ship(self._nodes, self._side)
        places = [(token, chunk) for token, _, wanted in chunks for chunk in wanted]
        yield pickle.dumps((self._names, shipment, places), 5)
        for _, _, data in each_chunk(chunks):
            yield data


def load(side: Side, pieces: Iterator[Any], anchors: Sequence[Any]) -> dict[str, Any]:
    """The group's variables. Raises CannotLoad, and what `pieces` raises."""
    names, shipment, places = loads(next(pieces))
    present = {-place: each for place, each in enumerate(anchors, 1)}
    loader = Loader(side, shipment, present)
    for (token, chunk), data in zip(places, pieces, strict=True):
        loader.take(token, chunk, data)
    loader.finish()
    if loader.failures:
        raise CannotLoad(next(iter(loader.failures.values())))
    return {name: loader.get(token) for name, token in names.items()}
