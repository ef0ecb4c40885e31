"""Say where in a variable an object is, as in `trainer.callbacks[1].writer`. For both sides."""

from __future__ import annotations

import collections
import types
from collections.abc import Iterator
from typing import Any

from .kinds.layout import attributes_of
from .walk import Node

_MOST_STEPS = 10
_LONGEST_KEY = 30
_LONGEST_REASON = 200
_DEEPEST = 3  # tuples, methods and the like between two nodes


def shortened(reason: str) -> str:
    text = " ".join(reason.split())
    return text if len(text) <= _LONGEST_REASON else f"{text[:_LONGEST_REASON]}…"


def path_to(part: Node, root: Node, name: str) -> str:
    """The shortest one from `root`, whose name is given. It ends where Python cannot spell it."""
    holder_of: dict[Node, Node] = {root: root}
    todo = collections.deque([root])
    while todo and part not in holder_of:
        for node in (holder := todo.popleft()).below():
            if node not in holder_of:
                holder_of[node] = holder
                todo.append(node)
    steps: list[str | None] = []
    while (holder := holder_of.get(part, part)) is not part:
        steps.insert(0, _step(holder.obj, part.obj, _DEEPEST))
        part = holder
    path = "".join(filter(None, steps[: steps.index(None) if None in steps else None]))
    if len(steps) > _MOST_STEPS and None not in steps:
        path = f"{steps[0]}{steps[1]}…{''.join(filter(None, steps[2 - _MOST_STEPS :]))}"
    return name + path


def _step(holder: Any, part: Any, depth: int) -> str | None:
    inner = list(_contents(holder))
    for spelling, item in inner:
        if item is part:
            return spelling
    for spelling, item in inner if depth else ():
        is_between = isinstance(item, tuple | types.MethodType | types.BuiltinMethodType)
        if is_between and (rest := _step(item, part, depth - 1)):
            return spelling + rest
    return None


def _contents(holder: Any) -> Iterator[tuple[str, Any]]:
    cls = type(holder)
    if issubclass(cls, dict):
        for key, item in dict.items(holder):
            if type(key) in (str, int, bool):
                yield f"[{key!r:.{_LONGEST_KEY}}]", item
    for base in (list, tuple, collections.deque):
        if issubclass(cls, base):
            yield from ((f"[{i}]", item) for i, item in enumerate(base.__iter__(holder)))
    yield from ((f".{name}", item) for name, item in (attributes_of(holder) or {}).items())
    if cls is types.CellType:
        yield ".cell_contents", holder.cell_contents
    for name in _FIELDS.get(cls, ()):
        yield f".{name}", getattr(holder, name)
    for slot in (each for base in cls.__mro__ for each in vars(base).values()):
        if type(slot) is types.MemberDescriptorType and hasattr(cls, "__slots__"):
            yield f".{slot.__name__}", getattr(holder, slot.__name__, None)


_FIELDS: dict[type, tuple[str, ...]] = {
    types.FunctionType: ("__closure__", "__defaults__"),
    types.MethodType: ("__self__", "__func__"),
    types.BuiltinMethodType: ("__self__",),
}
