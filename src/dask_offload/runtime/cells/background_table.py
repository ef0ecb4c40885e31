"""Know notebooks' cells in the background, for the card and its Cancel. Runs in the scheduler.

A notebook tells of its own. Once it has gone, its remote kernel shows how the running one ends.
"""

from __future__ import annotations

import asyncio
import contextlib
import time
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from distributed import Scheduler, SchedulerPlugin

from ..compat.messaging import on_request, on_stream, tell_client
from ..jobs.base import JobScheduler
from ..jobs.job import Job, Node
from ..protocol.background import (
    CancelCells,
    CellReport,
    CellsChanged,
    JobsTime,
    Outcome,
    outcome_of,
)
from ..protocol.cells import NOTEBOOK_GONE, KernelEnded, ended_since
from ..protocol.server import Report, SignalKernel
from ..store import kept
from ..store.owners import VARIABLES

_LOOK_SECONDS = 0.25
_REMEMBER_SECONDS = 24 * 3600  # for a browser that was closed overnight
_MOST_ENDED = 20
_NOT_RUN = "It has not run, since its notebook's kernel ended."


@dataclass(eq=False)
class _Cell:
    report: CellReport
    client: str | None  # its notebook's, until that has gone
    cause: str | None = None  # of its remote kernel's end


class BackgroundCells(SchedulerPlugin):
    """Those that have not ended, and the latest that have."""

    name = "offload-background"

    def __init__(self, scheduler: JobScheduler) -> None:
        self._scheduler = scheduler
        self._cells: dict[str, _Cell] = {}
        self._chores: set[asyncio.Task[None]] = set()
        on_stream(scheduler, CellsChanged, self._take)
        on_request(scheduler, JobsTime, self._seconds_left)
        scheduler.calls[CancelCells] = self._cancel
        self._pass_on_end = scheduler.from_launchers[KernelEnded]
        scheduler.from_launchers[KernelEnded] = self._note_cause
        scheduler.reporters.append(self._report)
        scheduler.add_plugin(self)

    def _unended(self) -> list[_Cell]:
        return [cell for cell in self._cells.values() if not cell.report.ended]

    def _take(self, client: str, news: CellsChanged) -> None:
        for told in news.cells:
            same = (c for c in self._cells.values() if told.began and c.report.began == told.began)
            cell = self._cells.get(told.id) or next(same, None)
            if cell is None or cell.report.id == told.id:
                self._cells[told.id] = _Cell(told, client)
            elif not cell.report.ended:  # a later kernel has attached to it
                own: Any = {
                    n: getattr(cell.report, n) for n in ("id", "kernel", "number", "cell_id")
                }
                self._cells[cell.report.id] = _Cell(replace(told, **own), client)
        self._scheduler.news.set()

    def _seconds_left(self, asked: JobsTime) -> float | None:
        job = self._scheduler.jobs.get(asked.job)
        return job.deadline - time.time() if job and job.deadline else None

    async def _cancel(self, call: CancelCells) -> None:
        cells = [cell for cell in self._unended() if cell.report.queue == call.queue]
        for client in {cell.client for cell in cells if cell.client}:
            tell_client(self._scheduler, client, call, at_once=True)
        for kernel in {cell.report.kernel for cell in cells if not cell.client}:
            await self._scheduler.calls[SignalKernel](SignalKernel(kernel))

    def _note_cause(self, job: Job, node: Node, ended: KernelEnded) -> None:
        for cell in self._unended():
            if cell.report.began and cell.report.kernel == ended.session:
                cell.cause = ended.cause
        self._pass_on_end(job, node, ended)

    def remove_client(self, scheduler: Scheduler, client: str) -> None:
        for cell in (each for each in self._unended() if each.client == client):
            cell.client, cell.report = None, replace(cell.report, is_alone=True)
            if cell.report.began:
                self._chores.add(task := asyncio.create_task(self._follow(cell)))
                task.add_done_callback(self._chores.discard)
            else:
                self._end(cell, "failed", _NOT_RUN)

    async def _follow(self, cell: _Cell) -> None:
        """Where a kernel attaches meanwhile, another `_Cell` has taken its place in the table."""
        kernel = cell.report.kernel

        def is_busy(job: Job) -> bool:
            return any(each.id == kernel and each.busy for each in job.kernels)

        job = next(filter(is_busy, self._scheduler.jobs.values()), None)
        while job and is_busy(job):  # noqa: ASYNC110
            await asyncio.sleep(_LOOK_SECONDS)
        await asyncio.sleep(_LOOK_SECONDS)  # for the cause, which its launcher tells next
        places = (job.launch if job else self._scheduler.launch).places
        folders = [Path(place.folder, f"{VARIABLES}-{kernel}") for place in places]
        left = await asyncio.to_thread(_what_it_left, folders)
        cause = cell.cause or (f"ended with job {job.id}" if job and job.left else None)
        if left:
            self._end(cell, *(outcome_of(*left.error) if left.error else ("completed", None)))
        elif cause in (None, ended_since(NOTEBOOK_GONE)):
            self._end(cell, "ended", None)
        else:
            self._end(cell, *outcome_of("OffloadError", f"The remote kernel {cause}."))

    def _end(self, cell: _Cell, outcome: Outcome, error: str | None) -> None:
        cell.report = replace(cell.report, ended=time.time(), outcome=outcome, error=error)
        self._scheduler.news.set()

    def _report(self, report: Report) -> Report:
        if not self._cells:
            return report
        ends = {c.report.id: c.report.ended for c in self._cells.values() if c.report.ended}
        for later, name in enumerate(sorted(ends, key=ends.__getitem__, reverse=True)):
            if later >= _MOST_ENDED or ends[name] < time.time() - _REMEMBER_SECONDS:
                del self._cells[name]
        return replace(report, background=[cell.report for cell in self._cells.values()])


def _what_it_left(folders: list[Path]) -> kept.Inventory | None:
    for folder in folders:
        with contextlib.suppress(OSError):
            if inventory := kept.read(folder / kept.REMOTES):
                return inventory
    return None
