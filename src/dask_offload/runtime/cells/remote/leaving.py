"""When the remote kernel may end, and how it does so with nothing lost. Runs there."""

from __future__ import annotations

import functools
import time
import traceback
from collections.abc import Callable
from typing import NoReturn

from ...protocol.cells import GIVEN_BACK, NOTEBOOK_GONE, SaveKernels, ended_since
from ...wording import names_in_words
from ..dialogue import Note, NotRestarted, Progress, Requeued, Run
from .children import Children
from .ending import LAST_CHANCE, Ending
from .inbox import Inbox
from .output import Output
from .running import Runner
from .saver import Saver

_LOOK_SECONDS = 0.25
_UNSENT = "the results of an interrupted cell"


class Leaving:
    """Knows what holds the job. It leaves a cell to the next job where this one is ending."""

    def __init__(self, inbox: Inbox, output: Output, runner: Runner, saver: Saver) -> None:
        self._inbox, self._output, self._runner, self._saver = inbox, output, runner, saver
        self.children = Children()
        self.ending = Ending(inbox, lambda: runner.is_running, self._save_beside_cell)
        self.has_unsent = False  # a cell's results, which the notebook has yet to take
        self.keep_alone: Callable[[], object] = lambda: None

    def hold(self, *, afresh: bool = False) -> str | None:
        """Why this process keeps its job, in words for the card."""
        if self.has_unsent:
            return f"{_UNSENT} are still to be sent to its notebook. Run any cell there"
        return self._saver.hold() or self._work_left(afresh=afresh)

    def unsavable(self) -> list[str]:
        return self._saver.unsavable() + [_UNSENT] * self.has_unsent

    def _work_left(self, *, afresh: bool) -> str | None:
        commands = [f"`{each}`" for each in self.children.at_work(afresh=afresh)]
        return f"a cell has left {names_in_words(commands)} running" if commands else None

    def obey(self, order: SaveKernels) -> None:
        """A message from the notebook, such as a fetch, goes first. The order is repeated."""
        inbox, saver = self._inbox, self._saver
        if why := inbox.why_ending:
            if not inbox.has_message:
                saver.save_all()
            if not inbox.has_message:
                self.leave(ended_since(why))
            return
        saver.flush_files()
        saver.save()
        may_leave = order.leave and not (saver.is_saving or self.hold(afresh=True))
        if may_leave and not inbox.has_message:
            self.leave(GIVEN_BACK)

    def restart(self, *, force: bool) -> None:
        self._saver.save_all()
        processes = self.children.at_work(afresh=True)
        losses = [*self.unsavable(), *(f"the process `{each}`" for each in processes)]
        if force or not losses:
            self.leave("was restarted")
        self._output.send(NotRestarted(losses))

    def before_loading(self, run: Run) -> None:
        """A cell waits for saves. It is not even loaded where this kernel is free to go."""
        inbox, saver = self._inbox, self._saver
        if saver.is_saving:
            self._output.send(Progress("Saving variables"), wait=False)
        if run.save_first or self.ending.is_late():
            saver.save_all()
        elif inbox.cell_came:
            saver.before_cell(inbox.cell_came)
        inbox.cell_came = None
        if inbox.why_ending or (self.ending.is_late() and not self.hold()):
            self._requeue()

    def before_running(self) -> None:
        """A cell neither ends a hold, nor begins on a job that has no time for it."""
        inbox, is_last_chance = self._inbox, bool(self._saver.unsaved_inputs())
        is_late = functools.partial(self.ending.is_late, LAST_CHANCE if is_last_chance else 1)
        while is_late() and self.hold() and not (inbox.is_stopped or inbox.why_ending):
            self._output.send(Progress("Waiting for the next job, as this one is about to end"))
            time.sleep(_LOOK_SECONDS)
        if (inbox.why_ending or is_late()) and not (is_last_chance or inbox.is_stopped):
            self._requeue()

    def try_requeue(self) -> str:
        """For a cell that has raised Requeue, and starts over from its saved inputs.

        It returns only where that would lose something, and says what.
        """
        saver = self._saver
        if self._inbox.is_alone:
            return NOTEBOOK_GONE
        saver.save_all()
        if lost := saver.unsaved_inputs():
            return f"{names_in_words(lost)}, which it uses, would be lost"
        if why := saver.lack_of_room() or self._work_left(afresh=True):
            return why
        if self._has_minutes_left():
            self._output.send(Note(f"The cell waits to go to another job: {saver.hold()}."))
            try:
                self._runner.wait_while(self._has_minutes_left)
            except KeyboardInterrupt:
                return "it was interrupted"
        return self._requeue()

    def _has_minutes_left(self) -> bool:
        """What cannot be pickled has those, unless the job ends first."""
        return bool(self._saver.hold()) and not (self.ending.is_late() or self._inbox.why_ending)

    def _requeue(self) -> NoReturn:
        """Leave the cell to the next job. The scheduler then gives this one back."""
        self._saver.save_all()
        self._output.send(Requeued())
        if why := self._inbox.why_ending:
            self.leave(ended_since(why))
        self._inbox.tell_launcher(is_requeued=True)
        self.leave(GIVEN_BACK)

    def _save_beside_cell(self) -> None:
        with self._saver.lock:
            if self._runner.is_running:
                self._inbox.tell_launcher(is_saving=True)
                self._saver.save_all()
                self._inbox.tell_launcher(is_saving=False)

    def leave(self, farewell: str) -> NoReturn:
        self._output.flush()
        if self._inbox.is_alone:
            self._inbox.tell_launcher(is_saving=True)
            try:
                self.keep_alone()
            except BaseException:
                self._output.write_log(traceback.format_exc().encode(errors="replace"))
        self._inbox.leave(farewell)
