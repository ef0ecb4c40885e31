"""Which of the notebook's objects are handed over to the remote kernel. Pure. Runs there.

Where a cell's changes are too large to go home, the changed objects stop being shared, and so does
all that holds them, up to the variables. Those are then remote variables like any other. What has
not changed stays shared, as their anchors. The notebook must agree, which `letting_go` decides.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping

from . import returning
from .object_table import bytes_to_send
from .walk import Node, reach

#: Changes of this size go home however little memory is left there.
SMALL = 2**20
_SMALL_SHARE = 100


def costs_of(changed: Iterable[Node]) -> dict[Node, tuple[int, list[Node]]]:
    """The bytes that each change takes, and the new objects among those. Each counts once."""
    costs, seen = {}, set[Node]()
    for node in changed:
        fresh = reach(node.below(), lambda each: each.entry is None and each not in seen)
        seen.update(fresh)
        costs[node] = bytes_to_send(node) + returning.size(fresh), fresh
    return costs


class _Holders:
    """A walk's edges, turned round."""

    def __init__(self, order: list[Node]) -> None:
        self._of: dict[Node, list[Node]] = {}
        for node in order:
            for each in node.below():
                self._of.setdefault(each, []).append(node)

    def above(
        self, nodes: Iterable[Node], goes_on: Callable[[Node], bool] = lambda _: True
    ) -> set[Node]:
        """These nodes, and all that leads to them."""
        found = set(nodes)
        todo = list(found)
        while todo:
            if goes_on(node := todo.pop()):
                fresh = set(self._of.get(node, ())) - found
                found |= fresh
                todo += fresh
        return found


def choose(
    order: list[Node],
    variables: Mapping[str, Node],
    changed: list[Node],
    needed: Iterable[Node],
    limit: int,
) -> tuple[list[Node], set[str]]:
    """The shared objects to hand over, and the variables that lead to them.

    The notebook keeps those in `needed`, and so all that they hold.
    """
    costs = costs_of(changed)
    counted = {node for _, fresh in costs.values() for node in fresh}
    others = {node for node in order if not node.entry} - counted if changed else set()
    total = sum(cost for cost, _ in costs.values())
    if total <= min(limit, SMALL) or total + returning.size(others) <= limit:
        return [], set()
    holders = _Holders(order)
    # With a part that cannot travel, a variable could neither be saved nor come home again.
    stuck = holders.above((n for n in order if n.broken and not n.entry), lambda n: not n.entry)
    fixed = set(reach([*needed, *(node for node in stuck if node.entry)]))
    movable = [node for node in changed if node not in fixed]
    by_owners = _by_owners(variables, movable, holders.above(movable))
    sizes = {owners: sum(costs[n][0] for n in nodes) for owners, nodes in by_owners.items()}

    def size_beside(names: Iterable[str]) -> int:
        return returning.size(reach((variables[name] for name in names), others.__contains__))

    names = _remote_names(sizes, size_beside, limit)
    above = holders.above(
        n for owners, nodes in by_owners.items() if owners <= names for n in nodes
    )
    return [node for node in order if node in above and node.entry], names


def _by_owners(
    variables: Mapping[str, Node], changed: list[Node], above: set[Node]
) -> dict[frozenset[str], list[Node]]:
    """The changed objects, by the variables that lead to them. It leaves out those with none."""
    owners: dict[Node, list[str]] = {node: [] for node in changed}
    for name, root in variables.items():
        for node in owners.keys() & reach([root], above.__contains__):
            owners[node].append(name)
    found: dict[frozenset[str], list[Node]] = {}
    for node, names in owners.items():
        if names:
            found.setdefault(frozenset(names), []).append(node)
    return found


def _remote_names(
    sizes: Mapping[frozenset[str], int], size_beside: Callable[[Iterable[str]], int], limit: int
) -> set[str]:
    """Variables that share a change are judged together, as a model and its optimizer are.

    Where they do not fit, a small change among theirs still goes home, such as a list of losses.
    """
    changes: dict[str, list[frozenset[str]]] = {}
    for owners in sorted(sizes, key=sorted):
        for name in sorted(owners):
            changes.setdefault(name, []).append(owners)
    groups = []
    for group in returning.groups(changes):
        theirs = dict.fromkeys(owners for name in group for owners in changes[name])
        size = sum(map(sizes.__getitem__, theirs)) + size_beside(group)
        groups.append((size, sorted(theirs, key=sizes.__getitem__)))
    names: set[str] = set()
    for size, members in sorted(groups, key=lambda group: group[0]):
        share = size if size <= limit else max(size // _SMALL_SHARE, SMALL)
        for owners in members:
            if sizes[owners] <= min(share, limit):
                share, limit = share - sizes[owners], limit - sizes[owners]
            else:
                names |= owners
    return names
