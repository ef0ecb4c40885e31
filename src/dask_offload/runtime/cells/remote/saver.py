"""Save the variables that only the remote kernel has, between cells. Runs there."""

from __future__ import annotations

import functools
import threading
import time
from collections.abc import Callable, Collection, Iterator
from concurrent.futures import Future, wait
from typing import Any

from ...store.folders import NoRoom
from ...wording import names_in_words
from ..state import module_variables
from ..sync.form import StandIn, reason
from ..sync.remote_end import RemoteEnd
from .inbox import Inbox, flush_files
from .keeping import Keeping
from .save_budget import SaveBudget

#: How long a value that cannot be pickled keeps its job, from the end of the last cell.
UNSAVABLE_SECONDS = 300
_RETRY_SECONDS = 10
_LOOK_SECONDS = 0.05


class _Abandoned(Exception):
    """A cell has come that does not wait, and a save that went on would mix two states."""


def _is_alive(part: object) -> bool:
    """What ended with a cell's ranks is only a stand-in here too."""
    return type(part) is not StandIn or module_variables.stands_for_one(part)


def _part_in_words(part: object) -> str:
    """A module's global that cannot travel is offered as a stand-in from the start."""
    if type(part) is StandIn:
        return "a value that a cell has put into a module"
    return f"a {type(part).__name__} inside a variable"


class Saver:
    """What is `in_use` is left alone, so a thread that has `lock` may save beside a cell."""

    def __init__(self, remote_end: RemoteEnd, keeping: Keeping, inbox: Inbox) -> None:
        self._remote_end, self._keeping, self._inbox = remote_end, keeping, inbox
        self._publishing: dict[str, tuple[bytes, Future[bool]]] = {}
        self._refused: dict[str, tuple[str, float]] = {}  # why, and when, by stamp
        self._unsavable: dict[str, str] = {}
        self._latest = ""  # the stamp that was last handed to the disk
        self._flushed = 0.0
        self.lock = threading.Lock()
        self.budget = SaveBudget()
        self.last_cell = time.monotonic()
        self.in_use: Collection[str] = ()  # by a cell whose results the notebook has yet to take
        self.has_callbacks = False  # of widgets

    def _due(self) -> dict[str, list[str]]:
        """The groups to write now."""
        self._collect()
        recently = time.monotonic() - _RETRY_SECONDS
        waiting = {stamp for stamp, (_, at) in self._refused.items() if at > recently}
        passed = waiting | self._publishing.keys() | self._unsavable.keys()
        return {
            stamp: names
            for stamp, names in self._remote_end.unsaved().items()
            if stamp not in passed and names[0] not in self.in_use
        }

    @property
    def is_saving(self) -> bool:
        return bool(self._due().keys() - self._refused.keys() or self._publishing)

    def foretell(self) -> None:
        """As a cell ends: say what of it the store has no room for."""

        def size_of(names: list[str]) -> int:
            first = self._remote_end.held.own[names[0]].remote
            is_whole = len(names) == len(first.group)
            return first.group_size if is_whole else self._remote_end.picture(names).size

        self._keeping.foretell(self._due(), size_of)

    def save(self) -> None:
        """Write what is due. Give way to the notebook, unless it has sent a cell that waits."""
        for stamp, names in self._due().items():
            is_awaited = functools.cache(functools.partial(self._is_awaited, names))
            self._write(stamp, names, functools.partial(self._must_give_way, is_awaited))

    def before_cell(self, came: float) -> None:
        """Have the cell that came then wait for saves, as far as the budget goes."""
        self.budget.note_pause(came - self.last_cell)
        if self.is_saving:
            self.save()
            give_up = came + self.budget.left
            self._wait_for_disk(lambda: self._inbox.is_stopped or time.monotonic() > give_up)
            self.budget.note_wait(time.monotonic() - came)

    def save_all(self) -> None:
        """All that can be, whatever comes meanwhile."""
        self._refused.clear()  # there may be room by now
        while self.is_saving:
            for stamp, names in self._due().items():
                self._write(stamp, names, lambda: False)
            self._wait_for_disk(lambda: False)

    def _is_awaited(self, names: list[str]) -> bool:
        return self.budget.allows(names, time.monotonic() - (self._inbox.cell_came or 0))

    def _must_give_way(self, is_awaited: Callable[[], bool]) -> bool:
        has_message = self._inbox.has_message  # first, since a cell is noted before it is queued
        return self._inbox.is_stopped or not is_awaited() if self._inbox.cell_came else has_message

    def _wait_for_disk(self, gives_up: Callable[[], bool]) -> None:
        futures = [kept for _, kept in self._publishing.values()][-1:]  # they end in their order
        while not gives_up() and wait(futures, _LOOK_SECONDS).not_done:
            pass
        self._collect()

    def _write(self, stamp: str, names: list[str], must_give_way: Callable[[], bool]) -> None:
        def pieces() -> Iterator[Any]:
            for piece in picture.pieces():
                if must_give_way():
                    raise _Abandoned
                yield piece

        def note_end(_: object) -> None:
            self.budget.note_save(names, time.monotonic() - began)
            if self._latest == stamp:  # each waking looks at them all
                self._inbox.wake()

        if must_give_way():
            return
        began = time.monotonic()
        try:
            picture = self._remote_end.picture(names)
            if picture.broken:
                raise RuntimeError(picture.broken)
            kept = self._keeping.keep(stamp, names, picture.size, pieces)
            self._publishing[stamp] = picture.digest(), kept
            self._latest = stamp
            kept.add_done_callback(note_end)
        except _Abandoned:
            pass
        except NoRoom as error:
            self._refused[stamp] = str(error), time.monotonic()
        except Exception as error:  # such as a GPU whose context is broken
            self._unsavable[stamp] = reason(error)

    def _collect(self) -> None:
        """The notebook deletes a save that a cell has outdated meanwhile."""
        live = self._remote_end.unsaved()
        for stamp, (digest, kept) in list(self._publishing.items()):
            if kept.done():
                del self._publishing[stamp]
                if kept.result() and stamp in live:
                    self._remote_end.held.saved[stamp] = digest
                    del live[stamp]
        self._refused = {stamp: why for stamp, why in self._refused.items() if stamp in live}
        self._unsavable = {stamp: why for stamp, why in self._unsavable.items() if stamp in live}

    def flush_files(self) -> None:
        """Once after each cell, since a file that is still open may go with the job."""
        held = self._remote_end.held
        if self._flushed != self.last_cell and (held.own or held.stand_ins):
            self._flushed = self.last_cell
            flush_files()

    def unsaved_inputs(self) -> list[str]:
        """Those of the running cell's variables that it could not start over from."""
        held = self._remote_end.held
        inputs = {name: held.own[name].remote for name in self.in_use if name in held.own}
        return [n for n, each in inputs.items() if each.broken or each.stamp not in held.saved]

    def _unpicklable(self) -> list[str]:
        unsaved, held = self._remote_end.unsaved(), self._remote_end.held
        names = [name for name, own in held.own.items() if own.remote.broken]
        names += [name for stamp in self._unsavable for name in unsaved[stamp]]
        names += [_part_in_words(hold.obj) for hold in held.stand_ins if _is_alive(hold.obj)]
        return names + ["a widget's callback"] * self.has_callbacks

    def unsavable(self) -> list[str]:
        """What would be lost with this process, though it saved all that it can."""
        self._collect()
        unsaved = self._remote_end.unsaved()
        return sorted({*self._unpicklable(), *(n for each in self._refused for n in unsaved[each])})

    def refusals(self) -> dict[str, str]:
        """By stamp, why a group has not been saved."""
        return self._unsavable | {stamp: why for stamp, (why, _) in self._refused.items()}

    def lack_of_room(self) -> str | None:
        """What fits neither in the store nor in the notebook, in words for the card."""
        self._collect()
        for stamp, (why, _) in self._refused.items():
            return f"{names_in_words(self._remote_end.unsaved()[stamp])} cannot be saved: {why}"
        return None

    def hold(self) -> str | None:
        """Why a value keeps this process in its job, in words for the card."""
        if why := self.lack_of_room():
            return why
        names = self._unpicklable()
        if names and time.monotonic() < self.last_cell + UNSAVABLE_SECONDS:
            return (
                f"{names_in_words({*names})} cannot be pickled, and will go with the job after "
                f"{UNSAVABLE_SECONDS // 60} idle minutes"
            )
        return None
