"""Whether the notebook can let go of the objects that are to be handed over. Runs there.

Their copies here are out of date, so no code may be able to get at one afterwards. That holds only
if each reference to one comes from a variable that goes, or from an object that goes with those.
"""

from __future__ import annotations

import contextlib
import sys
import weakref
from collections.abc import Collection, Iterator, Mapping
from typing import Any

from .form import Role
from .kinds import instances, tensors
from .names import scan
from .object_table import OwnReference
from .references import referred_to_elsewhere
from .walk import Node, Walk, is_code, reach
from .whereabouts import Whereabouts


def still_needed(walk: Walk, going: list[Node], leaving: set[Node], known: list[int]) -> set[Node]:
    """Those of `leaving` that must stay shared.

    `going` has them, and all else that is no longer shared. `known` has an id for each reference
    that goes with the cell.
    """
    needed = {node for node in leaving if _has_more_here(node)}
    needed |= {node for node in going if hasattr(type(node.obj), "__del__")}
    tags = _tags_of_torch()
    weak = {
        Node(each, 0, ""): node
        for node in going
        if node.role is not Role.INNER  # pandas only counts its blocks that way
        for each in weakref.getweakrefs(node.obj)
        if type(each) is not OwnReference and each is not tags.get(node.key)
    }
    rest = set(going)
    while True:
        rest -= set(reach(needed, rest.__contains__))
        among = [*rest, *(each for each, node in weak.items() if node in rest)]
        needed = {weak.get(node, node) for node in referred_to_elsewhere(walk, known, among)}
        if not needed:
            return leaving - rest


def _tags_of_torch() -> Mapping[Any, object]:
    """Once anything is compiled, PyTorch has a weak reference to each new module, by its id.

    It never follows one.
    """
    tracker = getattr(sys.modules.get("torch._dynamo.mutation_guard"), "GenerationTracker", None)
    return getattr(getattr(tracker, "generation_values", None), "refs", {})


def _has_more_here(node: Node) -> bool:
    """Whether it has something that an update in place keeps, and a new copy would lack."""
    value = node.obj
    if node.links:  # a graph
        return True
    if node.memory:
        return not _owns_its_memory(value)
    own = instances.attributes_of(value) if node.filler is instances.fill_reduced else None
    try:
        state = instances.reduced(value)[2] if own else None
    except Exception:
        return True
    saved = state if isinstance(state, dict) else {}
    return any(item is not None and saved.get(key) is not item for key, item in (own or {}).items())


def _owns_its_memory(value: Any) -> bool:
    """Memory that is another's, such as a shared block, can be read with no reference to this."""
    ndarray = getattr(sys.modules.get("numpy"), "ndarray", None)
    if ndarray and isinstance(value, ndarray):
        return bool(ndarray.flags.__get__(value).owndata)
    if type(value) is getattr(sys.modules.get("torch"), "UntypedStorage", None):
        return bool(value.resizable() and not (value.device.type == "cpu" and value.is_shared()))
    return False


def other_holders(where: Whereabouts, ids: set[int], passed: Collection[str]) -> Iterator[str]:
    """The variables that lead to the objects with these ids, but for those in `passed`."""
    ndarray = getattr(sys.modules.get("numpy"), "ndarray", None)
    tensor = getattr(sys.modules.get("torch"), "Tensor", None)

    def is_one(value: Any) -> bool:
        if tensor and issubclass(type(value), tensor):
            with contextlib.suppress(RuntimeError):  # a sparse one has no storage
                return not ids.isdisjoint([id(value), *tensors.held_ids(value)])
        return id(value) in ids or (type(value) is ndarray and is_one(value.base))

    values = {name: [value] for name, value in where.variables().items() if not is_code(value)}
    values |= {name: away.anchors for name, away in where.away.items()}
    for name in values.keys() - {*passed}:
        if any(map(is_one, values[name])) or scan(values[name], where.namespace, is_one, set())[1]:
            yield name
