"""What a launcher does for the scheduler, until the first reason to end its job. Runs there."""

from __future__ import annotations

import asyncio
import contextlib
import functools
import os
import socket
import threading
import time
from collections.abc import Coroutine, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from multiprocessing.process import BaseProcess
from pathlib import Path
from typing import Any

import psutil
from distributed.comm.addressing import get_address_host
from distributed.comm.core import connect

from ..cells.kernel_host import KernelHost
from ..cells.kernel_process import KernelProcess
from ..cells.rank_host import RankHost
from ..gpus import readers
from ..gpus.devices import Devices
from ..jobs.link import Link
from ..jobs.log import JobLog
from ..jobs.scratch import Scratch
from ..jobs.shares import Share
from ..jobs.torchrun import Meetings
from ..launch import PROLOGUE_VARIABLE, WALLTIME_EXIT_CODE, Launch
from ..protocol.jobs import Alive, Join, TimeLeft
from ..protocol.server import GpuReport
from ..runs.run_host import RunHost
from ..runs.supervisor import ENDING_SIGNALS

_CONNECT_SECONDS = 180
_ALIVE_SECONDS = 2
_GPU_SECONDS = 5


@contextlib.contextmanager
def _meanwhile(*chores: Coroutine[Any, Any, None]) -> Iterator[None]:
    with contextlib.ExitStack() as afterwards:
        for chore in chores:
            afterwards.callback(asyncio.create_task(chore).cancel)
        yield


@dataclass
class ThisJob:
    """A job as one of its launchers knows it. It has a nanny for each share of its own node."""

    id: str
    node: int
    launch: Launch
    folder: Path  # of the cluster's start
    scheduler: str
    host: str | None  # to listen on, unless that is the one which reaches the scheduler
    deadline: float | None
    shares: Sequence[Share]
    nannies: Mapping[int, BaseProcess]
    _gpus: list[GpuReport] = field(default_factory=list)

    async def until_end(self, log: JobLog, scratch: Scratch) -> tuple[int, str]:
        """Returns the job's exit code, and a sentence for its log."""
        loop = asyncio.get_running_loop()
        outcome: asyncio.Future[tuple[int, str]] = loop.create_future()

        def end(code: int, why: str) -> None:
            if not outcome.done():
                outcome.set_result((code, why))

        async def serve() -> None:
            try:
                await self._serve(log, scratch)
            except OSError as error:
                end(1, f"Cannot connect to the scheduler at {self.scheduler}: {error}")
            finally:
                end(0, "The scheduler no longer needs this job.")

        async def mind_nannies() -> None:
            nannies = self.nannies.values()
            while any(nanny.is_alive() for nanny in nannies):  # noqa: ASYNC110
                await asyncio.sleep(0.2)
            await asyncio.sleep(0.5)  # a closing scheduler sends its workers away first
            end(int(any(nanny.exitcode for nanny in nannies)), "No worker is left.")

        def keep_scratch() -> None:
            if scratch.keep_until_taken(outcome.done):
                why = f"Another user has taken the place of {scratch.folder}."
                loop.call_soon_threadsafe(end, 1, why)

        for number in ENDING_SIGNALS:
            loop.add_signal_handler(number, end, 128 + number, "The job was told to end.")
        if self.launch.local and self.deadline:
            over = WALLTIME_EXIT_CODE, "The walltime is over."
            loop.call_later(self.deadline - time.time(), end, *over)
        threading.Thread(target=keep_scratch, daemon=True).start()
        if self.launch.nodes > 1 and self.node == 0:  # where the batch system writes the log
            threading.Thread(target=log.keep_short, daemon=True).start()
        if self.launch.gpus:
            threading.Thread(target=self._read_gpus, daemon=True).start()
        with _meanwhile(serve(), mind_nannies()):
            return await outcome

    async def _serve(self, log: JobLog, scratch: Scratch) -> None:
        """Until the scheduler closes the connection. Raises OSError where there never is one."""
        launch = self.launch
        arguments = launch.security(self.folder).get_connection_args("worker")
        comm = await connect(self.scheduler, timeout=_CONNECT_SECONDS, **arguments)
        link = Link(comm)
        node = os.environ.get(launch.node_variable or "") or socket.gethostname()
        left = self.deadline and self.deadline - time.time()
        link.tell(Join(self.id, node, left, os.getenv(PROLOGUE_VARIABLE), launch.pool, self.node))

        def move_deadline(news: TimeLeft) -> None:
            scratch.set_deadline(None if news.seconds is None else time.time() + news.seconds)

        async def speak() -> None:
            while True:
                await asyncio.sleep(_ALIVE_SECONDS)
                link.tell(Alive(log.trouble, self._gpus))

        host = self.host or get_address_host(comm.local_address)
        certificate, key = launch.tls_files(self.folder)
        start = functools.partial(
            KernelProcess, host=host, scheduler=self.scheduler, certificate=certificate, key=key
        )
        meetings = Meetings(host, self.shares)
        kernels = KernelHost(self.id, link, self.shares, start, self._worker_memory)
        runs = RunHost(self.shares, meetings)
        ranks = RankHost(link, meetings, start)
        with _meanwhile(speak(), kernels.watch()):
            handlers = {**meetings.handlers, **kernels.handlers, **ranks.handlers, **runs.handlers}
            await link.serve({TimeLeft: move_deadline, **handlers})

    def _read_gpus(self) -> None:
        names = Devices.inherited(self.shares[0].variables).names or []
        first = self.node * self.launch.gpus
        while True:
            self._gpus = [
                GpuReport(place, g.name, g.utilization, g.memory_used_bytes, g.memory_total_bytes)
                for place, g in enumerate(readers.pick(readers.read(nvml=True), names), first)
                if g
            ]
            time.sleep(_GPU_SECONDS)

    def _worker_memory(self, share: int) -> int:
        with contextlib.suppress(psutil.Error):
            children = psutil.Process(self.nannies[share].pid).children()
            return max((int(each.memory_info().rss) for each in children), default=0)
        return 0
