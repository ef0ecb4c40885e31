"""What the notebook keeps of a request until it is answered. Runs in the user's kernel."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field

from . import notes
from .messages import Answer, Request
from .object_table import Chunks
from .walk import Node, Walk


@dataclass
class Outgoing:
    """A request, and the objects that it is about, held until its answer has been applied."""

    request: Request
    chunks: Chunks
    order: list[Node]
    going: set[Node]
    roots: dict[str, Node]
    shared: set[int]  # the tokens of those that something beyond the cell's variables refers to
    walk: Walk
    is_call: bool
    failure: str = ""  # why its first answer could not be applied
    tied: set[str] = field(default_factory=set)  # variables that should have gone too
    notes: list[str] = field(default_factory=list)
    settings: dict[str, bytes] | None = None  # those that have changed, where they are read already

    def __post_init__(self) -> None:
        self.nodes = {node.token: node for node in self.order}

    def decline_for_size(self, answer: Answer) -> None:
        sizes = answer.pulled_home
        names = self.variables_holding(
            t for t in sizes if sizes[t] * len(sizes) >= max(sizes.values())
        )
        self.failure = notes.too_large(names, sum(sizes.values()), self.request.room, self.tied)
        self.request.decline()

    def variables_holding(self, tokens: Iterable[int]) -> set[str]:
        """Those that led to these objects as the cell began."""
        todo = [self.nodes[token] for token in tokens]
        names, found = {node.origin for node in todo}, set(todo)
        holders: dict[Node, list[Node]] = {}
        for node in self.order if todo else ():
            for each in node.below():
                holders.setdefault(each, []).append(node)
        while todo:
            fresh = set(holders.get(todo.pop(), ())) - found
            found |= fresh
            todo += fresh
        return names | {name for name, root in self.roots.items() if root in found}
