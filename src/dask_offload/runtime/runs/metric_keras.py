"""Tell Keras's calls apart, since `fit` and each `evaluate` print the same names. Pure."""

from __future__ import annotations

import re
from dataclasses import dataclass, field

from .metric_words import Found, joined, split_in

_EPOCH = re.compile(r"Epoch [0-9]+/([0-9]{1,15})")
_BAR = re.compile(r" *([0-9]{1,15})/([0-9]{1,15}) (?:(━|\[[=>.]+\])|- [0-9]+s )")
_FIRST = "call_1"
_MOST_IN_AN_EPOCH = 20


@dataclass
class Keras:
    """A bar below a line `Epoch 1/3` is that epoch's. Any other is a call of its own."""

    has_fitted: bool = False
    fit_hint: str = ""  # for a `fit` of one epoch, which prints no such line
    is_in_epoch: bool = False
    batches: int = 0
    done: int = 0
    ends: int = 0  # how often the epoch's bar was full
    calls: int = 0
    epoch: float = 0
    epochs: str = ""
    since_epoch: int = 0  # calls
    #: A call that comes at the same place in each epoch, with as many batches, is one quantity.
    repeated: dict[str, int] = field(default_factory=dict)

    def read(self, line: str, values: list[Found], epoch: float | None, stays: bool) -> list[Found]:
        """The values, by their names. `stays`: no later state of a bar is drawn over this line."""
        if epoch is not None and epoch != self.epoch:
            self.repeated = self.repeated if epoch > self.epoch else {}
            self.epoch, self.since_epoch = epoch, 0
        if begun := _EPOCH.fullmatch(line):
            if begun[1] != self.epochs:  # another `fit`, which may count on from the last
                self.epochs, self.repeated = begun[1], {}
            self.has_fitted, self.is_in_epoch, self.fit_hint = True, True, ""
            self.batches = self.done = self.ends = 0
        bar = _BAR.match(line) if values else None
        if not bar or self._is_the_epochs(bar):
            return values
        if any(split_in(each.name) for each in values):  # only `fit` validates
            if not (self.has_fitted or self.calls):
                self.fit_hint, self.calls = _FIRST, 1
            self.has_fitted = True
            return [each._replace(hint=self.fit_hint) for each in values]
        if stays and bar[1] == bar[2]:
            hint = f"call_{self._number(bar[2])}"
        elif self.has_fitted or self.calls:
            return []  # only its last line tells what kind of call it is
        else:
            hint = _FIRST
        prefix = ["eval"] if self.has_fitted else []
        return [Found(joined([*prefix, each.name]), each.value, hint) for each in values]

    def _is_the_epochs(self, bar: re.Match[str]) -> bool:
        done, batches, is_drawn = int(bar[1]), int(bar[2]), bool(bar[3])
        self.batches = self.batches or batches
        if batches != self.batches:
            return False
        self.ends += done == batches
        self.is_in_epoch &= done >= self.done and self.ends <= 1 + is_drawn
        self.done = done
        return self.is_in_epoch

    def _number(self, batches: str) -> int:
        self.since_epoch += 1
        place = f"{self.since_epoch} {batches}"
        if place not in self.repeated:
            self.calls += 1
            if self.since_epoch > _MOST_IN_AN_EPOCH:
                return self.calls
            self.repeated[place] = self.calls
        return self.repeated[place]
