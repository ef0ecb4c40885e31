"""Put objects back as they were before an update that has failed. For both sides.

Attributes and items are put back past any hook of their class, since a hook may be what failed.
"""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

from . import kinds
from .form import Side, Step
from .kinds import arrays, containers, instances
from .memory import Memory


class _Before(NamedTuple):
    """The steps that restore one object. Items are last, as a key's hash depends on the rest."""

    value: Any
    hidden: Step | None  # what only the rule for its kind can reach
    attributes: Step | None
    items: Step | None


class Undo:
    """It holds each object's state one level deep, so it copies no data but what it overwrites."""

    def __init__(self, side: Side) -> None:
        self._side = side
        self._objects: dict[int, _Before] = {}
        self._chunks: list[tuple[int, Memory, int, Any]] = []
        self.in_doubt: set[int] = set()  # the tokens of objects for which a step has failed
        self._layout: Callable[[type], instances.Layout] = functools.cache(instances.Layout)
        self._rule: Callable[[type], Any] = functools.cache(kinds.rule_for)

    def note(self, token: int, value: Any, filler: Any) -> None:
        """Call it before the object is touched."""
        layout = self._layout(type(value))
        hidden = attributes = items = None
        is_generic = layout.base or getattr(filler, "__module__", None) == instances.__name__
        if not (layout.is_python and is_generic):
            with self._trying(token):
                hidden = self._hidden_state(value)
        if not isinstance(value, type | functools._lru_cache_wrapper):  # whose fills see to those
            attributes = instances.snapshot(value, layout)
        if layout.base:
            items = (containers.refill, layout.base, *containers.content(value, layout.base))
        self._objects[token] = _Before(value, hidden, attributes, items)

    def write(self, token: int, memory: Memory, chunk: int, data: Any) -> None:
        """The old bytes take the place of `data`, which the caller lets go of."""
        old = memory.read(chunk)
        old = bytes(old) if isinstance(old, memoryview) else old  # a GPU's is a copy already
        memory.write(chunk, data)
        self._chunks.append((token, memory, chunk, old))

    def forget(self, token: int) -> None:
        """That object will not be filled after all."""
        self._objects.pop(token, None)

    def restore_all(self) -> None:
        while self._chunks:
            token, memory, chunk, data = self._chunks.pop()
            with self._trying(token):
                memory.write(chunk, data)
        self.restore(self._objects)

    def restore(self, tokens: Iterable[int]) -> None:
        objects = [(token, self._objects[token]) for token in tokens if token in self._objects]
        for part in ("hidden", "attributes", "items"):
            for token, before in objects:
                if step := getattr(before, part):
                    with self._trying(token):
                        step[0](before.value, *step[1:])

    def clear(self) -> None:
        self._objects.clear()
        self._chunks.clear()

    @contextlib.contextmanager
    def _trying(self, token: int) -> Iterator[None]:
        try:
            yield
        except (Exception, SystemExit):
            self.in_doubt.add(token)

    def _hidden_state(self, value: Any) -> Step | None:
        describe = self._rule(type(value))[0]
        step = describe(value, self._side).fill if describe else None
        return self._detached(step) if step and step[0] is instances.fill_reduced else step

    def _detached(self, state: Any) -> Any:
        """An extension's state may be a view of the very memory that `__setstate__` frees."""
        if self._side.knows(state):
            return state
        if type(state) is tuple:
            return tuple(map(self._detached, state))
        if type(state) is dict:
            return {key: self._detached(item) for key, item in state.items()}
        return state.copy() if arrays.is_array(state) and state.base is not None else state
