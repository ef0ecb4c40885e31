"""What a launcher does for the scheduler, for as long as its job lives. Runs there."""

from __future__ import annotations

import asyncio
import contextlib
import functools
import os
import socket
import time
from collections.abc import Sequence
from dataclasses import dataclass
from multiprocessing.process import BaseProcess
from pathlib import Path

import psutil
from distributed.comm.addressing import get_address_host
from distributed.comm.core import connect

from ..cells.kernel_host import KernelHost
from ..cells.kernel_process import KernelProcess
from ..gpus.devices import Devices
from ..jobs.gpu_watch import tell_readings
from ..jobs.link import Link
from ..jobs.log import JobLog
from ..jobs.scratch import Scratch
from ..jobs.shares import Share
from ..launch import PROLOGUE_VARIABLE, Launch
from ..protocol.jobs import Alive, Join, TimeLeft
from ..runs.run_host import RunHost

_CONNECT_SECONDS = 180
_ALIVE_SECONDS = 2


@dataclass(frozen=True)
class ThisJob:
    """A job as its launcher knows it. It has a nanny for each share."""

    id: str
    launch: Launch
    folder: Path  # of the cluster's start
    scheduler: str
    host: str | None  # to listen on, unless that is the one which reaches the scheduler
    deadline: float | None
    shares: Sequence[Share]
    nannies: Sequence[BaseProcess]

    async def serve(self, log: JobLog, scratch: Scratch) -> None:
        """Until the scheduler closes the connection. Raises OSError where there never is one."""
        launch = self.launch
        arguments = launch.security(self.folder).get_connection_args("worker")
        comm = await connect(self.scheduler, timeout=_CONNECT_SECONDS, **arguments)
        link = Link(comm)
        node = os.environ.get(launch.node_variable or "") or socket.gethostname()
        left = self.deadline and self.deadline - time.time()
        link.tell(Join(self.id, node, left, os.getenv(PROLOGUE_VARIABLE), launch.pool))

        def move_deadline(news: TimeLeft) -> None:
            scratch.set_deadline(None if news.seconds is None else time.time() + news.seconds)

        async def speak() -> None:
            while True:
                await asyncio.sleep(_ALIVE_SECONDS)
                link.tell(Alive(log.trouble))

        host = self.host or get_address_host(comm.local_address)
        certificate, key = launch.tls_files(self.folder)
        start = functools.partial(
            KernelProcess, host=host, scheduler=self.scheduler, certificate=certificate, key=key
        )
        kernels = KernelHost(self.id, link, self.shares, start, self._worker_memory)
        chores = [speak(), kernels.watch()]
        if launch.gpus:
            chores += [tell_readings(link, Devices.inherited(self.shares[0].variables).names or [])]
        tasks = [asyncio.create_task(chore) for chore in chores]
        try:
            runs = RunHost(self.shares)
            await link.serve({TimeLeft: move_deadline, **kernels.handlers, **runs.handlers})
        finally:
            for task in tasks:
                task.cancel()

    def _worker_memory(self, share: int) -> int:
        with contextlib.suppress(psutil.Error):
            children = psutil.Process(self.nannies[share].pid).children()
            return max((int(each.memory_info().rss) for each in children), default=0)
        return 0
