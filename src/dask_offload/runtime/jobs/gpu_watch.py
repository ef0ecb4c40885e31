"""How busy each job's GPUs are, for the reports. Runs in the launcher, and in the scheduler."""

from __future__ import annotations

import asyncio
import time
from collections.abc import Sequence
from dataclasses import replace

from ..gpus import readers
from ..protocol.jobs import GpusRead
from ..protocol.server import GpuReport
from .job import Job
from .link import Link
from .threads import on_a_thread

_INTERVAL = 5


async def tell_readings(link: Link, names: Sequence[str]) -> None:
    """In the launcher, of the GPUs with those names."""
    while True:
        gpus = readers.pick(await on_a_thread(lambda: readers.read(nvml=True)), names)
        readings = [
            GpuReport(place, g.name, g.utilization, g.memory_used_bytes, g.memory_total_bytes)
            for place, g in enumerate(gpus)
            if g
        ]
        link.tell(GpusRead(readings))
        await asyncio.sleep(_INTERVAL)


def note_readings(job: Job, news: GpusRead) -> None:
    """In the scheduler, which adds since when each GPU is idle."""
    since = {gpu.id: gpu.idle_since for gpu in job.gpus}
    job.gpus = [
        replace(gpu, idle_since=since.get(gpu.id) or time.time()) if gpu.utilization == 0 else gpu
        for gpu in news.gpus
    ]
