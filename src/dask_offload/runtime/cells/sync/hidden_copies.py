"""Find variables that an object holds, but that its own pickle copies or drops. For both sides."""

from __future__ import annotations

from collections.abc import Iterable

from .form import Role
from .kinds import instances
from .returning import can_change
from .walk import Node, Walk, is_code, reach


def hidden_copies(walk: Walk, nodes: Iterable[Node]) -> list[tuple[str, str]]:
    """For each, the variable that leads to the holder, and the one that it hides."""
    holders = [n for n in nodes if n.role in (Role.OWN_PICKLING, Role.REMADE) and not n.broken]
    variables = walk.side.namespace.items() if holders else ()
    names = {id(value): name for name, value in variables if not name.startswith("_")}
    found = []
    for node in holders:
        shown = {id(each.obj) for each in node.below()}
        for value in (instances.attributes_of(node.obj) or {}).values():
            is_suspect = id(value) in names and id(value) not in shown and not is_code(value)
            if is_suspect and walk.has_identity(value):
                own = walk.nodes.get(id(value))
                if own is None or (can_change(own) and own not in reach([node])):
                    found.append((node.origin, names[id(value)]))
    return found
