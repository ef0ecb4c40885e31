"""Know where each notebook's remote kernel is, and lease it to its cells. Runs in the scheduler."""

from __future__ import annotations

import asyncio
import contextlib
import functools
import time
from collections.abc import Collection, Coroutine, Sequence
from dataclasses import dataclass, replace
from typing import Any

from distributed import Scheduler, SchedulerPlugin

from ..compat.messaging import on_request, on_stream, tell_client
from ..jobs.base import JobScheduler
from ..jobs.job import Job, Node
from ..jobs.lease import Lease
from ..jobs.ranks import why_too_many_gpus, why_too_many_ranks
from ..jobs.shares import device_ids, lease_for_ranks, needs_of_a_cell
from ..jobs.state import Event
from ..protocol.cells import (
    GIVEN_BACK,
    NOTEBOOK_GONE,
    CellRefused,
    EndCell,
    HasKernel,
    KernelEnded,
    KernelReady,
    KernelsChanged,
    OpenKernel,
    QueueCell,
    RankAddress,
    RankEnded,
    SaveKernels,
    ended_since,
)
from ..protocol.server import KernelReport, SignalKernel
from .rank_table import keep_ranks

_ANSWER_SECONDS = 10
_ORPHAN_SECONDS = 5
_SAVE_SECONDS = 1800
_UNREACHED_SECONDS = 90  # longer than a launcher waits for a cell to stop
_LINGER_SECONDS = 3
_PAUSE_SECONDS = 0.05
_LOOK_SECONDS = 0.25
_UNREACHED = "its job does not answer, so it is not known what a remote kernel there has saved"


@dataclass
class _Kernel:
    job: Job
    share: int
    client: str
    view: int | None
    wide: Lease | None  # a lease like those of its cells, where it sees several shares' GPUs
    ready: KernelReady | None = None  # once it listens


@dataclass
class _Cell:
    asked: QueueCell
    client: str
    lease: Lease
    is_first: bool = False  # on its kernel
    keeping: asyncio.Task[None] | None = None  # its ranks
    ranks: tuple[str, list[RankAddress]] | None = None


class Kernels(SchedulerPlugin):
    """By session. A session has one kernel at most, and one cell."""

    name = "offload-kernels"

    def __init__(self, scheduler: JobScheduler) -> None:
        self._scheduler = scheduler
        self._kernels: dict[str, _Kernel] = {}
        self._cells: dict[str, _Cell] = {}
        self._chores: set[asyncio.Task[None]] = set()
        on_stream(scheduler, QueueCell, self._queue)
        on_stream(scheduler, EndCell, lambda _, end: self._end_cell(end.session))
        on_request(scheduler, SignalKernel, self._signal)
        on_request(scheduler, HasKernel, lambda asked: asked.session in self._kernels)
        scheduler.calls[SignalKernel] = self._signal
        scheduler.from_launchers[KernelEnded] = lambda job, _, ended: self._end_kernel(job, ended)
        scheduler.from_launchers[RankEnded] = lambda job, _, ended: job.tell(ended)
        scheduler.from_launchers[KernelsChanged] = self._note_reports
        scheduler.add_plugin(self)

    def _queue(self, client: str, asked: QueueCell) -> None:
        self._end_cell(asked.session)
        launch, kernel = self._scheduler.pools.shapes[asked.pool], self._kernels.get(asked.session)
        why = why_too_many_ranks(launch, asked.ranks, local=launch.local) if asked.ranks else None
        if why := why or (why_too_many_gpus(launch, asked.view) if asked.view else None):
            self._tell(client, CellRefused(asked.key, why))
            return
        lease = Lease("cell", asked.pool, needs_of_a_cell(launch))
        if width := asked.ranks or (not kernel and asked.view):
            lease = lease_for_ranks("cell", launch, width)
        if kernel and kernel.wide and not asked.ranks:
            lease = kernel.wide.again()
        elif kernel:
            lease.job, lease.shares, lease.is_pinned = kernel.job.id, [kernel.share], True
            lease.devices = device_ids(kernel.job.launch, kernel.share)
        if kernel:
            kernel.client = client  # the notebook may have connected anew
        cell = self._cells[asked.session] = _Cell(asked, client, lease)
        self._scheduler.leases.ask(lease, functools.partial(self._answer, cell))

    def _answer(self, cell: _Cell, refusal: str | None) -> None:
        asked, lease = cell.asked, cell.lease
        if refusal:
            self._tell(cell.client, CellRefused(asked.key, refusal))
            return
        job = self._scheduler.jobs[str(lease.job)]
        if kernel := self._kernels.get(asked.session):
            cell.is_first = kernel.ready is None
        else:
            cell.is_first, wide = True, lease.again() if asked.view else None
            kernel = _Kernel(job, lease.shares[0], cell.client, asked.view, wide)
            self._kernels[asked.session] = kernel
            self._start(self._open(asked, kernel, lease.again()))
        if lease.width:
            cell.keeping = self._start(self._widen(cell, kernel))
        else:
            self._send_ready(cell, kernel)

    async def _widen(self, cell: _Cell, kernel: _Kernel) -> None:
        """Free the GPUs of other notebooks' idle kernels, and start any ranks."""

        def note_ranks(key: str, addresses: list[RankAddress]) -> None:
            cell.ranks = key, addresses
            self._send_ready(cell, kernel)

        job, asked = kernel.job, cell.asked
        theirs = [k.share for k in self._kernels.values() if k.job is job and k is not kernel]
        if job.launch.gpus and (shares := {*theirs} & {*cell.lease.shares}):
            await self.send_idle_away(job, sorted(shares), but=asked.session)
        if not asked.ranks:
            note_ranks("", [])
            return
        try:
            await keep_ranks(job, asked, cell.lease.ranks, note_ranks)
        except OSError as error:
            if not job.left:
                why = f"Job {job.id} cannot start the cell's ranks: {error}."
                self._tell(cell.client, CellRefused(asked.key, why))

    async def _open(self, asked: QueueCell, kernel: _Kernel, lease: Lease) -> None:
        job, launch = kernel.job, kernel.job.launch
        near = [s for s in lease.shares if launch.node_of(s) == launch.node_of(kernel.share)]
        devices = None if asked.view is None else list(lease.devices[: asked.view])
        whose = asked.notebook, asked.kernel_id, asked.hash_seed
        shares = [kernel.share] if devices is None else near
        order = OpenKernel(asked.session, kernel.share, *whose, shares, devices)
        try:
            ready = await job.link_of(kernel.share).ask(order)
        except OSError as error:
            if not job.left and self._kernels.get(asked.session) is kernel:
                del self._kernels[asked.session]
                if cell := self._cells.get(asked.session):  # which may be a later one by now
                    why = f"Job {job.id} cannot start a remote kernel: {error}."
                    self._tell(cell.client, CellRefused(cell.asked.key, why))
            return
        if self._kernels.get(asked.session) is not kernel:
            return
        kernel.ready = replace(
            ready,
            gpus=launch.gpus,
            withheld=launch.withheld,
            kept=launch.kept,
            places=launch.places,
            view=asked.view,
            seen=len(device_ids(launch, kernel.share) if devices is None else devices),
        )
        if (cell := self._cells.get(asked.session)) and cell.lease.granted:
            self._send_ready(cell, kernel)
        else:  # its cell has given up meanwhile, and a kernel that is never dialled keeps its job
            job.tell(SignalKernel(asked.session, GIVEN_BACK, if_unused=True))

    def _send_ready(self, cell: _Cell, kernel: _Kernel) -> None:
        if kernel.ready and (cell.ranks or not cell.lease.width):
            self._note_clients(kernel.job)
            meeting, ranks = cell.ranks or ("", [])
            ready = replace(kernel.ready, key=cell.asked.key, meeting=meeting, ranks=ranks)
            self._tell(cell.client, ready)

    def _tell(self, client: str, message: KernelReady | KernelEnded | CellRefused) -> None:
        tell_client(self._scheduler, client, message, at_once=True)

    def _start(self, chore: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        self._chores.add(task := asyncio.create_task(chore))
        task.add_done_callback(self._chores.discard)
        return task

    def _end_cell(self, session: str) -> None:
        if cell := self._cells.pop(session, None):
            if cell.keeping:
                cell.keeping.cancel()
            self._scheduler.leases.end(cell.lease)
            if cell.is_first and (kernel := self._kernels.get(session)):
                kernel.job.tell(SignalKernel(session, GIVEN_BACK, if_unused=True))

    def remove_client(self, scheduler: Scheduler, client: str) -> None:
        """A kernel ends its cell by itself, unless that is stuck in C code. The lease lasts."""

        async def end_cell(cell: _Cell) -> None:
            session = cell.asked.session
            await asyncio.sleep(_ORPHAN_SECONDS if cell.lease.granted else 0)
            if self._cells.get(session) is cell:
                await self._signal(SignalKernel(session, GIVEN_BACK, if_unused=True))
            if self._cells.get(session) is cell and not cell.asked.is_background:
                await self._signal(SignalKernel(session, why=NOTEBOOK_GONE, cell=cell.asked.key))
            while self._cells.get(session) is cell:
                kernel = self._kernels.get(session)
                reports = kernel.job.kernels if kernel and cell.lease.granted else ()
                if not any(each.id == session and each.busy for each in reports):
                    self._end_cell(session)
                await asyncio.sleep(_LOOK_SECONDS)

        for cell in self._cells.values():
            if cell.client == client:
                self._start(end_cell(cell))

    def lose(self, job: Job) -> None:
        """Its launcher has gone."""
        for session, kernel in list(self._kernels.items()):
            if kernel.job is job:
                instance = kernel.ready.instance if kernel.ready else ""
                ended = KernelEnded(session, instance, f"ended with job {job.id}", True)
                self._end_kernel(job, ended)

    def _end_kernel(self, job: Job, ended: KernelEnded) -> None:
        kernel, cell = self._kernels.get(ended.session), self._cells.get(ended.session)
        if kernel is None or kernel.job is not job:  # a job's last words can follow its end
            return
        del self._kernels[ended.session]
        if cell and cell.keeping:
            cell.keeping.cancel()
        if cell and ended.cause == ended_since(NOTEBOOK_GONE):
            self._end_cell(ended.session)
            self._give_back(job)
        elif cell and cell.lease.granted and kernel.ready:
            ended = replace(ended, give_up=self._count_try(cell, job, ended))
        elif cell:  # its notebook has been told nothing, so it may go anywhere
            self._queue(cell.client, cell.asked)
        tell_client(self._scheduler, kernel.client, ended)

    def _give_back(self, job: Job) -> None:
        """It has served a notebook that is gone. Only a fixed number of jobs is kept up."""
        scheduler, pool = self._scheduler, job.launch.pool
        least = scheduler.orders.minimums.get(pool, 0) if scheduler.orders else 0
        is_used = scheduler.work_on(job) or any(k.job is job for k in self._kernels.values())
        if not is_used and sum(j.launch.pool == pool for j in scheduler.live_jobs()) > least:
            scheduler.demand.forget_past()
            scheduler.drains.change(job, Event.RELEASE)

    def _count_try(self, cell: _Cell, job: Job, ended: KernelEnded) -> str | None:
        """Why that cell must not go on to yet another job."""
        limits, key = self._scheduler.retry_limits[job.launch.pool], cell.asked.key
        seconds = time.time() - (cell.lease.granted or 0)
        if ended.is_requeued:
            if why := limits.requeued(key, "The cell", seconds):
                return why
            self._scheduler.drains.change(job, Event.RETIRE)
        return limits.job_ended(key, "The cell", job, seconds) if job.left else None

    def _note_reports(self, job: Job, node: Node, news: KernelsChanged) -> None:
        if not job.left:
            node.kernels, node.sources = news.kernels, news.sources
            self._note_clients(job)

    def _note_clients(self, job: Job) -> None:
        for report in job.kernels:
            if report.clients and (cell := self._cells.get(report.id)) and cell.lease.granted:
                self._scheduler.leases.lend(cell.lease, report.clients)

    async def _signal(self, order: SignalKernel) -> None:
        if kernel := self._kernels.get(order.session):
            kernel.job.tell(order)

    def count_on(self, job: Job, share: int) -> int:
        return sum(each.job is job and each.share == share for each in self._kernels.values())

    def has_cell(self, job: Job) -> bool:
        """Whether a cell that can only run on this job waits for it."""
        leases = (cell.lease for cell in self._cells.values())
        return any(each.job == job.id and each.is_pinned and not each.granted for each in leases)

    async def let_leases_end(self) -> None:
        """A lease outlasts its cell by a moment, in which the next cell may ask what is idle."""
        cells = [c for c in self._cells.values() if c.lease.granted and not c.asked.is_background]
        give_up = time.monotonic() + _LINGER_SECONDS
        while any(c.lease.job for c in cells) and time.monotonic() < give_up:  # noqa: ASYNC110
            await asyncio.sleep(_PAUSE_SECONDS)

    async def end(self, jobs: Collection[Job], why: str) -> None:
        """Whatever holds them. A running cell is interrupted, and what can be saved is."""
        began = active = time.monotonic()
        while left := await self.save(jobs, SaveKernels(leave=True, why=why)):
            now = time.monotonic()
            if any(kernel.is_saving for kernel in left):
                active = now
            if now > min(began + _SAVE_SECONDS, active + _UNREACHED_SECONDS):
                return
            await asyncio.sleep(_PAUSE_SECONDS)

    async def send_idle_away(self, job: Job, shares: Sequence[int], but: str = "") -> None:
        """Those whose end loses nothing. It returns once they have gone."""
        order = SaveKernels(leave=True, shares=list(shares), but=but)
        while not all(each.busy or each.hold for each in await self.save([job], order)):  # noqa: ASYNC110
            await asyncio.sleep(_PAUSE_SECONDS)

    async def save(self, jobs: Collection[Job], order: SaveKernels) -> list[KernelReport]:
        """Tell the kernels of those jobs. Returns those that are left."""
        asked = {kernel.job for kernel in self._kernels.values()}.intersection(jobs)
        answers = await asyncio.gather(*(self._save(job, order) for job in asked))
        return [kernel for left in answers for kernel in left]

    async def _save(self, job: Job, order: SaveKernels) -> list[KernelReport]:
        with contextlib.suppress(OSError, asyncio.TimeoutError):
            answers = await asyncio.wait_for(job.ask(order), _ANSWER_SECONDS)
            return [kernel for left in answers for kernel in left]
        return [
            KernelReport(session, job.id, hold=_UNREACHED)
            for session, kernel in self._kernels.items()
            if kernel.job is job
        ]
