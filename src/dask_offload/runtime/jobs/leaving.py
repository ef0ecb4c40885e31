"""Have remote kernels save and leave before their workers are ended. Runs in the scheduler."""

from __future__ import annotations

import asyncio
import time
from collections.abc import Collection

from ..protocol.cells import SaveKernels
from .base import JobScheduler

STOPPED = "its cluster was stopped"

_SAVE_SECONDS = 1800
_UNREACHED_SECONDS = 90  # longer than a worker waits for a cell to stop
_PAUSE_SECONDS = 0.05


async def end_kernels(scheduler: JobScheduler, workers: Collection[str], why: str) -> None:
    """Whatever holds them. A running cell is interrupted, and what can be saved is."""
    began = active = time.monotonic()
    while left := await scheduler.kernels.save(workers, SaveKernels(leave=True, why=why)):
        now = time.monotonic()
        if any(kernel.is_saving for kernels in left.values() for kernel in kernels):
            active = now
        if now > min(began + _SAVE_SECONDS, active + _UNREACHED_SECONDS):
            return
        await asyncio.sleep(_PAUSE_SECONDS)


def before_stop(scheduler: JobScheduler, why: str = STOPPED) -> asyncio.Future[None]:
    """End all of them, once, and let no more cells begin."""
    if scheduler.stopping is None:
        scheduler.stopping = asyncio.create_task(end_kernels(scheduler, [*scheduler.workers], why))
    return asyncio.shield(scheduler.stopping)


async def is_ready_to_stop(scheduler: JobScheduler, patience: float) -> bool:
    """Whether `before_stop` is done within that time."""
    done, _ = await asyncio.wait([before_stop(scheduler)], timeout=patience)
    return bool(done)


async def send_idle_kernels_away(
    scheduler: JobScheduler, workers: Collection[str]
) -> dict[str, str]:
    """Those whose end loses nothing. Returns why, for each worker that still has one."""
    while True:
        left = await scheduler.kernels.save(workers, SaveKernels(leave=True))
        causes = {
            worker: why
            for worker, kernels in left.items()
            for kernel in kernels
            if (why := "a notebook's cell is running there" if kernel.busy else kernel.hold)
        }
        if causes.keys() == left.keys():
            return causes
        await asyncio.sleep(_PAUSE_SECONDS)
