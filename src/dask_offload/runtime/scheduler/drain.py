"""Empty a job without losing work, so that it can be given back. Runs in the scheduler."""

from __future__ import annotations

import asyncio
import logging

from distributed.core import Status
from distributed.scheduler import WorkerState

from ..compat.messaging import ask_worker
from ..compat.scheduler import run_elsewhere, set_status
from ..protocol.jobs import Pause
from .base import JobScheduler
from .jobs import Job

logger = logging.getLogger("distributed.offload")


def start_drain(scheduler: JobScheduler, job: Job) -> None:
    """Give the job no more tasks, move its results to others, and end it once it is empty."""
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
        job.drain, job.stuck = None, False
        for worker in scheduler.workers_of(job):
            set_status(scheduler, worker, Status.running)


async def _drain(scheduler: JobScheduler, job: Job) -> None:
    """`retire_workers` alone does not wait for running tasks, which would then run twice."""
    while not job.left:
        workers = scheduler.workers_of(job)
        quiet = all(await asyncio.gather(*(_pause(scheduler, worker) for worker in workers)))
        # Results move even while a task still runs, in case the walltime ends first.
        moved = await _move_results(scheduler, workers)
        job.stuck = quiet and not moved
        if quiet and moved and workers == scheduler.workers_of(job):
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


async def _move_results(scheduler: JobScheduler, workers: list[WorkerState]) -> bool:
    def all_safe() -> bool:
        return all(
            (task.who_has or set()) & scheduler.running
            for worker in workers
            for task in worker.has_what
        )

    if not all_safe() and scheduler.running and not any(worker.actors for worker in workers):
        addresses = [worker.address for worker in workers]
        await scheduler.retire_workers(addresses, close_workers=False, remove=False)
    return all_safe()
