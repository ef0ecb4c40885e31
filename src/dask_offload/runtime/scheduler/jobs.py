"""What the scheduler knows of a job. Runs in the scheduler."""

from __future__ import annotations

import asyncio
import time
from dataclasses import dataclass, field

from distributed.comm.core import Comm
from distributed.scheduler import WorkerState

from ..launch import Launch


def job_id(worker: WorkerState) -> str:
    """The id of a worker's job. Workers are named `<job id>-<index>`."""
    return str(worker.name).rpartition("-")[0]


@dataclass
class Job:
    """A job whose launcher has joined. Times are seconds since the epoch."""

    id: str
    launch: Launch  # of its pool
    node: str
    deadline: float | None
    link: Comm  # to the launcher, which ends the job when it closes
    joined: float = field(default_factory=time.time)
    left: float | None = None
    busy_seconds: float = 0
    spent: bool = False  # a task raised Requeue here, or it is too short for the next run
    drained: bool = False
    held_since: float | None = None  # it is drained but for values that cannot be saved
    hold: str | None = None  # why they cannot
    is_saving: bool = False
    is_released: bool = False  # by the user, so it drains though the server may want it
    why_forced: str | None = None  # it goes with its running tasks and with what cannot be saved
    drain: asyncio.Task[None] | None = None
    moving: asyncio.Future[object] | None = None  # the drain's results, to the jobs that stay
    heard: float = field(default_factory=time.monotonic)  # when its launcher last spoke
    silent: bool = False  # it has not for a while, as when Slurm has suspended it
    restarts: int = 0  # of workers, in progress. Their results are parked meanwhile
    prologue_warning: str | None = None
    log_trouble: str | None = None

    @property
    def stuck(self) -> bool:
        return self.held_since is not None

    def dismiss(self) -> None:
        """End the job, by closing its launcher's connection."""
        self.left = self.left or time.time()
        self.link.abort()
