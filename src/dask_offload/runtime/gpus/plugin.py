"""Tell the scheduler how busy this job's GPUs are, when it asks. Runs on a worker."""

from __future__ import annotations

import asyncio
import os

from distributed import Worker, WorkerPlugin

from ..compat.messaging import on_request
from ..protocol.jobs import ReadGpus
from ..protocol.server import GpuReport
from . import readers
from .devices import Devices


def _read_job_gpus() -> list[GpuReport]:
    gpus = readers.pick(readers.read(nvml=True), Devices.inherited(os.environ).names or [])
    return [
        GpuReport(
            position, gpu.name, gpu.utilization, gpu.memory_used_bytes, gpu.memory_total_bytes
        )
        for position, gpu in enumerate(gpus)
        if gpu
    ]


class GpuReader(WorkerPlugin):
    """Makes a worker answer `ReadGpus`."""

    name = "offload-gpus"

    def setup(self, worker: Worker) -> None:
        on_request(worker, ReadGpus, self.read)

    async def read(self, _: ReadGpus) -> list[GpuReport]:
        return await asyncio.to_thread(_read_job_gpus)
