"""Have remote kernels save and leave, before their job or its GPU goes. Runs in the scheduler."""

from __future__ import annotations

import asyncio
import time
from collections.abc import Collection, Sequence

from ..protocol.cells import SaveKernels
from .base import JobScheduler
from .job import Job

STOPPED = "its cluster was stopped"

_SAVE_SECONDS = 1800
_UNREACHED_SECONDS = 90  # longer than a launcher waits for a cell to stop
_PAUSE_SECONDS = 0.05


async def end_kernels(scheduler: JobScheduler, jobs: Collection[Job], why: str) -> None:
    """Whatever holds them. A running cell is interrupted, and what can be saved is."""
    began = active = time.monotonic()
    while left := await scheduler.kernels.save(jobs, SaveKernels(leave=True, why=why)):
        now = time.monotonic()
        if any(kernel.is_saving for kernel in left):
            active = now
        if now > min(began + _SAVE_SECONDS, active + _UNREACHED_SECONDS):
            return
        await asyncio.sleep(_PAUSE_SECONDS)


def before_stop(scheduler: JobScheduler, why: str = STOPPED) -> asyncio.Future[None]:
    """End all of them, once, and let no more cells begin."""
    if scheduler.stopping is None:
        jobs = list(scheduler.jobs.values())
        scheduler.stopping = asyncio.create_task(end_kernels(scheduler, jobs, why))
    return asyncio.shield(scheduler.stopping)


async def is_ready_to_stop(scheduler: JobScheduler, patience: float) -> bool:
    """Whether `before_stop` is done within that time."""
    done, _ = await asyncio.wait([before_stop(scheduler)], timeout=patience)
    return bool(done)


async def send_idle_kernels_away(scheduler: JobScheduler, job: Job, shares: Sequence[int]) -> None:
    """Those whose end loses nothing. It returns once they have gone."""
    order = SaveKernels(leave=True, shares=list(shares))
    while not all(each.busy or each.hold for each in await scheduler.kernels.save([job], order)):  # noqa: ASYNC110
        await asyncio.sleep(_PAUSE_SECONDS)
