"""Empty a job without losing work, so that it can be given back. Runs in the scheduler."""

from __future__ import annotations

import asyncio
import logging
import time
from typing import Any

from distributed.core import Status
from distributed.scheduler import TaskState, WorkerState

from ..compat.messaging import ask_worker
from ..compat.scheduler import is_sending, run_elsewhere, set_status
from ..compat.stored import fail_result
from ..protocol.cells import SaveKernels
from ..protocol.jobs import Pause
from ..protocol.server import KernelReport
from .base import JobScheduler
from .job import Job
from .state import DRAINS, GONE, Event, Hold, Situation, State, decide

logger = logging.getLogger("distributed.offload")

_ACTOR = "an actor cannot be saved. Delete its future when you are done"
_MOVE_SECONDS = 10  # with no result moved or on its way
_WHY_ENDING = {
    Event.FORCE: "its job was released",
    Event.EXPIRE: "its job had been kept for as long as stop_after allows",
}


class Drains:
    """Acts on what `state.decide` says of each job, and on what users and tasks ask."""

    def __init__(self, scheduler: JobScheduler) -> None:
        self._scheduler = scheduler
        self._drains: dict[Job, _Drain] = {}

    def look(self, job: Job, *, is_unwanted: bool) -> None:
        scheduler, pool = self._scheduler, job.launch.pool
        seen = Situation(
            is_unwanted=is_unwanted,
            has_cell=scheduler.kernels.has_cell(job),
            has_demand=scheduler.demand.by_pool[pool] > 0,
            has_peer=bool(scheduler.pools.running_in(pool)),
            kernels_work=job.kernels_work,
            hold=job.hold,
            longest_hold=scheduler.stop_after,
        )
        if event := decide(job.state, seen, time.time()):
            self.change(job, event)

    def change(self, job: Job, event: Event) -> None:
        scheduler, before = self._scheduler, job.state
        job.take(event)
        if job.state is before:
            return
        logger.info("Job %s is %s", job.id, job.state.name.lower().replace("_", " "))
        scheduler.news.set()
        if job.state in DRAINS and before not in DRAINS:
            self._set_workers(job, Status.closing_gracefully)
            drain = self._drains[job] = _Drain(scheduler, job)
            drain.task.add_done_callback(lambda _: job.left and self._drains.pop(job, None))
        elif before in DRAINS and job.state not in DRAINS | GONE:
            self._drains.pop(job).cancel()
            job.hold, job.is_saving = None, False
            self._set_workers(job, Status.running)
        if job.state is State.ENDING:
            self._drains[job].why_ending = _WHY_ENDING[event]
        if event is Event.EXPIRE:
            self._fail_held_results(job)

    def release(self, job_id: str | None) -> list[str]:
        """Give back that job once it has saved, or else every idle one that loses nothing.

        Returns the jobs that are going. One that does not answer, or is released twice, is not.
        """
        scheduler, jobs = self._scheduler, self._scheduler.jobs.values()
        if job_id is None:
            scheduler.demand.forget_past()
            going = [j for j in jobs if not scheduler.work_on(j)]
        else:
            going = [
                j for j in jobs if j.id == job_id and not (j.silent or j.state is State.ENDING)
            ]
        for job in going:
            self.change(job, Event.RELEASE if job_id is None else Event.FORCE)
        return [job.id for job in going if not job.left]

    def _set_workers(self, job: Job, status: Status) -> None:
        for worker in self._scheduler.workers_of(job):
            set_status(self._scheduler, worker, status)

    def _fail_held_results(self, job: Job) -> None:
        """Computed again, they would only hold the next job."""
        why = f"{_WHY_ENDING[Event.EXPIRE]}: {job.hold and job.hold.why}"
        for task in _unsafe(self._scheduler, self._scheduler.workers_of(job)):
            if task.state == "memory":
                lost = RuntimeError(f"The result {task.key!r} was lost, since {why}.")
                fail_result(self._scheduler, task, lost)


class _Drain:
    """Makes one job's values safe, and ends it once it is empty.

    Dask's `retire_workers` alone does not wait for running tasks, which would then run twice.
    """

    def __init__(self, scheduler: JobScheduler, job: Job) -> None:
        self._scheduler, self._job = scheduler, job
        self._moving: asyncio.Future[Any] | None = None
        self.why_ending: str | None = None
        self.task = asyncio.create_task(self._run())

    def cancel(self) -> None:
        self.task.cancel()
        if self._moving:
            self._moving.cancel()

    async def _run(self) -> None:
        scheduler, job = self._scheduler, self._job
        while not job.left:
            workers = scheduler.workers_of(job)
            if self.why_ending:
                job.is_saving, job.hold = True, None
                await scheduler.kernels.end([job], self.why_ending)
                await self._make_results_safe(workers)
                is_empty = True
            else:
                is_empty = await self._try_to_empty(workers)
            if is_empty and workers == scheduler.workers_of(job):
                job.take(Event.EMPTIED)
                scheduler.news.set()  # before a listing shows an end that nobody asked for
            else:
                await asyncio.sleep(1 if job.is_held else 0.25)

    async def _try_to_empty(self, workers: list[WorkerState]) -> bool:
        scheduler, job = self._scheduler, self._job

        async def tell_kernels(*, leave: bool) -> list[KernelReport]:
            return await scheduler.kernels.save([job], SaveKernels(leave))

        pauses = (_pause(scheduler, worker) for worker in workers)
        quiet = all(await asyncio.gather(*pauses)) and not (scheduler.scatters or job.is_leased)
        # Values are saved even while a task still runs, in case the walltime ends first. A cell
        # need not wait for that task: once its kernel has left, it can go to any job.
        kernels = await tell_kernels(leave=scheduler.kernels.has_cell(job))
        job.is_saving = any(kernel.is_saving and not kernel.busy for kernel in kernels)
        why = await self._make_results_safe(workers)
        why = why or next((kernel.hold for kernel in kernels if kernel.hold), None)
        is_done, since = quiet and not job.is_saving, (job.hold and job.hold.since) or time.time()
        job.hold = Hold(why, since if is_done else None) if why else None
        if not is_done or job.hold or _unsafe(scheduler, workers):
            return False
        # Each kernel ends itself, since only it knows that no new request has just come.
        return not await tell_kernels(leave=True)

    async def _make_results_safe(self, workers: list[WorkerState]) -> str | None:
        """Move them to the jobs that stay, or else to the store. Returns why some cannot be."""
        scheduler, job = self._scheduler, self._job
        has_actors = any(worker.actors for worker in workers)
        if _unsafe(scheduler, workers) and scheduler.pools.successors(workers) and not has_actors:
            await self._move_results(workers)
        if not _unsafe(scheduler, workers):
            return None
        was_saving, job.is_saving = job.is_saving, job.is_saving or not job.is_held
        trouble = await scheduler.keeper.save(workers)
        job.is_saving = was_saving
        return _ACTOR if has_actors else trouble

    async def _move_results(self, workers: list[WorkerState]) -> None:
        """For as long as that gets on. Dask tries for ever with one that cannot be pickled."""
        scheduler = self._scheduler
        if self._moving is None or self._moving.done():
            addresses = [worker.address for worker in workers]
            retiring = scheduler.retire_workers(addresses, close_workers=False, remove=False)
            self._moving = asyncio.ensure_future(retiring)
        while not (self._moving.done() or self._job.is_held):
            before = len(_unsafe(scheduler, workers))
            await asyncio.wait([self._moving], timeout=_MOVE_SECONDS)
            if len(_unsafe(scheduler, workers)) >= before and not any(map(is_sending, workers)):
                return


def _unsafe(scheduler: JobScheduler, workers: list[WorkerState]) -> list[TaskState]:
    return [task for w in workers for task in w.has_what if not scheduler.keeper.is_safe(task)]


async def _pause(scheduler: JobScheduler, worker: WorkerState) -> bool:
    """Hand the worker's queue to others. True once it has no task at all."""
    if worker.status != Status.closing_gracefully:
        set_status(scheduler, worker, Status.closing_gracefully)
    try:
        answer = await ask_worker(scheduler, worker.address, Pause())
    except OSError:
        return not worker.processing  # a firewall may let it dial out only
    for key in answer.unstarted:
        run_elsewhere(scheduler, key, worker)
    return not answer.running and not worker.processing
