"""What the scheduler knows of a job. Runs in the scheduler."""

from __future__ import annotations

import asyncio
import time
from dataclasses import dataclass, field
from typing import TypeVar

from distributed.scheduler import WorkerState

from ..launch import Launch
from ..protocol.jobs import Source
from ..protocol.server import GpuReport, KernelReport
from ..protocol.wire import Message, Request
from .lease import Lease
from .link import Link
from .state import GONE, Event, Hold, State, after

T = TypeVar("T")


def job_id(worker: WorkerState) -> str:
    """The id of a worker's job. Workers are named `<job id>-<share>`."""
    return str(worker.name).rpartition("-")[0]


def share_of(worker: WorkerState) -> int:
    return int(str(worker.name).rpartition("-")[2])


@dataclass(eq=False)
class Node:
    """One of a job's nodes, and what its launcher has last said."""

    name: str
    link: Link  # to that launcher, which ends when it closes
    heard: float = field(default_factory=time.monotonic)
    gpus: list[GpuReport] = field(default_factory=list)
    kernels: list[KernelReport] = field(default_factory=list)
    sources: dict[str, Source] = field(default_factory=dict)  # what its remote kernels imported
    log_trouble: str | None = None


@dataclass(eq=False)
class Job:
    """A job, once a launcher has joined. It ends with any. Times are seconds since the epoch."""

    id: str
    launch: Launch  # of its pool
    deadline: float | None
    nodes: dict[int, Node] = field(default_factory=dict)  # those that have joined, by number
    joined: float = field(default_factory=time.time)
    state: State = State.SERVING  # which only `take` changes
    left: float | None = None  # when it went
    leases: list[Lease] = field(default_factory=list)  # also those that wait for it
    hold: Hold | None = None
    busy_seconds: float = 0
    is_saving: bool = False
    silent: bool = False  # a launcher has not spoken for a while, as when the job is suspended
    prologue_warning: str | None = None

    @property
    def is_whole(self) -> bool:
        return len(self.nodes) == self.launch.nodes

    @property
    def kernels(self) -> list[KernelReport]:
        return [] if self.left else [each for node in self.nodes.values() for each in node.kernels]

    def link_of(self, share: int) -> Link:
        """To the launcher of that share's node."""
        return self.nodes[self.launch.node_of(share)].link

    def tell(self, message: Message) -> None:
        """Every launcher."""
        for node in self.nodes.values():
            node.link.tell(message)

    async def ask(self, request: Request[T]) -> list[T]:
        """Every launcher. Raises OSError where one has failed at it, or has gone."""
        return await asyncio.gather(*(node.link.ask(request) for node in self.nodes.values()))

    @property
    def is_held(self) -> bool:
        """Whether it would go, but for its hold."""
        return self.hold is not None and self.hold.since is not None

    @property
    def is_leased(self) -> bool:
        return any(lease.granted for lease in self.leases)

    @property
    def kernels_work(self) -> bool:
        """Whether a kernel is at work, with a lease or not, or a process that one has started."""
        return any(each.busy or each.processes for each in self.kernels)

    def leases_on(self, share: int) -> list[Lease]:
        return [lease for lease in self.leases if share in lease.shares]

    def take(self, event: Event) -> None:
        """Closing its launchers' connections ends the job. `Drains.change` sees to its workers."""
        self.state = after(self.state, event)
        if self.state in GONE:
            self.left = self.left or time.time()
            for node in self.nodes.values():
                node.link.close()
