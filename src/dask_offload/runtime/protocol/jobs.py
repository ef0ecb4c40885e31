"""Messages between the scheduler and its jobs' launchers, nannies and workers.

They travel on Dask's connections. Both ends run one start's copy of the runtime.
"""

import re
from dataclasses import dataclass
from typing import Any

from ..pools import MAIN
from .kernel import Piece
from .server import GpuReport
from .wire import Message, Request

#: A module's file, and that file's time and size when it was imported.
Source = tuple[str, int, int]


@dataclass(frozen=True)
class Join(Message):
    """From a launcher, which then holds the connection for as long as its job lives."""

    job: str
    node: str
    left: float | None  # seconds of walltime. Not a date: the two clocks may differ
    warning: str | None = None  # about its prologue
    pool: str = MAIN
    number: int = 0  # of its node, within the job


@dataclass(frozen=True)
class Alive(Message):
    """From a launcher, every few seconds, on the connection that it joined by."""

    log_trouble: str | None  # why its log cannot be written
    gpus: list[GpuReport]  # how busy they are


@dataclass(frozen=True)
class TimeLeft(Message):
    """To a launcher, on that connection, whenever its job gets another end."""

    seconds: float | None  # None for no limit


@dataclass(frozen=True)
class WorkerDied(Request[None]):
    """From a nanny: how its worker's process ended."""

    address: str
    code: int | None
    over_memory: bool


@dataclass(frozen=True)
class Paused(Message):
    """How many tasks a worker still runs, and the keys of those that it will never start."""

    running: int
    unstarted: list[Any]
    has_run_a_task: bool


@dataclass(frozen=True)
class Pause(Request[Paused]):
    """To a worker: start no more tasks."""


@dataclass(frozen=True)
class Withhold(Message):
    """To a worker: leases have this much of its share, so its tasks get only the rest."""

    cores: int
    resources: dict[str, float]
    number: int | None  # for an answer


@dataclass(frozen=True)
class Withheld(Message):
    """That answer, once the running tasks fit into the rest."""

    number: int
    is_idle: bool


@dataclass(frozen=True)
class IsBlocked(Request[bool]):
    """To a worker: do all of your running tasks wait for other tasks?"""


@dataclass(frozen=True)
class FreeThreads(Request[int]):
    """To a worker: count no thread for those tasks. The answer is how many that frees."""


@dataclass(frozen=True)
class FetchFailed(Message):
    """From a worker: it could not get that result from the worker at `holder`."""

    key: Any
    holder: str
    error: bytes  # pickled
    text: str
    may_pass: bool  # it looks like a fault of the network


@dataclass(frozen=True)
class TaskWrote(Message):
    """From a worker: a task's output, for the scheduler to pass on to that client."""

    client: str
    cell: int | None
    task: str
    pieces: list[Piece]
    flooded: bool  # some of it was dropped
    log: str  # where all of it is, in words


@dataclass(frozen=True)
class ModulesImported(Message):
    """From a worker: all the user's modules that it has imported."""

    sources: dict[str, Source]


@dataclass(frozen=True)
class FolderUnseen(Message):
    """From a worker: it cannot enter a notebook's working folder."""

    folder: str


@dataclass(frozen=True)
class Reloaded(Message):
    """What a worker could not reload, if anything, and the user's modules that it now has."""

    failure: str | None
    sources: dict[str, Source]


@dataclass(frozen=True)
class ReloadModules(Request[Reloaded]):
    """To every worker and launcher: import these modules again."""

    names: list[str]


#: What a rank says that has failed only because another has gone.
LOST_PEER = re.compile(
    r"Connection (closed|reset) by (remote )?peer|Connection was likely closed|Broken pipe"
    r"|ncclRemoteError|remote process exited"
)


@dataclass(frozen=True)
class Rank:
    """One of the processes of a lease that has several. A group is those of one node."""

    rank: int
    local_rank: int
    group_rank: int
    world_size: int
    local_world_size: int
    groups: int
    share: int  # which says whose launcher starts it
    devices: list[int]  # that it sees, counted within its node. Its own is at `local_rank`


@dataclass(frozen=True)
class Meeting(Message):
    """Where ranks find each other."""

    key: str
    host: str
    port: int


@dataclass(frozen=True)
class OpenMeeting(Request[Meeting]):
    """To rank 0's launcher: listen for ranks."""

    key: str
    on_one_node: bool


@dataclass(frozen=True)
class ServeMeeting(Request[str]):
    """To that launcher: answer them, with this Python. The answer is why that has failed."""

    key: str
    python: str | None
    env: dict[str, str]


@dataclass(frozen=True)
class CloseMeeting(Message):
    """To that launcher: the ranks have ended."""

    key: str


@dataclass(frozen=True)
class RunEnded(Message):
    """How an attempt of a run ended."""

    exit_code: int | None
    interrupted: bool = False
    fault: str | None = None  # what kept it from starting, or interrupted it
    signalled: bool = False  # it was told that its job's end is near
    rank: int | None = None  # whose end this is, of a run that has ranks
    lost_peer: bool = False  # its last words are that another rank has gone


@dataclass(frozen=True)
class StartRun(Request[RunEnded]):
    """To a launcher: carry out a run on that share, with those of its node's GPUs."""

    run: str  # a `StoredRun`'s fields as JSON, since Dask's own format has no integer over 64 bits
    share: int
    devices: list[int]
    notice: float | None  # seconds before the job's end at which to signal the run
    rank: Rank | None = None  # of a run that has ranks, each of which gets such an order
    meeting: Meeting | None = None


@dataclass(frozen=True)
class StopRun(Message):
    """To a launcher: end that run, with all its ranks."""

    run: int
