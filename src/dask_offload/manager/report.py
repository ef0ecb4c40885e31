"""What the server and a scheduler tell each other. Times are seconds since the epoch."""

from pydantic import BaseModel


class JobReport(BaseModel):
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
    spent: bool = False  # a task raised Requeue on it
    draining: bool = False
    stuck: bool = False  # drained but for results that have nowhere to go
    drained: bool = False


class GpuReport(BaseModel):
    id: int
    name: str | None = None
    utilization: int | None = None
    memory_used_bytes: int | None = None
    memory_total_bytes: int | None = None
    idle_since: float | None = None


class Report(BaseModel):
    address: str
    workers: int = 0
    tasks: int = 0
    results: int = 0
    demand: int = 0  # jobs that could be kept busy now
    recent_demand: int = 0  # the peak of that within `release_after`
    unmet: list[str] = []  # resources that tasks need and no worker has
    longest_task: float = 0
    notes: list[str] = []  # warnings for the card
    stale_modules: list[str] = []  # edited since the workers imported them
    stops_at: float | None = None  # set while there is no work
    jobs: dict[str, JobReport] = {}
    gpus: dict[str, list[GpuReport]] = {}  # by job
    run_trouble: str | None = None  # why the runs' journal cannot be used


class Orders(BaseModel):
    stop_after: int | None
    release_after: int
    drain: list[str]  # any other job goes back to work
    gone: list[str]  # ended or given up, though their connections may still look alive
    deadlines: dict[str, float]  # Slurm's, which a launcher can only estimate
