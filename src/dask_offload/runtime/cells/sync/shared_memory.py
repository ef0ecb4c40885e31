"""Find the objects of a walk that share memory, and do not say so. For both sides."""

from __future__ import annotations

import array
from collections.abc import Callable, Hashable, Iterator, Mapping
from typing import Any

from .form import Role, Side
from .kinds import arrays, tensors


def viewed_from_outside(nodes: list[Any]) -> Iterator[Any]:
    """The buffers that cannot be resized, for a view which is not among these nodes."""
    buffers = {node for node in nodes if type(node.obj) in (bytearray, array.array)}
    for node in buffers and buffers.difference(*(each.parts for each in nodes)):
        try:
            del node.obj[0:0:2]  # nothing, but Python first checks that it could
        except BufferError:
            yield node


def find(nodes: Mapping[Hashable, Any], side: Side, redo: Callable[[Any], None]) -> Iterator[Any]:
    """The nodes whose sharing cannot be kept. One whose sharing can is given to `redo`."""
    owners = [node for node in nodes.values() if node.memory]
    for node in (each for each in owners if each.memory is arrays.memory_of):
        lenders = filter(None, map(nodes.get, map(id, arrays.lenders(node.obj))))
        if any(each.role is not Role.BLOB and not (each.broken or each.memory) for each in lenders):
            yield node
    borrowed = {n for n in owners if n.memory is tensors.memory_of and tensors.is_borrowed(n.obj)}
    if not borrowed:
        return
    buffers = (n for n in nodes.values() if type(n.obj) in (bytearray, array.array) and n.obj)
    blocks = [(tensors.address_of(n.obj), -memoryview(n.obj).nbytes, 0, n) for n in buffers]
    for node in owners:
        if node.memory is arrays.memory_of:
            blocks.append((arrays.address(node.obj), -node.obj.nbytes, 0, node))
        elif node.memory is tensors.memory_of and node.obj.device.type == "cpu":
            # Of two that cover the same memory, the lower counts as its owner.
            rank = 1 + (node in borrowed) + (not side.knows(node.obj))
            blocks.append((node.obj.data_ptr(), -node.obj.nbytes(), rank, node))
    outer, outer_start, outer_end = None, 0, 0
    for start, size, _, node in sorted(blocks, key=lambda block: block[:3]):
        if start - size > outer_end:
            if start < outer_end and (node in borrowed or outer in borrowed):
                yield node
            outer, outer_start, outer_end = node, start, start - size
        elif outer and node in borrowed:
            tensors.lend(node.obj, outer.obj, start - outer_start)
            redo(node)
