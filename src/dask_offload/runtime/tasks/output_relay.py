"""Pass a task's output to the one client that it belongs to. Runs in the scheduler."""

from __future__ import annotations

import time
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from distributed import Scheduler, SchedulerPlugin

from ..compat.messaging import on_stream, tell_client
from ..compat.scheduler import print_on_client
from ..protocol.jobs import TaskWrote
from ..protocol.kernel import Output, Piece
from .origin import Origin

_BURST = 1000  # lines that a cell may get at once
_LINES_A_SECOND = 20  # and may go on getting
_RESUME_AT = 100  # so five quiet seconds end a cut
_LINE_LENGTH = 200


@dataclass
class Allowance:
    """How many more lines a cell may get. It refills with time, so that only a flood is cut."""

    lines: float = _BURST
    cut: bool = False
    at: float = field(default_factory=time.monotonic)

    def admit(self, pieces: Iterable[Piece], flooded: bool, note: str) -> Iterator[Piece]:
        """The pieces that fit, with `note` where a cut begins."""
        now = time.monotonic()
        self.lines = min(_BURST, self.lines + (now - self.at) * _LINES_A_SECOND)
        self.at, self.cut = now, self.cut and self.lines < _RESUME_AT
        for kind, text, details in pieces:
            was_cut, kept = self.cut, self._spend(text)
            if kept:
                yield kind, kept, details
            if self.cut and not was_cut:
                yield "note", note, None
        if flooded and not self.cut:
            self.lines, self.cut = 0, True
            yield "note", note, None

    def _spend(self, text: str) -> str:
        if text.startswith("\r") and "\n" not in text and len(text) < 2 * _LINE_LENGTH:
            return "" if self.cut else text  # a progress bar, which takes no more room
        kept = []
        for line in text.splitlines(keepends=True):
            cost = max(1, len(line) / _LINE_LENGTH)
            if not self.cut:
                kept.append(line[: int(self.lines) * _LINE_LENGTH])
            self.cut = self.cut or cost > self.lines
            self.lines = max(0, self.lines - cost)
        return "".join(kept)


class OutputRelay(SchedulerPlugin):
    """Sends tasks' output, and our own notes, to the right client and cell."""

    name = "offload-relay"

    def __init__(self, scheduler: Scheduler) -> None:
        self._scheduler = scheduler
        self._allowances: dict[str, dict[int | None, Allowance]] = {}
        on_stream(scheduler, TaskWrote, self._pass_on)
        scheduler.add_plugin(self)

    def remove_client(self, scheduler: Scheduler, client: str) -> None:
        self._allowances.pop(client, None)

    def _pass_on(self, worker: str, wrote: TaskWrote) -> None:
        client, cell = wrote.client, wrote.cell
        if client in self._scheduler.clients:
            allowance = self._allowances.setdefault(client, {}).setdefault(cell, Allowance())
            note = f"Output is cut here, because there is too much. The rest goes to {wrote.log}."
            pieces = list(allowance.admit(wrote.pieces, wrote.flooded, note))
            self._send(client, cell, wrote.task, pieces)

    def tell(self, origin: Origin, text: str) -> None:
        """Show a line of our own under that cell."""
        self._send(origin.client, origin.cell, "", [("note", text, None)])

    def _send(self, client: str, cell: int | None, task: str, pieces: list[Piece]) -> None:
        if cell is not None and pieces:
            tell_client(self._scheduler, client, Output(cell, task, pieces))
        elif cell is None:
            for kind, text, _ in pieces:
                shown = f"{text}\n" if kind == "note" else text
                print_on_client(self._scheduler, client, shown, stderr=kind != "stdout")
