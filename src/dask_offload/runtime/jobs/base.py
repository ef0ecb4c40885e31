"""What the parts of the scheduler share. Runs in the scheduler.

The parts import this, and `core` imports them, so that no import goes in a circle.
"""

from __future__ import annotations

import asyncio
from collections.abc import Awaitable, Callable, Collection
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
from .lease import Lease
from .pools import Pools
from .retry_limits import RetryLimits
from .state import Event


class KernelTable(Protocol):
    """What the other parts need of `kernel_table.Kernels`."""

    def count_on(self, job: Job, share: int) -> int: ...

    def has_cell(self, job: Job) -> bool: ...

    def works_in(self, job: Job) -> bool: ...

    async def save(self, jobs: Collection[Job], order: SaveKernels) -> list[KernelReport]: ...


class LeaseTable(Protocol):
    """What the other parts need of `leases.Leases`."""

    def ask(self, lease: Lease, on_answer: Callable[[str | None], object]) -> None: ...

    def end(self, lease: Lease) -> None: ...

    def lend_core(self, lease: Lease) -> None: ...

    def look(self) -> None: ...


class ResultKeeper(Protocol):
    """What a drain needs of `keeper.Keeper`."""

    def is_safe(self, task: TaskState) -> bool: ...

    async def save(
        self, workers: list[WorkerState], *, all_of_them: bool = False
    ) -> str | None: ...


class JobChanger(Protocol):
    """What the other parts need of `drain.Drains`."""

    def look(self, job: Job, *, is_unwanted: bool) -> None: ...

    def change(self, job: Job, event: Event) -> None: ...


class JobScheduler(HookedScheduler):
    """A scheduler that knows its jobs, its demand, and how to reach the server and the clients."""

    drains: JobChanger
    leases: LeaseTable
    kernels: KernelTable
    keeper: ResultKeeper

    def __init__(self, launch: Launch, plugins: list[SchedulerPlugin], **options: Any) -> None:
        self.launch = launch
        self.jobs: dict[str, Job] = {}
        self.pools = Pools(launch)
        self.demand = Demand(self.pools)
        self.retry_limits = {n: RetryLimits(each.walltime) for n, each in launch.all_pools.items()}
        self.news = asyncio.Event()  # set for what the server should not wait a tick to hear
        self.calls: dict[type[Message], Callable[[Any], Awaitable[object]]] = {}  # the server's
        self.from_launchers: dict[type[Message], Callable[[Job, Any], object]] = {}
        self.reporters: list[Callable[[Report], Report]] = []  # each fills in some fields
        self.orders: Orders | None = None  # the server's latest, or None without a server
        self.stop_after: float | None = launch.stop_after  # as the server last gave it
        self.stopping: asyncio.Task[None] | None = None  # ends the remote kernels
        self.before_removal: list[Callable[[WorkerState], None]] = []  # of any worker
        self.after_job: list[Callable[[Job], None]] = []  # once its launcher has gone
        super().__init__(plugins=[self.demand, *plugins], dashboard=False, **options)
        self.pools.running = self.running

    def launch_of(self, worker: WorkerState) -> Launch:
        return self.pools.shapes[self.pools.of_worker(worker)]

    def worker_of(self, job: Job, share: int) -> WorkerState | None:
        return worker_named(self, f"{job.id}-{share}")

    def workers_of(self, job: Job) -> list[WorkerState]:
        return [w for share in range(job.launch.workers) if (w := self.worker_of(job, share))]

    def work_on(self, job: Job) -> int:
        """How many tasks, cells and runs it has."""
        return len(job.leases) + sum(len(worker.processing) for worker in self.workers_of(job))
