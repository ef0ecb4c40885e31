"""Empty a job without losing work, so that it can be given back. Runs in the scheduler."""

from __future__ import annotations

import asyncio
import logging
import time

from distributed.core import Status
from distributed.scheduler import TaskState, WorkerState

from ..compat.messaging import ask_worker
from ..compat.scheduler import is_sending, run_elsewhere, set_status
from ..compat.stored import fail_result
from ..protocol.cells import SaveKernels
from ..protocol.jobs import Pause
from ..protocol.server import KernelReport
from .base import JobScheduler
from .jobs import Job
from .leaving import end_kernels

logger = logging.getLogger("distributed.offload")

_ACTOR = "an actor cannot be saved. Delete its future when you are done"
_MOVE_SECONDS = 10  # with no result moved or on its way
_RELEASED = "its job was released"
_HELD_TOO_LONG = "its job had been kept for as long as stop_after allows"


def start_drain(scheduler: JobScheduler, job: Job) -> None:
    """Give the job no more tasks, make its values safe, and end it once it is empty."""
    if job.drain is None and not job.left:
        logger.info("Draining job %s", job.id)
        for worker in scheduler.workers_of(job):
            set_status(scheduler, worker, Status.closing_gracefully)
        job.drain = asyncio.create_task(_drain(scheduler, job))


def _cancel_drain(scheduler: JobScheduler, job: Job) -> None:
    """Put a draining job back to work."""
    if job.drain is not None and not job.left:
        logger.info("Job %s is wanted again", job.id)
        for task in filter(None, (job.drain, job.moving)):
            task.cancel()
        job.drain = job.moving = job.held_since = job.hold = None
        job.is_saving = job.is_released = False
        for worker in scheduler.workers_of(job):
            set_status(scheduler, worker, Status.running)


def follow_order(scheduler: JobScheduler, job: Job, *, is_unwanted: bool) -> None:
    """Drain a job that is spent or unwanted, but not while a cell has nowhere else to go."""
    if job.why_forced:
        return
    has_cell = scheduler.kernels.has_cell(job)
    pool = job.launch.pool
    is_last = not (job.spent or scheduler.pools.running_in(pool))
    if has_cell and (job.hold or is_last):
        _cancel_drain(scheduler, job)
    elif job.is_released:
        if scheduler.demand.by_pool[pool] and is_last:
            _cancel_drain(scheduler, job)
    elif not (is_unwanted or job.spent):
        _cancel_drain(scheduler, job)
    elif not (has_cell or job.restarts):
        start_drain(scheduler, job)


async def release(scheduler: JobScheduler, job_id: str | None) -> list[str]:
    """Give back that job once all that can be is saved, or else every idle one that loses nothing.

    Returns the jobs that are going. One that does not answer, or is released twice, is not.
    """
    going = []
    for job in scheduler.jobs.values():
        is_idle = not any(worker.processing for worker in scheduler.workers_of(job))
        is_stubborn = job.id == job_id and (job.silent or job.why_forced)
        if not (job.left or is_stubborn) and (job.id == job_id or (job_id is None and is_idle)):
            job.is_released = True
            if job_id is not None:
                job.why_forced, job.spent = _RELEASED, True
            start_drain(scheduler, job)
            going.append(job.id)
    if job_id is None:
        scheduler.demand.forget_past()
    scheduler.news.set()
    return going


async def _drain(scheduler: JobScheduler, job: Job) -> None:
    """`retire_workers` alone does not wait for running tasks, which would then run twice."""
    while not job.left:
        workers = scheduler.workers_of(job)
        addresses = [worker.address for worker in workers]
        if why := job.why_forced:
            job.is_saving, job.held_since = True, None
            await end_kernels(scheduler, addresses, why)
            await _make_results_safe(scheduler, job, workers)
            is_empty = True
        else:
            is_empty = await _try_to_empty(scheduler, job, workers)
        if is_empty and not job.restarts and workers == scheduler.workers_of(job):
            job.drained = True
            job.dismiss()
            scheduler.news.set()  # before Slurm's listing shows an end that nobody asked for
        else:
            _end_long_hold(scheduler, job)
            await asyncio.sleep(1 if job.stuck else 0.25)


async def _try_to_empty(scheduler: JobScheduler, job: Job, workers: list[WorkerState]) -> bool:
    async def tell_kernels(*, leave: bool) -> list[KernelReport]:
        left = await scheduler.kernels.save([w.address for w in workers], SaveKernels(leave))
        return [kernel for kernels in left.values() for kernel in kernels]

    pauses = (_pause(scheduler, worker) for worker in workers)
    quiet = all(await asyncio.gather(*pauses)) and not scheduler.scatters
    # Values are saved even while a task still runs, in case the walltime ends first. A cell need
    # not wait for that task: once its kernel has left, it can go to any job.
    kernels = await tell_kernels(leave=scheduler.kernels.has_cell(job))
    job.is_saving = any(kernel.is_saving and not kernel.busy for kernel in kernels)
    hold = await _make_results_safe(scheduler, job, workers)
    job.hold = hold or next((kernel.hold for kernel in kernels if kernel.hold), None)
    is_held = quiet and job.hold is not None and not job.is_saving
    job.held_since = (job.held_since or time.time()) if is_held else None
    if not quiet or job.is_saving or job.hold or _unsafe(scheduler, workers):
        return False
    # Each kernel ends itself, since only it knows that no new request has just come.
    return not await tell_kernels(leave=True)


def _end_long_hold(scheduler: JobScheduler, job: Job) -> None:
    """Other work may keep the cluster going. A result fails, or its hold would begin anew."""
    limit = scheduler.stop_after
    if not (job.held_since and limit is not None and time.time() > job.held_since + limit):
        return
    if not scheduler.kernels.works_in(job):
        job.why_forced, job.spent = _HELD_TOO_LONG, True
        for task in _unsafe(scheduler, scheduler.workers_of(job)):
            if task.state == "memory":
                lost = f"The result {task.key!r} was lost, since {_HELD_TOO_LONG}: {job.hold}."
                fail_result(scheduler, task, RuntimeError(lost))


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


async def _make_results_safe(
    scheduler: JobScheduler, job: Job, workers: list[WorkerState]
) -> str | None:
    """Move them to the jobs that stay, or else to the store. Returns why some cannot be."""
    has_actors = any(worker.actors for worker in workers)
    if _unsafe(scheduler, workers) and scheduler.pools.heirs(workers) and not has_actors:
        await _move_results(scheduler, job, workers)
    if not _unsafe(scheduler, workers):
        return None
    was_saving, job.is_saving = job.is_saving, job.is_saving or not job.stuck
    trouble = await scheduler.keeper.save(workers)
    job.is_saving = was_saving
    return _ACTOR if has_actors else trouble


async def _move_results(scheduler: JobScheduler, job: Job, workers: list[WorkerState]) -> None:
    """For as long as that gets on. Dask tries for ever with one that cannot be pickled."""
    if job.moving is None or job.moving.done():
        addresses = [worker.address for worker in workers]
        retiring = scheduler.retire_workers(addresses, close_workers=False, remove=False)
        job.moving = asyncio.ensure_future(retiring)
    while not (job.moving.done() or job.stuck):
        before = len(_unsafe(scheduler, workers))
        await asyncio.wait([job.moving], timeout=_MOVE_SECONDS)
        if len(_unsafe(scheduler, workers)) >= before and not any(map(is_sending, workers)):
            return
