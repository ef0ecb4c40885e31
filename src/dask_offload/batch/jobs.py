"""What the manager and a system tell each other about jobs. Times are seconds since the epoch."""

import re
import signal as signals
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, Protocol

from ..model.spec import Resolved
from ..model.status import Attention
from ..model.units import format_duration
from .process import ProcessId

JOB_ID = re.compile(r"[0-9]{1,12}(?:_[0-9]{1,8})?")  # an array's element is `123_4`

#: A closing job has stopped working, but how it ended is not known yet.
Phase = Literal["pending", "running", "closing", "ended"]
#: What ended a job: its own script, its time limit, or something that is no fault of the job's.
Cause = Literal["exit", "walltime", "outside", "other"]


@dataclass(frozen=True)
class Submission:
    """All that it takes to start a job of one pool."""

    tag: str  # the job's name
    script: Path
    working_directory: Path
    logs: str  # the folder in which it writes `<id>.log`
    start_here: Callable[[Path], ProcessId]  # runs the script on this host, with that log
    nodes: int = 1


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
    deadline: float | None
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


@dataclass(frozen=True)
class Explanation:
    """A sentence for the user, and who has to act on it."""

    text: str
    attention: Attention


FINISHED = Explanation("It finished.", "none")
UNKNOWN_END = Explanation("It ended, cause unknown.", "none")


def explain_walltime(asked: Resolved) -> Explanation:
    length = f" of {format_duration(asked.walltime)}" if asked.walltime else ""
    return Explanation(f"It reached its walltime{length}.", "none")


def _signal_name(number: int) -> str:
    try:
        return signals.Signals(number).name
    except ValueError:
        return f"signal {number}"


def explain_exit(exit_code: int | None, signal: int | None) -> Explanation:
    """For a process that has failed."""
    if signal:
        hint = " That often means that memory ran out." if signal == signals.SIGKILL else ""
        return Explanation(f"It was killed by {_signal_name(signal)}.{hint}", "user")
    hint = {
        126: "A command could not be run: check python and prologue.",
        127: "A command was not found: check python and prologue.",
    }.get(exit_code or 0, "Its log may say why.")
    code = f" with exit code {exit_code}" if exit_code else ""
    return Explanation(f"It failed{code}. {hint}", "user")
