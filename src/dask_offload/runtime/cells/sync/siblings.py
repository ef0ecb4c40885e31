"""Keep `__subclasses__()` in the order of definition, whichever arrives first. For both sides."""

from __future__ import annotations

import contextlib
from collections.abc import Iterable, Sequence
from typing import Any

from .form import Role
from .walk import Node

#: The token of a class, and those of its subclasses in their order.
Family = tuple[int, Sequence[int]]


def families(nodes: Iterable[Node]) -> list[Family]:
    """Among the nodes that have a token."""
    code = (node for node in nodes if node.role is Role.CODE and node.token)
    classes = {node.key: node for node in code if issubclass(type(node.obj), type)}
    found = (
        (node.token, [classes[id(c)].token for c in _subclasses(node.obj) if id(c) in classes])
        for node in classes.values()
    )
    return [family for family in found if len(family[1]) > 1]


def put_in_order(base: type, wanted: Sequence[Any]) -> None:
    """Setting a class's bases makes it their last subclass."""
    places = {id(each): place for place, each in enumerate(wanted)}
    in_order = 0
    for each in _subclasses(base):
        in_order += places.get(id(each)) == in_order
    for each in wanted[in_order:]:
        with contextlib.suppress(TypeError):
            type.__setattr__(each, "__bases__", each.__bases__)


def _subclasses(cls: Any) -> list[type]:
    return type.__subclasses__(cls)
