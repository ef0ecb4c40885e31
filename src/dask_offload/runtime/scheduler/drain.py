"""Empty a job without losing work, so that it can be given back. Runs in the scheduler."""

from __future__ import annotations

import asyncio
import logging

from distributed.core import Status
from distributed.scheduler import WorkerState

from ..compat.messaging import ask_worker
from ..compat.scheduler import run_elsewhere, set_status
from ..protocol.cells import SaveKernels
from ..protocol.jobs import Pause
from .base import JobScheduler
from .jobs import Job

logger = logging.getLogger("distributed.offload")

_SAVE_SECONDS = 1800
_ACTOR = "an actor cannot be saved. Delete its future when you are done"


def start_drain(scheduler: JobScheduler, job: Job) -> None:
    """Give the job no more tasks, make its values safe, and end it once it is empty."""
    if job.drain is None and not job.left:
        logger.info("Draining job %s", job.id)
        for worker in scheduler.workers_of(job):
            set_status(scheduler, worker, Status.closing_gracefully)
        job.drain = asyncio.create_task(_drain(scheduler, job))


def cancel_drain(scheduler: JobScheduler, job: Job) -> None:
    """Put a draining job back to work, unless it is spent or has ended."""
    if job.drain is not None and not (job.spent or job.left):
        logger.info("Job %s is wanted again", job.id)
        job.drain.cancel()
        job.drain, job.stuck, job.hold, job.is_saving, job.is_released = (
            None,
            False,
            None,
            False,
            False,
        )
        for worker in scheduler.workers_of(job):
            set_status(scheduler, worker, Status.running)


def follow_order(scheduler: JobScheduler, job: Job, *, is_unwanted: bool) -> None:
    """Drain a job that the server does not want, but not while a cell has nowhere else to go."""
    has_cell = scheduler.kernels.has_cell(job)
    pool = job.launch.pool
    if has_cell and (job.stuck or not scheduler.pools.running_in(pool)):
        cancel_drain(scheduler, job)
    elif job.is_released:
        if scheduler.demand.by_pool[pool] and not scheduler.pools.running_in(pool):
            cancel_drain(scheduler, job)
    elif not is_unwanted:
        cancel_drain(scheduler, job)
    elif not (has_cell or job.restarts):
        start_drain(scheduler, job)


async def release(scheduler: JobScheduler, job_id: str | None) -> list[str]:
    """Give back that job once all that can be is saved, or else every idle one that loses nothing.

    Returns the jobs that are going. One that does not answer, or is released twice, is not.
    """
    going = []
    for job in scheduler.jobs.values():
        is_idle = not any(worker.processing for worker in scheduler.workers_of(job))
        is_stubborn = job.id == job_id and (job.silent or job.is_forced)
        if not (job.left or is_stubborn) and (job.id == job_id or (job_id is None and is_idle)):
            job.is_released = True
            if job_id is not None:
                job.is_forced = job.spent = True
            start_drain(scheduler, job)
            going.append(job.id)
    if job_id is None:
        scheduler.demand.forget_past()
    scheduler.news.set()
    return going


async def are_variables_saved(scheduler: JobScheduler, patience: float = _SAVE_SECONDS) -> bool:
    """Have every remote kernel save. Returns whether they have done what they can in that time."""
    try:
        await asyncio.wait_for(save_variables(scheduler), patience)
    except asyncio.TimeoutError:
        return False
    return True


async def save_variables(scheduler: JobScheduler, job: Job | None = None) -> str | None:
    """Of that job's remote kernels, or of all. Returns what cannot be saved, and why."""
    while True:
        kernels = [k for k in await scheduler.kernels.save(job, SaveKernels()) if not k.busy]
        if not any(kernel.is_saving for kernel in kernels):
            return next((kernel.hold for kernel in kernels if kernel.hold), None)
        await asyncio.sleep(0.05)


async def _drain(scheduler: JobScheduler, job: Job) -> None:
    """`retire_workers` alone does not wait for running tasks, which would then run twice."""
    while not job.left:
        workers = scheduler.workers_of(job)
        pauses = (_pause(scheduler, worker) for worker in workers)
        quiet = job.is_forced or (all(await asyncio.gather(*pauses)) and not scheduler.scatters)
        # Values are saved even while a task still runs, in case the walltime ends first.
        kernels = await scheduler.kernels.save(job, SaveKernels())
        job.is_saving = any(kernel.is_saving and not kernel.busy for kernel in kernels)
        hold = await _make_results_safe(scheduler, job, workers)
        job.hold = hold or next((k.hold for k in kernels if k.hold and not job.spent), None)
        is_safe = all(scheduler.keeper.is_safe(task) for w in workers for task in w.has_what)
        job.stuck = quiet and job.hold is not None and not (job.is_saving or job.is_forced)
        if job.is_forced:
            is_empty = not job.is_saving
        else:
            is_empty = quiet and is_safe and not (job.is_saving or job.hold)
            # Each kernel ends itself, since only it knows that no new request has just come.
            leave = SaveKernels(leave=True, force=job.spent)
            is_empty = is_empty and not await scheduler.kernels.save(job, leave)
        if is_empty and not job.restarts and workers == scheduler.workers_of(job):
            job.drained = True
            job.dismiss()
            scheduler.news.set()  # before Slurm's listing shows an end that nobody asked for
        else:
            await asyncio.sleep(1 if job.stuck else 0.25)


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

    def unsafe() -> int:
        return sum(not scheduler.keeper.is_safe(task) for w in workers for task in w.has_what)

    has_actors = any(worker.actors for worker in workers)
    if unsafe() and scheduler.pools.heirs(workers) and not has_actors:
        addresses = [worker.address for worker in workers]
        await scheduler.retire_workers(addresses, close_workers=False, remove=False)
    if not unsafe():
        return None
    was_saving, job.is_saving = job.is_saving, job.is_saving or not job.stuck
    trouble = await scheduler.keeper.save(workers)
    job.is_saving = was_saving
    return _ACTOR if has_actors else trouble
