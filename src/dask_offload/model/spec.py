"""What a user asks for (`Spec`), and the same with every default filled in (`Resolved`)."""

from __future__ import annotations

from typing import TYPE_CHECKING, Annotated, Any, Literal

from pydantic import (
    AfterValidator,
    BaseModel,
    ConfigDict,
    Field,
    SerializerFunctionWrapHandler,
    create_model,
    model_serializer,
    model_validator,
)

from ..runtime.pools import MAIN as MAIN
from ..runtime.pools import PLENTY, pool_resource
from .errors import Invalid
from .fields import (
    MAX_ITEMS,
    Bytes,
    IdleLimit,
    IdleLimitText,
    Line,
    MemoryText,
    Name,
    PoolName,
    ReleaseText,
    Resources,
    Seconds,
    VariableName,
    Verbatim,
    WalltimeText,
    Whole,
)
from .validation import Request, parse

SHORTEST_AUTO_RELEASE = 30
MAX_JOBS = 1000
MAX_POOLS = 8

Kind = Literal["local", "slurm", "pbs", "lsf", "sge"]
JobCount = Annotated[Whole, Field(ge=0, le=MAX_JOBS)]


class Fixed(Request):
    """Scaling that keeps a set number of jobs."""

    mode: Literal["fixed"] = "fixed"
    jobs: JobCount

    @property
    def minimum(self) -> int:
        return self.jobs

    @property
    def maximum(self) -> int:
        return self.jobs


class Adaptive(Request):
    """Scaling that follows the work, between a minimum and a maximum number of jobs."""

    mode: Literal["adaptive"] = "adaptive"
    minimum: JobCount = 0
    maximum: Annotated[JobCount, Field(ge=1)]

    @model_validator(mode="after")
    def _ordered(self) -> Adaptive:
        if self.minimum > self.maximum:
            raise ValueError(f"The minimum, {self.minimum}, is above the maximum, {self.maximum}.")
        return self


Scaling = Annotated[Fixed | Adaptive, Field(discriminator="mode")]


def _option(help: str, metavar: str = "", *, batch_only: bool = False, live: bool = False) -> Any:
    """Declare an optional field of a spec. `make generate` gives it a flag and a form input.

    `metavar` stands for its value in `--help`. Local clusters ignore a `batch_only` field, and a
    `live` one may change while the cluster runs.
    """
    marks: dict[str, Any] = {"x-metavar": metavar, "x-slurm-only": batch_only, "x-live": live}
    return Field(None, description=help, json_schema_extra={k: v for k, v in marks.items() if v})


def _distinct(pools: dict[str, Any]) -> dict[str, Any]:
    names = [name.casefold() for name in pools]
    if MAIN in names:
        raise ValueError(f"The fields beside pools are the pool {MAIN!r}. Choose another name.")
    if len(set(names)) < len(names):
        raise ValueError("Two names differ only in their case. Rename one.")
    if len(names) > MAX_POOLS:
        raise ValueError(f"These are {len(names)} pools, and the limit is {MAX_POOLS}.")
    return pools


class _Partial(Request):
    @model_serializer(mode="wrap")
    def _only_what_is_given(self, dump: SerializerFunctionWrapHandler) -> dict[str, Any]:
        return {field: value for field, value in dump(self).items() if value is not None}


class Options(_Partial):
    """Any part of a spec but its name: what a profile or a layer of defaults holds."""

    kind: Kind | None = _option("Where the jobs run.")
    nodes: Annotated[Whole, Field(ge=1, le=256)] | None = _option(
        "Nodes in a job. Each has its cores, memory, GPUs and workers.", "N", batch_only=True
    )
    cores: Annotated[Whole, Field(ge=1, le=4096)] | None = _option("Cores per job.", "N")
    memory: MemoryText | None = _option("Memory per job, such as 16g.", "SIZE")
    workers_per_job: Annotated[Whole, Field(ge=1, le=512)] | None = _option(
        "Worker processes in a job.", "N"
    )
    threads_per_worker: Annotated[Whole, Field(ge=1, le=4096)] | None = _option(
        "Tasks that a worker runs at once, if not one a core.", "N"
    )
    gpus: Annotated[Whole, Field(ge=0, le=128)] | None = _option("GPUs per job.", "N")
    gpu_type: Line | None = _option(
        "The GPU model. Alone, it means one GPU.", "TYPE", batch_only=True
    )
    partition: Line | None = _option("The partition, or queue.", "NAME", batch_only=True)
    qos: Line | None = _option("Slurm's quality of service.", "NAME", batch_only=True)
    account: Line | None = _option("The account to charge.", "NAME", batch_only=True)
    constraint: Line | None = _option(
        "Features that the node must have.", "FEATURES", batch_only=True
    )
    reservation: Line | None = _option("The reservation to run in.", "NAME", batch_only=True)
    walltime: WalltimeText | None = _option("How long a job may run, such as 2h.", "TIME")
    scaling: Scaling | None = _option("A fixed number of jobs, or a range.", "JOBS", live=True)
    release_after: ReleaseText | None = _option(
        "How long an idle job is kept, such as 5m, or 'auto'.", "TIME", live=True
    )
    stop_after: IdleLimitText | None = _option(
        "How long it runs with no task, or 'never'.", "TIME", live=True
    )
    keep_running: bool | None = _option("Outlive a clean shutdown of the server.", live=True)
    kernel: Line | None = _option("Use this Jupyter kernel's environment.", "NAME")
    python: Line | None = _option("Use this interpreter.", "COMMAND")
    resources: Resources | None = _option("Dask resources of each worker.", "'NAME=N ...'")
    env: Annotated[dict[VariableName, Verbatim], Field(max_length=MAX_ITEMS)] | None = _option(
        "A variable for the cluster.", "NAME[=VALUE]"
    )
    prologue: Annotated[list[Verbatim], Field(max_length=MAX_ITEMS)] | None = _option(
        "A shell line to run first.", "LINE"
    )
    directives: Annotated[list[Line], Field(max_length=MAX_ITEMS)] | None = _option(
        "More options for the submit command.", "OPTION", batch_only=True
    )
    local_directory: Line | None = _option("Where workers spill to disk.", "PATH")
    interface: Line | None = _option("The workers' network interface, such as ib0.", "NAME")
    scheduler_interface: Line | None = _option("The scheduler's, where it differs.", "NAME")
    pools: Annotated[dict[PoolName, Pool], AfterValidator(_distinct)] | None = _option(
        "More kinds of job, by name.", "'NAME FIELD=VALUE ...'"
    )


class ResolvedPool(BaseModel):
    """The jobs of one pool, with every default filled in. Its fields are those that a pool has."""

    model_config = ConfigDict(frozen=True)

    nodes: int = 1  # each has the cores, memory, workers and GPUs below
    cores: int
    memory: Bytes | None = None
    workers_per_job: int
    threads_per_worker: int | None = None  # None: one for each of the worker's cores
    gpus: int = 0
    gpu_type: str | None = None
    partition: str | None = None
    qos: str | None = None
    constraint: str | None = None
    reservation: str | None = None
    walltime: Seconds | None = None
    scaling: Scaling
    release_after: Seconds = 300  # the duration in force
    resources: dict[str, float] = {}
    directives: list[str] = []

    @property
    def all_workers(self) -> int:
        """Of one job, on all of its nodes."""
        return self.nodes * self.workers_per_job

    @property
    def worker_resources(self) -> dict[str, float]:
        """What every worker advertises. GPUs count only where no two workers share one."""
        share = self.gpus // self.workers_per_job
        return {**({"GPU": float(share)} if share else {}), **self.resources}


#: The fields that each pool has for itself. All pools share the others.
POOL_FIELDS = tuple(ResolvedPool.model_fields)


class _PoolRules(_Partial):
    @classmethod
    def advice_on(cls, unknown: str) -> str:
        if unknown in (*Options.model_fields, "profile"):
            return "It is the same for all pools. Give it for the cluster."
        return super().advice_on(unknown)


if TYPE_CHECKING:
    Pool = Options
else:
    Pool = create_model(
        "Pool",
        __base__=_PoolRules,
        __doc__="One more kind of job in a cluster. A field that is left out gets a default.",
        **{f: (Options.model_fields[f].annotation, Options.model_fields[f]) for f in POOL_FIELDS},
    )
Options.model_rebuild()


def _fields_marked(mark: str) -> tuple[str, ...]:
    extras = {name: field.json_schema_extra for name, field in Options.model_fields.items()}
    return tuple(
        name for name, extra in extras.items() if isinstance(extra, dict) and mark in extra
    )


#: The fields that may change while a cluster runs.
LIVE_FIELDS = frozenset(_fields_marked("x-live"))
#: The fields that a Local cluster ignores.
BATCH_ONLY = _fields_marked("x-slurm-only")


class Spec(Options):
    """A cluster as the user asks for it. A field that is left out gets a default."""

    name: Name
    profile: Line | None = _option("A preset to start from.", "NAME")

    def patched(self, changes: object) -> Spec:
        """A copy with whole fields replaced. None resets a field. Raises Invalid."""
        if not isinstance(changes, dict):
            raise Invalid.at(None, "The changes must be a JSON object.")
        if changes.get("name", self.name) != self.name:
            raise Invalid.at("name", "A cluster cannot be renamed. Duplicate it instead.")
        return parse(Spec, {**self.model_dump(), **changes})

    def differences(self, other: Spec) -> set[str]:
        """The names of the fields in which the two specs differ."""
        return {f for f in Spec.model_fields if getattr(self, f) != getattr(other, f)}


class Resolved(ResolvedPool):
    """A spec with its profile and defaults filled in.

    None means that the site chooses, or that the field does not apply.
    """

    name: str
    kind: Kind
    profile: str | None = None
    account: str | None = None
    stop_after: IdleLimit = 3600
    keep_running: bool = False
    kernel: str | None = None
    python: str | None = None
    env: dict[str, str] = {}
    prologue: list[str] = []
    local_directory: str | None = None
    interface: str | None = None
    scheduler_interface: str | None = None
    pools: dict[str, ResolvedPool] = {}  # those beside the main one

    @property
    def all_pools(self) -> dict[str, ResolvedPool]:
        return {MAIN: self, **self.pools}

    @property
    def supplies(self) -> dict[str, dict[str, float]]:
        """By pool: all the resources of a worker. Where there are pools, one of them names it."""
        return {
            name: pool.worker_resources | ({pool_resource(name): PLENTY} if self.pools else {})
            for name, pool in self.all_pools.items()
        }

    def of_pool(self, name: str) -> Resolved:
        """The cluster as if that pool were its only one."""
        if not self.pools:
            return self
        own = {field: getattr(self.all_pools[name], field) for field in POOL_FIELDS}
        return self.model_copy(update={**own, "pools": {}})

    def with_pool(self, name: str, **fields: object) -> Resolved:
        """A copy in which that pool has these values."""
        if name == MAIN:
            return self.model_copy(update=fields)
        changed = self.pools[name].model_copy(update=fields)
        return self.model_copy(update={"pools": {**self.pools, name: changed}})
