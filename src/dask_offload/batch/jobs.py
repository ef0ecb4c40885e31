"""What the manager and a system tell each other about jobs. Times are seconds since the epoch."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, Protocol

from .process import ProcessId

JOB_ID = re.compile(r"[0-9]{1,12}(?:_[0-9]{1,8})?")  # an array's element is `123_4`

#: A closing job has stopped working, but how it ended is not known yet.
Phase = Literal["pending", "running", "closing", "ended"]


@dataclass(frozen=True)
class Submission:
    """All that it takes to start a job of one pool."""

    tag: str  # the job's name
    script: Path
    working_directory: Path
    logs: str  # the folder in which it writes `<id>.log`
    start_here: Callable[[Path], ProcessId]  # runs the script on this host, with that log


@dataclass(frozen=True)
class NewJob:
    """A job that has just been submitted."""

    id: str
    site: str | None = None  # where a system has several, the one that took the job
    process: ProcessId | None = None


@dataclass(frozen=True)
class Sighting:
    """One job as a listing shows it. Only its system can read `reason`."""

    phase: Phase
    reason: str | None = None
    node: str | None = None
    site: str | None = None
    start: float | None = None
    deadline: float | None = None
    exit_code: int | None = None
    signal: int | None = None
    unlimited: bool = False


class KnownJob(Protocol):
    """What a system may read in a job's record."""

    id: str
    site: str | None
    process: ProcessId | None
    phase: Phase
    reason: str | None
    submitted: float
    started: float | None
    exit_code: int | None
    signal: int | None
    dismissed: bool


@dataclass(frozen=True)
class Group:
    """The jobs of one start of a cluster, which are all named `tag`."""

    tag: str
    host: str  # of the scheduler
    known: Sequence[KnownJob]
    may_have_more: bool  # a submission may have made a job that is not known
    is_stopping: bool

    @property
    def live(self) -> list[KnownJob]:
        return [job for job in self.known if job.phase != "ended"]
