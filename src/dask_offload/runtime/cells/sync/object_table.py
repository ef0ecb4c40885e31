"""The objects that both sides have, each under a token, and which of them changed. For both sides.

Nothing here keeps an object alive. A list or an array cannot be referred to weakly, so it is known
by its address, and a new one there is taken for the old one. That does no harm: whatever could
tell the difference, on either side, keeps the old one alive, as `references` sees to.
"""

from __future__ import annotations

import itertools
import weakref
from collections.abc import Callable, Container, Hashable, Iterable, Iterator, Sequence, Set
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from . import siblings
from .form import Role, Side
from .kinds import arrays
from .memory import Memory, chunk_count
from .walk import Node, Walk, reach

_DEEPEST = 50
_OWN_PICKLING = (Role.OWN_PICKLING, Role.REMADE)


class OwnReference(weakref.ref[Any]):
    """A table's weak reference, as against one through which the user's code gets at an object."""

    __slots__ = ()


class Entry:
    """What an object was like when both sides last agreed on it."""

    __slots__ = ("identity", "key", "links", "loose", "prints", "ref", "state", "token")

    def __init__(self, token: int, key: Hashable, ref: Callable[[], Any] | None) -> None:
        self.token, self.key, self.ref = token, key, ref
        self.identity: int | None = None
        self.state: int | None = None
        self.prints: list[Any] = []
        self.loose = False  # it holds objects with no token, which its `__setstate__` made
        self.links: list[Any] = []  # what its copy can reach on the other side, unseen from here


class Record(NamedTuple):
    """An object that is new or has changed, with tokens for the objects that it holds."""

    token: int
    is_new: bool
    role: int
    builder: Any
    build: bytes
    parts: tuple[int, ...]
    filler: Any
    fill: bytes
    children: tuple[int, ...]
    memory: Any
    broken: str | None


@dataclass
class Shipment:
    """Records in the order of loading, and the bulk bytes that follow them."""

    records: list[Record] = field(default_factory=list)
    size: int = 0  # of the chunks
    sources: dict[str, str] = field(default_factory=dict)
    families: Sequence[siblings.Family] = ()


Chunks = list[tuple[int, Memory, list[int]]]  # a token, its memory, and which chunks to send


def each_chunk(chunks: Chunks) -> Iterator[tuple[int, int, Any]]:
    for token, memory, wanted in chunks:
        for chunk in wanted:
            yield token, chunk, memory.read(chunk)


class ObjectTable:
    """One side's table. The notebook counts its tokens up, and the other side down."""

    def __init__(self, side: Side, step: int) -> None:
        self.side, side.knows = side, self.knows
        self.by_token: dict[int, Entry] = {}
        self._by_key: dict[Hashable, Entry] = {}
        self._tokens = itertools.count(2 * step, step)  # -1 has the hash of -2

    def of(self, value: object, key: Hashable | None = None) -> Entry | None:
        entry = self._by_key.get(id(value) if key is None else key)
        return entry if entry and (entry.ref is None or entry.ref() is value) else None

    def knows(self, value: object) -> bool:
        return self.of(value) is not None

    def keys(self) -> Set[Hashable]:
        return self._by_key.keys()

    def forget(self, tokens: Iterable[int]) -> None:
        for token in tokens:
            entry = self.by_token.pop(token, None)
            if entry and self._by_key.get(entry.key) is entry:
                del self._by_key[entry.key]

    def mark_changed(self, tokens: Iterable[int]) -> None:
        """The other side's copy is off, so these count as changed."""
        for entry in filter(None, map(self.by_token.get, tokens)):
            entry.state, entry.prints = None, []

    def match(
        self, nodes: list[Node], accept: Callable[[Node, Entry], bool] = lambda *_: True
    ) -> list[Node]:
        """Set each node's entry. Returns those that had one, but cannot be updated in place."""
        replaced: list[Node] = []
        done: set[Node] = set()

        for node in nodes:
            self._match(node, accept, done, replaced)
        return replaced

    def _match(
        self,
        node: Node,
        accept: Callable[[Node, Entry], bool],
        done: set[Node],
        replaced: list[Node],
    ) -> None:
        if node in done:
            return
        done.add(node)
        entry = self.of(node.obj, node.key)
        node.entry = entry if entry and accept(node, entry) else None
        if entry and node.entry:
            for part in node.parts if node.identity is None else ():
                self._match(part, accept, done, replaced)
            if _identity(node, entry.loose) != entry.identity:
                node.entry = None
                replaced.append(node)

    def changed(self, nodes: list[Node]) -> list[Node]:
        """Those of the matched nodes that differ from what was last agreed on."""
        found = {node for node in nodes if node.entry and _differs(node)}
        # A class that restores itself may have copied what it was given.
        copiers = [node for node in nodes if node.entry and node.role in _OWN_PICKLING]
        found.update([n for n in copiers if n.filler and not found.isdisjoint(_copyable(n))])
        return [node for node in nodes if node in found]

    def pack(self, order: list[Node], wanted: Container[Node]) -> tuple[Shipment, Chunks]:
        """`wanted` has the changed nodes and all the new ones that go. Nothing is agreed yet."""
        going = [node for node in order if node in wanted]
        for node in order:
            node.token = node.entry.token if node.entry else 0
        for node in going:
            node.token = node.token or next(self._tokens)
        shipment, chunks = ship(going, self.side)
        shipment.families = siblings.families(order)
        return shipment, chunks

    def agree(self, order: list[Node], sent: Container[Node]) -> None:
        """The other side has loaded what `pack` made."""
        for node in order:
            if node in sent and node.entry is None:
                node.entry = self._enter(node.token, node.obj, node.key)
        for node in order:
            if node in sent or (node.entry and node.entry.loose):
                _settle(node)

    def adopt(self, loaded: dict[int, Any], blobs: Container[int]) -> None:
        """Objects have arrived or been updated. Pickles differ between sides, so look afresh."""
        walk = Walk(self.side, stop_at=self.knows)
        for token, value in loaded.items():
            if token not in self.by_token:
                key = walk.blob(value, "").key if token in blobs else id(value)
                self._enter(token, value, key)
        nodes = [
            walk.add(value, "", even_if_known=True)
            for token, value in loaded.items()
            if token not in blobs
        ]
        for node in walk.nodes.values():
            node.entry = self.of(node.obj, node.key)
        for node in (*nodes, *(n for n in walk.nodes.values() if n.role is Role.BLOB)):
            if node.entry:
                _settle(node)

    def link(self, token: int, owner: object, targets: list[Any]) -> None:
        """Keep `targets` alive, and send them along, for as long as `owner` lives."""
        entry = self.by_token[token]
        entry.links = targets
        entry.ref = OwnReference(owner, lambda _: targets.clear())

    def _enter(self, token: int, value: Any, key: Hashable) -> Entry:
        weak = key == id(value) and is_known_weakly(value)
        entry = Entry(token, key, OwnReference(value) if weak else None)
        self.by_token[token] = self._by_key[key] = entry
        return entry


def is_known_weakly(value: object) -> bool:
    # NumPy refuses to resize an array that is referred to weakly.
    return bool(type(value).__weakrefoffset__) and not arrays.is_array(value)


def ship(going: list[Node], side: Side) -> tuple[Shipment, Chunks]:
    """For nodes that have their tokens."""
    shipment, chunks = Shipment(), []
    for node in going:
        is_new = node.entry is None
        builds = is_new or node.role is Role.REMADE
        build = (node.builder, node.build, _tokens(node.parts)) if builds else (None, b"", ())
        fill = (node.filler, node.fill, _tokens(node.children))
        record = Record(node.token, is_new, node.role, *build, *fill, node.memory, node.broken)
        shipment.records.append(record)
        if node.memory and (stale := _stale_chunks(node)):
            chunks.append((node.token, memory := node.memory(node.obj), stale))
            shipment.size += memory.size * len(stale) // chunk_count(memory.size)
    shipment.sources = side.sources
    return shipment, chunks


def bytes_to_send(node: Node) -> int:
    """About. Of its memory, only the chunks that have changed count."""
    chunks = len(node.fingerprints())
    return node.size * len(_stale_chunks(node)) // chunks if chunks else node.size


def with_new_below(nodes: Iterable[Node]) -> set[Node]:
    """These nodes, and the new ones that must travel with them."""
    nodes = set(nodes)
    return {*reach(nodes, lambda node: node.entry is None or node in nodes)}


def with_loose_holders(order: list[Node], going: set[Node]) -> set[Node]:
    """An object that gets its first token may be inside one that was taken to be unchanged."""
    holders = [node for node in order if node.entry and node.entry.loose and node.filler]
    more = [n for n in holders if any(c.entry is None and c in going for c in _updated_with(n))]
    return going | with_new_below(more)


def _updated_with(node: Node) -> list[Node]:
    """Its constructor's arguments count only where an update calls that again."""
    return node.below() if node.role is Role.REMADE else node.children


def _tokens(nodes: list[Node]) -> tuple[int, ...]:
    return tuple([node.token for node in nodes])


def _copyable(node: Node) -> Iterator[Node]:
    return (each for each in node.below() if each.role is Role.DATA and each.filler)


def _marks(nodes: list[Node], deep: bool, path: tuple[Node, ...] = ()) -> tuple[Any, ...]:
    """A token for each node. With `deep`, one that has none is marked by all of its content."""
    return tuple([n.entry.token if n.entry else deep and _content(n, path) for n in nodes])


def _content(node: Node, path: tuple[Node, ...]) -> int:
    if node in path or len(path) > _DEEPEST:
        return path.index(node) if node in path else id(object())
    below = _marks(node.below(), True, (*path, node))
    return hash((node.build, node.fill, below, *node.fingerprints()))


def _identity(node: Node, deep: bool) -> int:
    if node.identity is not None:
        return hash(node.identity)
    return hash((id(node.builder), node.build, _marks(node.parts, deep)))


def _state(node: Node, deep: bool) -> int:
    built = (node.build, _marks(node.parts, deep)) if node.role is Role.REMADE else None
    return hash((node.fill, _marks(node.children, deep), built))


def _differs(node: Node) -> bool:
    entry = node.entry
    return bool(_state(node, entry.loose) != entry.state or node.fingerprints() != entry.prints)


def _settle(node: Node) -> None:
    entry = node.entry
    entry.loose = any(each.entry is None for each in node.below())
    entry.identity, entry.state = _identity(node, entry.loose), _state(node, entry.loose)
    entry.prints = node.fingerprints()


def _stale_chunks(node: Node) -> list[int]:
    before = node.entry.prints if node.entry else []
    return [i for i, now in enumerate(node.fingerprints()) if i >= len(before) or before[i] != now]
