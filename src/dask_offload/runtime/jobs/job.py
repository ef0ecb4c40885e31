"""What the scheduler knows of a job. Runs in the scheduler."""

from __future__ import annotations

import time
from dataclasses import dataclass, field

from distributed.scheduler import WorkerState

from ..launch import Launch
from ..protocol.jobs import Source
from ..protocol.server import GpuReport, KernelReport
from .lease import Lease
from .link import Link
from .state import GONE, Event, Hold, State, after


def job_id(worker: WorkerState) -> str:
    """The id of a worker's job. Workers are named `<job id>-<share>`."""
    return str(worker.name).rpartition("-")[0]


def share_of(worker: WorkerState) -> int:
    return int(str(worker.name).rpartition("-")[2])


@dataclass(eq=False)
class Job:
    """A job whose launcher has joined. Times are seconds since the epoch."""

    id: str
    launch: Launch  # of its pool
    node: str
    deadline: float | None
    link: Link  # to the launcher, which ends the job when it closes
    joined: float = field(default_factory=time.time)
    state: State = State.SERVING  # which only `take` changes
    left: float | None = None  # when it went
    leases: list[Lease] = field(default_factory=list)  # also those that wait for it
    hold: Hold | None = None
    busy_seconds: float = 0
    is_saving: bool = False
    heard: float = field(default_factory=time.monotonic)  # when its launcher last spoke
    silent: bool = False  # it has not for a while, as when it is suspended
    gpus: list[GpuReport] = field(default_factory=list)
    kernels: list[KernelReport] = field(default_factory=list)
    sources: dict[str, Source] = field(default_factory=dict)  # what its remote kernels imported
    prologue_warning: str | None = None
    log_trouble: str | None = None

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
        """Closing its launcher's connection ends the job. `Drains.change` sees to its workers."""
        self.state = after(self.state, event)
        if self.state in GONE:
            self.left = self.left or time.time()
            self.link.close()
