"""What the parts of the scheduler share. Runs in the scheduler.

The parts import this, and `core` makes them. They are named here only for their types.
"""

from __future__ import annotations

import asyncio
import time
from collections.abc import Awaitable, Callable, Iterator
from typing import TYPE_CHECKING, Any

from distributed.scheduler import WorkerState

from ..compat.scheduler import HookedScheduler, worker_named
from ..launch import Launch
from ..protocol.server import Orders, Report
from ..protocol.wire import Message
from .demand import Demand
from .job import Job, Node
from .pools import Pools
from .retry_limits import RetryLimits
from .state import State

if TYPE_CHECKING:
    from ..cells.kernel_table import Kernels
    from ..tasks.keeper import Keeper
    from .drain import Drains
    from .leases import Leases

_NOTICE_SECONDS = 900


class JobScheduler(HookedScheduler):
    """A scheduler that knows its jobs, its demand, and how to reach the server and the clients."""

    drains: Drains
    leases: Leases
    kernels: Kernels
    keeper: Keeper

    def __init__(self, launch: Launch, **options: Any) -> None:
        self.launch = launch
        self.jobs: dict[str, Job] = {}
        self.pools = Pools(launch)
        self.demand = Demand(self.pools)
        self.retry_limits = {n: RetryLimits(each.walltime) for n, each in launch.all_pools.items()}
        self.news = asyncio.Event()  # set for what the server should not wait a tick to hear
        self.calls: dict[type[Message], Callable[[Any], Awaitable[object]]] = {}  # the server's
        self.from_launchers: dict[type[Message], Callable[[Job, Node, Any], object]] = {}
        self.reporters: list[Callable[[Report], Report]] = []  # each fills in some fields
        self.orders: Orders | None = None  # the server's latest, or None without a server
        self.stop_after: float | None = launch.stop_after  # as the server last gave it
        self.stopping: asyncio.Task[None] | None = None  # ends the remote kernels
        self.notices: dict[str, tuple[str, float]] = {}  # by kind, each with when it expires
        super().__init__(plugins=[self.demand], dashboard=False, **options)
        self.pools.running = self.running

    def give_notice(self, kind: str, text: str) -> None:
        """Show a warning on the card for a while, in place of the last one of that kind."""
        self.notices[kind] = text, time.monotonic() + _NOTICE_SECONDS

    def live_jobs(self) -> list[Job]:
        return [job for job in self.jobs.values() if not job.left]

    def open_jobs(self, pool: str) -> Iterator[Job]:
        """Where a new lease of that pool could go."""
        for job in self.jobs.values():
            is_open = job.state is State.SERVING and job.is_whole and not job.silent
            if is_open and job.launch.pool == pool:
                yield job

    def open_shares(self, pool: str) -> Iterator[tuple[Job, int, WorkerState]]:
        for job in self.open_jobs(pool):
            for share in range(job.launch.workers):
                if worker := self.worker_of(job, share):
                    yield job, share, worker

    def worker_of(self, job: Job, share: int) -> WorkerState | None:
        return worker_named(self, f"{job.id}-{share}")

    def workers_of(self, job: Job) -> list[WorkerState]:
        return [w for share in range(job.launch.workers) if (w := self.worker_of(job, share))]

    def idle_workers_of(self, job: Job) -> int:
        free = (self.worker_of(job, s) for s in range(job.launch.workers) if not job.leases_on(s))
        return sum(worker is not None and not worker.processing for worker in free)

    def work_on(self, job: Job) -> int:
        """How many tasks, cells and runs it has."""
        return len(job.leases) + sum(len(worker.processing) for worker in self.workers_of(job))
