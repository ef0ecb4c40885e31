"""Follow a remote kernel during a cell: its output, prompts, progress and interrupts.

Runs in the user's kernel. Meanwhile an interrupt raises nothing, so it cannot cut an update in two.
"""

from __future__ import annotations

import builtins
import contextlib
import getpass
import queue
import signal
import time
from collections.abc import Callable
from typing import Any

from ...runtime.cells.channel import Closed
from ...runtime.cells.dialogue import Go, Heard, Progress, Prompt, Stop, Typed
from ...runtime.wording import describe_bytes, names_in_words
from ..output import say
from ..waiting_line import Line
from . import interrupts, turns
from .link import Link
from .screen import Screen

_TICK_SECONDS = 0.25
_QUIET_SECONDS = 1  # a shorter transfer shows nothing
_OFFER_FORCE_SECONDS = 5
_FORCE_SECONDS = 10
_OFFER_LASTS_SECONDS = 60
_FORCED = "was ended by force, since the cell did not stop"


class KernelGone(Exception):
    """The remote kernel's connection has closed."""

    has_begun = False  # the cell's code, and it has not asked to start over


class Monitor(contextlib.ExitStack):
    """`signal_kernel` interrupts it or, given a cause, ends it. `at_risk` names what that loses."""

    def __init__(
        self,
        link: Link,
        screen: Screen,
        signal_kernel: Callable[[str | None], object],
        at_risk: Callable[[], list[str]],
    ) -> None:
        super().__init__()
        self._link, self._screen, self._signal, self._at_risk = link, screen, signal_kernel, at_risk
        self._line = Line()
        self._interrupts = self._handled = 0
        self._is_running = self._is_heard = False
        self._interrupted_at = self._offered_at = self._drawn_at = 0.0
        self.is_stopped = False  # the transfer that is under way
        self.measure("", 0)

    def __enter__(self) -> Monitor:
        self.callback(self._link.watch, False)
        self._link.watch(True)
        self.callback(self._line.draw, "", "")
        self.callback(self._hand_back_interrupt)
        self.enter_context(interrupts.handled_by(self._count_interrupt))
        return self

    def _hand_back_interrupt(self) -> None:
        if self._handled < self._interrupts:
            interrupts.put_off()

    def _count_interrupt(self, *_: object) -> None:
        self._interrupts += 1
        self._link.events.put(None)

    def measure(self, doing: str, total: int) -> None:
        """Begin a transfer. Add its bytes to `done` as they pass."""
        self._doing, self._total, self.done, self._began = doing, total, 0, time.monotonic()
        self._line.draw("", "")

    def begin_running(self) -> None:
        """While the user's code runs, an interrupt is a signal. At other times it is `Stop`."""
        self._is_running, self._is_heard, self.is_stopped = True, False, False
        self.measure("", 0)
        self._link.channel.send(Go())

    def end_running(self, *, has_raised: bool) -> None:
        came_too_late = self._interrupted_at and not (self._is_heard or has_raised)
        self._is_running, self._interrupted_at, self._offered_at = False, 0, 0
        if came_too_late:
            self._stop_transfer()

    def _stop_transfer(self) -> None:
        self.is_stopped = True
        self._link.channel.send(Stop())

    def next(self) -> Any:
        """The next message that is not for the screen. Raises KernelGone."""
        while True:
            try:
                with turns.given_up():
                    message = self._link.events.get(timeout=_TICK_SECONDS)
            except queue.Empty:
                message = Closed() if self._link.channel.is_closed else None
            self._mind_interrupts()
            self._draw()
            match message:
                case Closed():
                    if (
                        self.is_stopped or self._interrupted_at
                    ):  # so that the cell is not sent again
                        interrupts.put_off()
                    raise KernelGone
                case Heard():
                    self._is_heard = True
                case Progress(doing, done, total):
                    if self._doing != doing:
                        self.measure(doing, total)
                    self.done = min(done, total)
                case Prompt():
                    self._link.channel.send(_ask(message))
                case _ if message is not None and not self._screen.show(message):
                    return message

    def _draw(self) -> None:
        now = time.monotonic()
        is_due = now > max(self._began + _QUIET_SECONDS, self._drawn_at + _TICK_SECONDS)
        is_over = 0 < self._total <= self.done and not self._line.is_shown  # it is being loaded
        if is_due and self._doing and not is_over:
            self._drawn_at = now
            amount = f": {describe_bytes(self.done)} of {describe_bytes(self._total)}"
            self._line.draw(self._doing + (amount if self._total else ""), self._doing)

    def _mind_interrupts(self) -> None:
        now = time.monotonic()
        self._interrupts += interrupts.take_pending()
        if self._handled < self._interrupts:
            self._handled = self._interrupts
            if self._offered_at and now < self._offered_at + _OFFER_LASTS_SECONDS:
                self._signal(_FORCED)
                return
            if self._offered_at or not self._interrupted_at:
                self._interrupted_at, self._offered_at, self._is_heard = now, 0, False
            if self._is_running:
                self._signal(None)
            else:
                self._stop_transfer()
        waited = now - (self._interrupted_at or now)
        if waited > _OFFER_FORCE_SECONDS and not self._offered_at:
            self._offered_at = now
            lost = f", and with it {names_in_words(names)}" if (names := self._at_risk()) else ""
            say(f"The cell has not stopped yet. Interrupt it again to end the remote kernel{lost}.")
        # C code that never returns to Python cannot be stopped in any other way.
        if waited > _FORCE_SECONDS and self._is_running and not (self._is_heard or self._at_risk()):
            self._interrupted_at = 0
            self._signal(_FORCED)


def _ask(prompt: Prompt) -> Typed:
    try:
        with turns.given_up(), interrupts.handled_by(signal.default_int_handler):
            return Typed((getpass.getpass if prompt.is_password else builtins.input)(prompt.text))
    except BaseException as error:
        return Typed(error=(type(error).__name__, str(error)))
