"""Messages between a Jupyter server and a scheduler: a line of JSON each, on Unix sockets.

Times are seconds since the epoch. A report tells the server the cluster's version. So that a
cluster of another version can be listed and stopped, `Report`, `Orders` and `SaveVariables` only
ever gain fields, each with a default.
"""

import json
from dataclasses import dataclass, field
from typing import Any

from ..pools import MAIN
from .background import CancelCells, CellReport
from .wire import Message, Request


def json_line(value: object) -> bytes:
    return json.dumps(value).encode() + b"\n"


@dataclass(frozen=True)
class JobReport:
    """A job whose launcher has joined the scheduler."""

    node: str | None = None
    deadline: float | None = None
    left: float | None = None  # when its launcher went away
    workers: int = 0
    tasks: int = 0
    busy_seconds: float = 0
    results: int = 0  # that no other job has a copy of
    scattered: int = 0  # those of them that cannot be computed again
    bytes: int = 0
    spent: bool = False  # it takes no more work, as after a Requeue
    draining: bool = False
    stuck: bool = False  # drained but for values that cannot be saved
    hold: str | None = None  # why they cannot
    saving: bool = False
    drained: bool = False
    silent: bool = False  # its launcher is connected, but has stopped answering
    pool: str = MAIN
    leases: int = 0  # those of `tasks` that are cells or runs
    idle_workers: int = 0


@dataclass(frozen=True)
class PoolReport:
    """One pool's part of a report's fields of these names."""

    demand: int = 0
    recent_demand: int = 0


@dataclass(frozen=True)
class Stall:
    """Why work on a job does not move, in words that follow the job's name."""

    job: str
    text: str
    needs_user: bool = False


@dataclass(frozen=True)
class KernelReport:
    """A notebook's remote kernel. `id` is its session's."""

    id: str
    job: str
    notebook: str | None = None
    kernel_id: str | None = None
    busy: bool = False
    memory_bytes: int = 0
    gpu_memory_bytes: int | None = None
    variables: int = 0  # that the notebook does not have
    is_saving: bool = False  # some of those are yet to be written
    hold: str | None = None  # why it keeps its job
    unsavable: list[str] = field(default_factory=list)  # what would be lost with it, even so
    processes: list[str] = field(default_factory=list)  # the commands that cells have left at work
    start_seconds: float = 0  # to start, import and restore
    clients: list[str] = field(default_factory=list)  # the Dask clients that its cells have made


@dataclass(frozen=True)
class GpuReport:
    """One of a job's GPUs. `id` counts within the job."""

    id: int
    name: str | None = None
    utilization: int | None = None
    memory_used_bytes: int | None = None
    memory_total_bytes: int | None = None
    idle_since: float | None = None


@dataclass(frozen=True)
class Report(Message):
    """The scheduler's state, sent when it changes. Records store it: new fields need defaults."""

    address: str
    workers: int = 0
    tasks: int = 0
    results: int = 0
    demand: int = 0  # jobs that could be kept busy now
    recent_demand: int = 0  # the peak of that within `release_after`
    unmet: list[str] = field(default_factory=list)  # what tasks need and no worker has
    longest_task: float = 0
    notes: list[str] = field(default_factory=list)  # warnings for the card
    stale_modules: list[str] = field(default_factory=list)  # edited since they were imported
    stops_at: float | None = None  # set while there is no work
    jobs: dict[str, JobReport] = field(default_factory=dict)
    gpus: dict[str, list[GpuReport]] = field(default_factory=dict)  # by job
    run_trouble: str | None = None  # why the runs' journal cannot be used
    stalls: list[Stall] = field(default_factory=list)
    kernels: list[KernelReport] = field(default_factory=list)
    background: list[CellReport] = field(default_factory=list)
    stored_results: int = 0
    stored_bytes: int = 0
    pools: dict[str, PoolReport] = field(default_factory=dict)


@dataclass(frozen=True)
class PoolOrders:
    """What the server says of one pool, in a cluster that has several."""

    release_after: int
    maximum: int  # of its jobs
    why_closed: str | None = None  # it has given up, so tasks that need it fail with this


@dataclass(frozen=True)
class Orders(Message):
    """What the server wants, in full, so that a new server can simply repeat it."""

    stop_after: int | None
    release_after: int
    drain: list[str]  # any other job goes back to work
    gone: list[str]  # ended or given up, though their connections may still look alive
    deadlines: dict[str, float | None]  # Slurm's, which a launcher can only estimate
    suspended: list[str] = field(default_factory=list)
    more_jobs: bool = True  # are queued, or about to be
    pools: dict[str, PoolOrders] = field(default_factory=dict)
    minimums: dict[str, int] = field(default_factory=dict)  # of each pool's jobs


@dataclass(frozen=True)
class Reload(Message):
    """A call: import again the user's modules that were edited."""

    op = "reload"


@dataclass(frozen=True)
class SignalKernel(Request[None]):
    """A call, which notebooks make too: interrupt a remote kernel or, given a cause, end it."""

    op = "offload_signal_kernel"

    session: str
    cause: str | None = None
    why: str | None = None  # as in `SaveKernels`, to try that first. A second time, `cause` counts
    cell: str | None = None  # only if it is still running the cell of this key
    if_unused: bool = False  # only if its notebook has never reached it


@dataclass(frozen=True)
class Release(Message):
    """A call: save what that job holds and give it back, or else every idle job."""

    op = "release"

    job: str | None = None


@dataclass(frozen=True)
class SaveVariables(Message):
    """A call before a stop: have the remote kernels save and end.

    The answer says whether they have, within `patience` seconds.
    """

    op = "save_variables"

    patience: float


#: What a server can have a scheduler do at once. Each travels as `[op, fields]`.
CALLS: dict[str, type[Message]] = {
    kind.op: kind for kind in (Reload, SignalKernel, Release, SaveVariables, CancelCells)
}


@dataclass(frozen=True)
class CallResult(Message):
    """The answer to a call that worked."""

    result: Any


@dataclass(frozen=True)
class CallError(Message):
    """The answer to a call that failed, in words for the user."""

    error: str
