"""Which of a cell's new variables come home, and which stay. Pure. Runs in the remote kernel."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Mapping

from .form import Role
from .walk import Node, reach

_SMALL_CLASS = 2**16  # it comes home whatever the limit, since its bases lead to it unseen


def size(nodes: Iterable[Node]) -> int:
    return sum(node.size for node in nodes)


def can_change(node: Node) -> bool:
    """Two arrays are not tied together by what neither can change, such as a long text."""
    return node.role is not Role.BLOB and bool(node.filler or node.memory or node.broken)


def groups(members: Mapping[str, Iterable[Hashable]]) -> list[list[str]]:
    """The variables, joined wherever they have a node in common."""
    group_of = {name: [name] for name in members}
    first: dict[Hashable, str] = {}
    for name, nodes in members.items():
        for other in {first.setdefault(node, name) for node in nodes}:
            mine, theirs = group_of[name], group_of[other]
            if mine is not theirs:
                theirs += mine
                group_of.update(dict.fromkeys(mine, theirs))
    return list({id(group): group for group in group_of.values()}.values())


def fitting(wanted: Iterable[str], new: Mapping[str, list[Node]], room: int) -> set[str]:
    """Those of the variables that were asked for by name that the notebook has room for."""
    home, taken = set[str](), set[Node]()
    for name in filter(new.__contains__, wanted):
        if (added := size({*new[name]} - taken)) <= room or not added:
            room -= added
            taken.update(new[name])
            home.add(name)
    return home


def coming_home(
    roots: Mapping[str, Node], new: Mapping[str, list[Node]], held: set[str], limit: int
) -> set[str]:
    """Whole groups, the smallest first, up to `limit` bytes in all.

    `new` has, for each variable, the nodes that would have to travel for it. Those in `held` stay
    whatever their size, and with them all that is tied to them.
    """

    def ties(name: str) -> list[Node]:
        own = set(new[name])
        data = reach([roots[name]], lambda node: node in own and node.role is not Role.CODE)
        return [node for node in data if can_change(node)]

    costs = [
        (group, {node for name in group for node in new[name]})
        for group in groups({name: ties(name) for name in new})
        if held.isdisjoint(group)
    ]
    home = {name for name in new if not new[name]}
    taken: set[Node] = set()
    for group, nodes in sorted(costs, key=lambda cost: size(cost[1])):
        are_classes = all(issubclass(type(roots[name].obj), type) for name in group)
        if (added := size(nodes - taken)) <= max(limit, _SMALL_CLASS * are_classes):
            limit -= added
            taken |= nodes
            home.update(group)
    return home
