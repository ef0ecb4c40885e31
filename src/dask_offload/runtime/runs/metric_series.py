"""The values of one metric over a run, thinned to a fixed size.

Pure, and used by the launcher, the scheduler and the server.
"""

from __future__ import annotations

import itertools
from dataclasses import dataclass, field
from typing import Any

from .metric_words import Value

MOST_POINTS = 500
#: Stands for a step or an epoch that has not been printed.
UNKNOWN = -1

_COUNT, _EPOCH, _STEP, _VALUE = range(4)
_NOWHERE = [UNKNOWN, UNKNOWN]


@dataclass
class Series:
    """Every `stride`-th value, and always the first and the latest."""

    points: list[list[Any]] = field(default_factory=list)  # each [count, epoch, step, value]
    stride: int = 1
    attempt: int = 0  # that printed the latest
    early: list[float] | None = None  # see `_is_too_early`

    def add(self, value: Value, epoch: float, step: float, attempt: int) -> None:
        """Of several values at one step and epoch, the last counts."""
        points, here = self.points, [epoch, step]
        if attempt != self.attempt and points and self._is_too_early(here):
            return
        if here != _NOWHERE:
            # An attempt that goes back to a checkpoint replaces what came after it.
            while attempt != self.attempt and points and points[-1][_EPOCH:_VALUE] > here:
                points.pop()
            self.attempt, self.early = attempt, None
            if points and points[-1][_EPOCH:_VALUE] == here:
                points[-1][_VALUE] = value
                return
        count = points[-1][_COUNT] + 1 if points else 0
        if len(points) >= MOST_POINTS:
            self.stride *= 2
            points[:] = [point for point in points if point[_COUNT] % self.stride == 0]
        elif points and points[-1][_COUNT] % self.stride:
            points.pop()
        points.append([count, epoch, step, value])

    def _is_too_early(self, here: list[float]) -> bool:
        """Whether a new attempt has yet to say where it goes on.

        Once it has named one axis and moved along that, the other is no longer waited for.
        """
        before = self.points[-1][_EPOCH:_VALUE]
        if self.early in (None, _NOWHERE):
            self.early = here
        lacks_an_axis = any(new == UNKNOWN != old for new, old in zip(here, before, strict=True))
        return lacks_an_axis and here in (self.early, _NOWHERE)

    @property
    def is_single(self) -> bool:
        return len(self.points) == 1

    def curve(self) -> tuple[str, list[float], list[Value]]:
        """The axis, and the places along it with their values. The places only rise."""
        for axis, column in (("step", _STEP), ("epoch", _EPOCH)):
            placed = [point for point in self.points if point[column] != UNKNOWN]
            rises = [b[column] - a[column] for a, b in itertools.pairwise(placed)]
            # Steps that begin anew in each epoch are no axis. An epoch shows its last value.
            if placed and all(rise > 0 or (rise == 0 and axis == "epoch") for rise in rises):
                last = {point[column]: point[_VALUE] for point in placed}
                return axis, list(last), list(last.values())
        return "count", [p[_COUNT] + 1 for p in self.points], [p[_VALUE] for p in self.points]
