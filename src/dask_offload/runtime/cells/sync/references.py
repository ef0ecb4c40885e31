"""Which objects of a walk something else refers to as well. Runs on both sides.

The remote kernel must keep just those alive during a cell, since a change to one can be seen at
home even after the cell has let go of it. All others may be freed at once. This counts references
as Python's garbage collector does, and takes any that it cannot explain for an outside one.
"""

from __future__ import annotations

import functools
import gc
import sys
import types
from collections import Counter
from collections.abc import Iterable
from typing import Any

from . import plain_data
from .kinds import tensors
from .walk import Node, Walk

_PASSED_THROUGH = (tuple, dict, list, frozenset, types.MethodType)
_ATOMS = frozenset({int, float, str, bytes, bool, type(None)})


def _references(node: Node) -> int:
    return sys.getrefcount(node.obj)


def _private_parts(holders: list[Any], most: int) -> tuple[list[int], list[Any]]:
    """The ids of what they refer to, and those containers among that which nothing else holds."""
    parts = [each for each in gc.get_referents(*holders) if type(each) not in _ATOMS]
    private = [
        p for p in parts if issubclass(type(p), _PASSED_THROUGH) and sys.getrefcount(p) <= most
    ]
    return list(map(id, parts)), private


_OURS = _references(Node([], 0, ""))
_SOLE = next(most for most in range(1, 10) if _private_parts([[[]]], most)[1])


@functools.cache
def _held_by_torch() -> tuple[int, int]:
    """How many references PyTorch's C++ keeps to a tensor, and to a storage, that it also holds."""
    holder = sys.modules["torch"].zeros(1, device="cpu")
    holder.grad = holder.clone()
    grad, storage = Node(holder.grad, 0, ""), Node(holder.untyped_storage(), 0, "")
    return _references(grad) - _OURS, _references(storage) - _OURS


def _count_torch(nodes: list[Node], explained: Counter[int]) -> set[Node]:
    """Explain PyTorch's own references. Returns the nodes that it holds for something else."""
    torch = sys.modules.get("torch")
    if torch is None or not hasattr(torch._C, "_storage_Use_Count"):
        return {node for node in nodes if node.memory is tensors.memory_of}
    owners: Counter[int] = Counter()
    users: dict[Node, int] = {}
    for node in nodes:
        if node.filler is tensors.fill_tensor:
            users[node] = node.obj._use_count() - 1
            explained[id(node.obj)] += _held_by_torch()[0] * (users[node] > 0)
            owners.update(tensors.held_ids(node.obj))
        elif type(node.obj) is torch.UntypedStorage:
            users[node] = torch._C._storage_Use_Count(node.obj._cdata) - 1
            explained[id(node.obj)] += _held_by_torch()[1] * (users[node] > 0)
    return {node for node, count in users.items() if count > owners[id(node.obj)]}


def _note_shared(holders: list[Any], walk: Walk, shared: dict[int, Node]) -> None:
    """A tuple or a bound method has no node. It counts as a holder once all of its own do."""
    for part in gc.get_referents(*holders):
        if type(part) in (tuple, types.MethodType) and id(part) not in walk.nodes:
            shared[id(part)] = Node(part, 0, "")


def referred_to_elsewhere(
    walk: Walk, known: Iterable[int], among: list[Node] | None = None
) -> list[Node]:
    """`known` has an id for each reference that goes with the cell, such as a variable's.

    Given `among`, the walk's other nodes count as elsewhere.
    """
    explained, nodes = Counter(known), list(walk.nodes.values()) if among is None else among
    explained.update(walk.ids_of_code() if among else ())
    ndarray = getattr(sys.modules.get("numpy"), "ndarray", ())
    holders = [node.obj for node in nodes if node.children or node.filler is not plain_data.fill]
    explained.update(id(each.base) for each in holders if type(each) is ndarray)
    shared: dict[int, Node] = {}
    while holders:
        if among:
            _note_shared(holders, walk, shared)
        ids, holders = _private_parts(holders, _SOLE)  # no node: the walk holds those too
        explained.update(ids)
        whole = [key for key, each in shared.items() if _references(each) - _OURS <= explained[key]]
        holders += [shared.pop(key).obj for key in whole]
    held = _count_torch(nodes, explained)
    return [n for n in nodes if n in held or _references(n) - _OURS > explained[id(n.obj)]]
