"""How busy each job's GPUs are, for the reports. Runs in the scheduler."""

from __future__ import annotations

import asyncio
import time
from dataclasses import replace

from ..compat.messaging import ask_worker
from ..protocol.jobs import ReadGpus
from ..protocol.server import GpuReport
from .base import JobScheduler
from .job import Job

_INTERVAL = 5
_PATIENCE = 60


class GpuWatch:
    """Asks one worker of each job every few seconds, and notes since when each GPU is idle."""

    def __init__(self, scheduler: JobScheduler) -> None:
        self._scheduler = scheduler
        self._gpus: dict[str, list[GpuReport]] = {}  # by job
        scheduler.reporters.append(lambda report: replace(report, gpus=self._gpus))

    async def run(self) -> None:
        watchers: dict[str, asyncio.Task[None]] = {}
        while True:
            watchers = {
                job.id: watchers.get(job.id) or asyncio.create_task(self._watch(job))
                for job in self._scheduler.jobs.values()
                if job.launch.gpus and not job.left
            }
            await asyncio.sleep(0.5)

    async def _watch(self, job: Job) -> None:
        idle_since: dict[int, float | None] = {}
        while not job.left:
            workers = self._scheduler.workers_of(job)
            if not workers:
                await asyncio.sleep(0.25)
                continue
            try:
                reading = ask_worker(self._scheduler, workers[0].address, ReadGpus())
                gpus = await asyncio.wait_for(reading, _PATIENCE)
            except (OSError, asyncio.TimeoutError):
                gpus = []
            for gpu in gpus:
                since = idle_since.get(gpu.id) or time.time()
                idle_since[gpu.id] = since if gpu.utilization == 0 else None
            self._gpus[job.id] = [replace(gpu, idle_since=idle_since[gpu.id]) for gpu in gpus]
            await asyncio.sleep(_INTERVAL)
        self._gpus.pop(job.id, None)
