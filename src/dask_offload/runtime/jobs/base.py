"""What the parts of the scheduler share. Runs in the scheduler.

The parts import this, and `core` imports them, so that no import goes in a circle.
"""

from __future__ import annotations

import asyncio
from collections.abc import Awaitable, Callable, Iterable
from typing import Any, Protocol

from distributed import SchedulerPlugin
from distributed.scheduler import TaskState, WorkerState

from ..compat.scheduler import HookedScheduler, worker_named
from ..launch import Launch
from ..protocol.cells import SaveKernels
from ..protocol.server import KernelReport, Orders, Report
from ..protocol.wire import Message
from .demand import Demand
from .job import Job
from .pools import Pools
from .state import Event


class KernelTable(Protocol):
    """What a drain needs of `kernels.Kernels`."""

    def has_cell(self, job: Job) -> bool: ...

    def works_in(self, job: Job) -> bool: ...

    async def save(
        self, workers: Iterable[str], order: SaveKernels
    ) -> dict[str, list[KernelReport]]: ...


class ResultKeeper(Protocol):
    """What a drain needs of `keeper.Keeper`."""

    def is_safe(self, task: TaskState) -> bool: ...

    async def save(self, workers: list[WorkerState]) -> str | None: ...


class JobChanger(Protocol):
    """What the other parts need of `drain.Drains`."""

    def look(self, job: Job, *, is_unwanted: bool) -> None: ...

    def change(self, job: Job, event: Event) -> None: ...


class JobScheduler(HookedScheduler):
    """A scheduler that knows its jobs, its demand, and how to reach the server and the clients."""

    drains: JobChanger
    kernels: KernelTable
    keeper: ResultKeeper

    def __init__(self, launch: Launch, plugins: list[SchedulerPlugin], **options: Any) -> None:
        self.launch = launch
        self.jobs: dict[str, Job] = {}
        self.pools = Pools(launch)
        self.demand = Demand(self.pools)
        self.news = asyncio.Event()  # set for what the server should not wait a tick to hear
        self.calls: dict[type[Message], Callable[[Any], Awaitable[object]]] = {}  # the server's
        self.reporters: list[Callable[[Report], Report]] = []  # each fills in some fields
        self.orders: Orders | None = None  # the server's latest, or None without a server
        self.stop_after: float | None = launch.stop_after  # as the server last gave it
        self.stopping: asyncio.Task[None] | None = None  # ends the remote kernels
        self.before_removal: list[Callable[[WorkerState], None]] = []  # of any worker
        super().__init__(plugins=[self.demand, *plugins], dashboard=False, **options)
        self.pools.running = self.running

    def launch_of(self, worker: WorkerState) -> Launch:
        return self.pools.shapes[self.pools.of_worker(worker)]

    def workers_of(self, job: Job) -> list[WorkerState]:
        names = (f"{job.id}-{index}" for index in range(job.launch.workers))
        return [worker for name in names if (worker := worker_named(self, name))]
