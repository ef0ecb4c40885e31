"""What the API says about a cluster and its jobs."""

from datetime import datetime
from typing import Annotated, Literal

from pydantic import BaseModel, Field

from .background import BackgroundCell
from .errors import Problem
from .runs import RunCounts
from .spec import MAIN, Resolved, Spec
from .validation import OPEN_ENDED, Answer

ClusterState = Literal["starting", "running", "stopping", "stopped", "failed"]
JobState = Literal["pending", "starting", "running", "draining", "ended", "failed"]

#: Who has to do something: nobody, nobody but it takes time, the user, or the site's staff.
Attention = Literal["none", "wait", "user", "site"]

#: The message of a cluster that the user stopped. Clients of every release compare with it.
STOPPED = "Stopped."


class Held(BaseModel):
    """Results that exist on one job only, and cannot be saved."""

    results: int
    bytes: int


class GpuUse(BaseModel):
    """One GPU of a running job. None is what the driver does not tell, as of a MIG slice's use."""

    id: int  # counted from 0 within the job's own devices, one node after the other
    name: str | None = None
    utilization: int | None = None  # 0 to 100
    memory_used_bytes: int | None = None
    memory_total_bytes: int | None = None
    idle_seconds: int | None = None  # since it last computed; 0 while it does


class Job(BaseModel):
    """One job of a cluster: a batch job, or a process on this machine, that runs workers."""

    id: str
    pool: str = MAIN
    state: JobState
    reason: str | None = None  # its system's word: why it waits, or how it ended
    explanation: str
    attention: Attention = "none"
    node: str | None = None  # or all of them, as the batch system lists them
    workers: int = 0
    seconds_left: int | None = None
    estimated_start: datetime | None = None
    submitted: datetime
    exit_code: int | None = None
    log_tail: str | None = None  # of a failed job
    held: Held | None = None  # set while what cannot be saved is all that keeps the job
    gpus: list[GpuUse] = []  # empty where its node has no driver


class RemoteKernel(BaseModel):
    """The process in which a notebook's offloaded cells run."""

    id: str
    notebook: str | None  # its path, where Jupyter has told the kernel
    kernel_id: str | None  # Jupyter's id of the notebook's own kernel
    job: str
    busy: bool
    memory_bytes: int
    gpu_memory_bytes: int | None  # what PyTorch has taken. None until it has used a GPU
    variables: int  # that the notebook does not have
    unsavable: list[str] = []  # what is lost when it ends: names, or "a widget's callback"
    processes: list[str] = []  # the commands that its cells have left running, which keep its job


class Stored(BaseModel):
    """What the store holds of a cluster. Variables stay there after it has stopped."""

    results: int = 0
    variables: int = 0
    bytes: int = 0


class Usage(BaseModel):
    """The GPU and core hours since the cluster's last start.

    The idle hours are part of the others.
    """

    gpu_hours: float = 0
    core_hours: float = 0
    idle_gpu_hours: float = 0
    idle_core_hours: float = 0


class PoolStatus(BaseModel):
    """One pool of a cluster that has several. Its jobs name it in `pool`."""

    name: str
    workers: int = 0
    usage: Usage = Usage()
    trouble: str | None = None  # why jobs that it wants are not submitted
    attention: Attention = "none"


class Connection(BaseModel):
    """How a client reaches the scheduler. The keys are paths, and None without TLS."""

    address: str
    certificate: str | None
    key: str | None


class MessagePart(BaseModel):
    """A piece of a cluster's message. One with a code repeats what another field holds."""

    text: str
    #: `job_explanation` quotes the explanation of `job`, and `log_line` the end of `log_tail`.
    code: Annotated[Literal["job_explanation", "log_line"] | None, OPEN_ENDED] = None
    job: str | None = None


class Cluster(Answer):
    """A cluster as the API shows it: its spec, its state and its jobs."""

    name: str
    spec: Spec
    resolved: Resolved | None  # None only where the record cannot be read
    state: ClusterState
    message: str
    message_parts: list[MessagePart] = Field([])  # joined by spaces, they are `message`
    attention: Attention = "none"
    warnings: list[str] = Field([])
    log_tail: str | None = None  # of what made it fail
    workers: int = 0
    jobs: list[Job] = Field([])
    pools: list[PoolStatus] = Field([])  # `main` first. Empty where that is the only one
    tasks: int = 0  # running or ready to run
    results: int = 0  # in workers' memory or in the store, and lost by a stop
    kernels: list[RemoteKernel] = Field([])
    background: list[BackgroundCell] = Field([])  # in the order in which they were sent
    overnight: dict[str, list[str]] = Field({})  # by pool: what would stop a long cell there
    stored: Stored = Stored()
    runs: RunCounts = RunCounts()  # also while it is stopped
    stale_modules: list[str] = Field([])  # edited since the workers imported them
    stale: bool = False  # the batch system does not answer, so `jobs` is the last known state
    holder: str | None = None  # the other Jupyter server that runs it
    stops_in_seconds: int | None = None  # while idle, under `stop_after`
    usage: Usage = Usage()
    connection: Connection | None = None
    snippet: str
    plain_snippet: str  # for a kernel that lacks this package
    dashboard_url: str | None = None

    def with_message(self, lead: str) -> str:
        """A sentence that names its state, and then its message where that says more."""
        return lead if self.message in (STOPPED, "") else f"{lead} {self.message}"


class Log(Answer):
    """Part of a log. Ask again with `?offset=` set to `end` to follow it."""

    text: str
    start: int
    end: int


class Totals(BaseModel):
    """What a cluster adds up to at the greatest number of jobs that its scaling allows."""

    jobs: int
    workers: int
    cores: int
    gpus: int
    memory_bytes: int | None
    memory_per_worker_bytes: int | None


class PoolCheck(BaseModel):
    """What one pool would start."""

    script: str | None = None
    totals: Totals
    estimated_start: datetime | None = None


class Check(Answer):
    """The answer to `POST check`: what is wrong with a spec, and what it would start."""

    problems: list[Problem] = Field([])
    warnings: list[Problem] = Field([])
    resolved: Resolved | None = None
    script: str | None = None
    totals: Totals | None = None  # of all pools
    estimated_start: datetime | None = None  # of the main pool, as is `script`
    pools: dict[str, PoolCheck] = Field({})  # with `main`. Empty where that is the only one
