"""Everything that is known about a cluster, as it is stored. Times are seconds since the epoch.

Released versions must stay readable: add fields with defaults, or raise FORMAT and migrate.
"""

from pydantic import BaseModel

from ..batch.jobs import Phase
from ..batch.kinds import system_of
from ..batch.process import ProcessId
from ..batch.system import System
from ..model.errors import Problem
from ..model.interpreter import Interpreter
from ..model.spec import MAIN, Resolved, Spec
from ..model.status import STOPPED, Attention, ClusterState
from ..runtime.protocol.server import JobReport, PoolReport, Report
from ..runtime.protocol.wire import VERSION, mismatch
from . import prologue

FORMAT = 1


class JobRecord(BaseModel):
    """One job: what the backend last said of it, and what the server has done about it."""

    id: str
    pool: str = MAIN
    submitted: float
    phase: Phase = "pending"
    reason: str | None = None  # its system's word for why it waits, is held up, or ended
    node: str | None = None
    site: str | None = None  # where its system has several, the one that took it
    process: ProcessId | None = None  # on Local
    estimated_start: float | None = None
    started: float | None = None
    deadline: float | None = None
    ended: float | None = None  # set from "closing" on
    exit_code: int | None = None
    signal: int | None = None
    log_tail: str | None = None
    attempt: int = 0  # jobs of one attempt that fail together count as one failure
    had_workers: bool = False
    busy_seconds: float = 0
    expiring: bool = False  # near its walltime or spent, so it may have a successor beside it
    dismissed: bool = False  # we chose to end it, so its end is no failure
    cancelled: bool = False  # the backend has accepted the cancellation
    unlimited: bool = False  # its time limit has been lifted
    requeued: float | None = None  # when it was seen back in the queue, having run

    @property
    def live(self) -> bool:
        return self.phase != "ended"


class Retry(BaseModel):
    """How submitting has gone lately."""

    attempt: int = 0
    false_starts: int = 0  # attempts in a row that never brought a worker
    losses: int = 0  # attempts in a row whose job was lost soon
    setbacks: int = 0  # submissions in a row that failed for what may be a passing reason
    not_before: float = 0
    cause: str | None = None
    log_tail: str | None = None
    at_submit_limit: bool = False
    # A submission may have made a job that we do not know. The main pool's stands for all.
    unsure_since: float | None = None


class Outcome(BaseModel):
    """Why a cluster stops or has stopped."""

    failed: bool = False
    message: str
    attention: Attention = "none"
    log_tail: str | None = None

    @classmethod
    def failure(cls, message: str, log_tail: str | None = None, quote: bool = True) -> "Outcome":
        """`quote` adds the log's last line, which is where a program says why it gives up."""
        if log_tail and quote and (line := prologue.last_words(log_tail)):
            message += f" The log ends: {line}"
        return cls(failed=True, message=message, attention="user", log_tail=log_tail)


class PoolRecord(BaseModel):
    """How one pool has fared during a start."""

    cores: int  # of a job, kept for the hours used, since the spec can change once it has stopped
    gpus: int
    submit_limit: int | None = None
    concurrent_limit: int | None = None
    queues_with: list[str] = []  # the other pools whose jobs count against a submit limit
    retry: Retry = Retry()
    has_worked: bool = False  # some job has brought a worker
    queue_wait: float = 0  # from submission to the first worker, of the latest job
    is_auto_release: bool = False  # `release_after` follows `queue_wait` and `kernel_start`
    kernel_start: float = 0  # from then until a cell could run, of the latest remote kernel
    forgotten_seconds: float = 0  # run by jobs that have been dropped from `jobs`
    forgotten_busy_seconds: float = 0


class Start(PoolRecord):
    """One life of a cluster, from Start until it has stopped. It is also its main pool's record."""

    tag: str  # the name of each of its jobs
    host: str
    holder: str  # the Jupyter server that last looked after it, for people to read
    sockets: str
    logs: str
    interpreter: Interpreter
    log_level: str | None = None
    scheduler: ProcessId | None = None
    report: Report | None = None
    jobs: list[JobRecord] = []  # the live ones, and the last few that ended
    pools: dict[str, PoolRecord] = {}  # the others
    submitting: str = MAIN  # the pool of the latest submission, and so of a job that turns up
    stale: str | None = None  # why the batch system cannot be asked
    out_of_touch: bool = False  # the scheduler cannot be heard, so `report` may be out of date
    outcome: Outcome | None = None

    @property
    def all_pools(self) -> dict[str, PoolRecord]:
        return {MAIN: self, **self.pools}

    def pool(self, name: str) -> PoolRecord:
        return self if name == MAIN else self.pools[name]

    @property
    def live_jobs(self) -> list[JobRecord]:
        return [job for job in self.jobs if job.live]

    def live_jobs_of(self, *pools: str) -> list[JobRecord]:
        return [job for job in self.jobs if job.live and job.pool in pools]

    def needs(self, pool: str) -> PoolReport:
        """The jobs of that pool that the work could keep busy."""
        if self.report and not self.pools:
            return PoolReport(self.report.demand, self.report.recent_demand)
        return (self.report and self.report.pools.get(pool)) or PoolReport()

    def seen(self, job: JobRecord) -> JobReport:
        """What the scheduler says of a job, which is nothing until it has joined."""
        return (self.report and self.report.jobs.get(job.id)) or _UNSEEN


_UNSEEN = JobReport()


class Record(BaseModel):
    """A cluster's `record.json`: its state, its spec and its latest start."""

    format: int = FORMAT
    state: ClusterState
    spec: Spec
    resolved: Resolved
    warnings: list[Problem] = []
    start: Start  # the latest, also once it is over

    @property
    def version_mismatch(self) -> str | None:
        """What to restart, while it runs with another version of the protocol than ours."""
        report = self.start.report if self.active else None
        return mismatch(server=VERSION, cluster=report.version) if report else None

    @property
    def active(self) -> bool:
        return self.state not in ("stopped", "failed")

    @property
    def system(self) -> System:
        return system_of(self.resolved.kind)

    def edited(self, spec: Spec, resolved: Resolved) -> "Record":
        """A copy, of a cluster at rest. Its failure was of the values that it had, and so ends."""
        record = self.model_copy(update={"spec": spec, "resolved": resolved})
        if self.state == "failed" and (spec, resolved) != (self.spec, self.resolved):
            record.state = "stopped"
            record.start = self.start.model_copy(update={"outcome": Outcome(message=STOPPED)})
        return record

    def is_suspended(self, job: JobRecord) -> bool:
        return job.phase == "running" and self.system.is_suspended(job.reason)

    def asked_of(self, job: JobRecord) -> Resolved:
        """The spec as it is for that job's pool, which a stopped cluster may have lost."""
        return self.resolved.of_pool(job.pool if job.pool in self.resolved.pools else MAIN)
