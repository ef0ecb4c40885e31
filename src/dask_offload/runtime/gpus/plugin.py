"""Tell the scheduler how busy this job's GPUs are, when it asks. Runs on a worker."""

from __future__ import annotations

import asyncio
import os
from typing import Any

from distributed import Worker, WorkerPlugin

from . import readers
from .devices import Devices


def _read_job_gpus() -> list[dict[str, Any]]:
    gpus = readers.pick(readers.read(nvml=True), Devices.inherited(os.environ).names or [])
    return [{**vars(gpu), "id": position} for position, gpu in enumerate(gpus) if gpu]


class GpuReader(WorkerPlugin):
    name = "offload-gpus"

    def setup(self, worker: Worker) -> None:
        worker.handlers["offload_read_gpus"] = self.read

    async def read(self) -> list[dict[str, Any]]:
        return await asyncio.to_thread(_read_job_gpus)
