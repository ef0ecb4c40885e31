"""Find variables that an object holds, but that its form copies or drops. For both sides."""

from __future__ import annotations

from collections.abc import Iterable

from .returning import can_change
from .walk import Node, Walk, reach


def hidden_copies(walk: Walk, nodes: Iterable[Node]) -> list[tuple[Node, str]]:
    """For each, the holder, and the variable that it hides."""
    found, namespace = [], walk.side.namespace
    for node in nodes:
        for name in node.hides if not node.broken else ():
            own = walk.nodes.get(id(namespace[name]))
            if own is None or (can_change(own) and own not in reach([node])):
                found.append((node, name))
    return found
