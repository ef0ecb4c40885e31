"""What the API says about a cluster and its jobs."""

from datetime import datetime
from typing import Literal

from pydantic import BaseModel

from .errors import Problem
from .spec import Resolved, Spec

ClusterState = Literal["starting", "running", "stopping", "stopped", "failed"]
JobState = Literal["pending", "starting", "running", "draining", "ended", "failed"]

#: Who has to do something: nobody, nobody but it takes time, the user, or the site's staff.
Attention = Literal["none", "wait", "user", "site"]


class Held(BaseModel):
    """Results that exist on one job only."""

    results: int
    bytes: int


class Job(BaseModel):
    id: str
    state: JobState
    reason: str | None = None  # Slurm's word: why it waits, or how it ended
    explanation: str
    attention: Attention = "none"
    node: str | None = None
    workers: int = 0
    seconds_left: int | None = None
    estimated_start: datetime | None = None
    submitted: datetime
    exit_code: int | None = None
    log_tail: str | None = None  # of a failed job
    held: Held | None = None  # set while these results are all that keeps the job


class Usage(BaseModel):
    """Since the cluster's last start. The idle hours are part of the others."""

    gpu_hours: float = 0
    core_hours: float = 0
    idle_gpu_hours: float = 0
    idle_core_hours: float = 0


class Connection(BaseModel):
    """How a client reaches the scheduler. The keys are paths, and None without TLS."""

    address: str
    certificate: str | None
    key: str | None


class Cluster(BaseModel):
    name: str
    spec: Spec
    resolved: Resolved | None  # None only where the record cannot be read
    state: ClusterState
    message: str
    attention: Attention = "none"
    warnings: list[str] = []
    log_tail: str | None = None  # of what made it fail
    workers: int = 0
    jobs: list[Job] = []
    tasks: int = 0  # running or ready to run
    results: int = 0  # in workers' memory, and lost by a stop
    stale_modules: list[str] = []  # edited since the workers imported them
    stale: bool = False  # Slurm does not answer, so `jobs` is the last known state
    holder: str | None = None  # the other Jupyter server that runs it
    stops_in_seconds: int | None = None  # while idle, under `stop_after`
    usage: Usage = Usage()
    connection: Connection | None = None
    snippet: str
    plain_snippet: str  # for a kernel that lacks this package
    dashboard_url: str | None = None


class Log(BaseModel):
    """Part of a log. Ask again with `?offset=` set to `end` to follow it."""

    text: str
    start: int
    end: int


class Totals(BaseModel):
    """At the greatest number of jobs that the scaling allows."""

    jobs: int
    workers: int
    cores: int
    gpus: int
    memory_bytes: int | None
    memory_per_worker_bytes: int | None


class Check(BaseModel):
    problems: list[Problem] = []
    warnings: list[Problem] = []
    resolved: Resolved | None = None
    script: str | None = None
    totals: Totals | None = None
    estimated_start: datetime | None = None
