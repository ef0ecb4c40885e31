"""What a user asks for (`Spec`), and the same with every default filled in (`Resolved`)."""

from __future__ import annotations

from typing import Annotated, Any, Literal

from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    SerializerFunctionWrapHandler,
    model_serializer,
    model_validator,
)

from .errors import Invalid, Problem
from .fields import (
    MAX_ITEMS,
    Bytes,
    DurationText,
    IdleLimit,
    IdleLimitText,
    Line,
    MemoryText,
    Name,
    Quantity,
    Seconds,
    VariableName,
    Verbatim,
    WalltimeText,
    Whole,
)
from .validation import Request, parse

MAX_JOBS = 1000

#: The fields that may change while a cluster runs.
LIVE_FIELDS = frozenset({"scaling", "release_after", "stop_after"})

Kind = Literal["local", "slurm"]
JobCount = Annotated[Whole, Field(ge=0, le=MAX_JOBS)]


class Fixed(Request):
    mode: Literal["fixed"] = "fixed"
    jobs: JobCount

    @property
    def minimum(self) -> int:
        return self.jobs

    @property
    def maximum(self) -> int:
        return self.jobs


class Adaptive(Request):
    mode: Literal["adaptive"] = "adaptive"
    minimum: JobCount = 0
    maximum: Annotated[JobCount, Field(ge=1)]

    @model_validator(mode="after")
    def _ordered(self) -> Adaptive:
        if self.minimum > self.maximum:
            raise ValueError(f"The minimum, {self.minimum}, is above the maximum, {self.maximum}.")
        return self


Scaling = Annotated[Fixed | Adaptive, Field(discriminator="mode")]


class Options(Request):
    """Any part of a spec but its name: what a profile or a layer of defaults holds."""

    kind: Kind | None = None
    cores: Annotated[Whole, Field(ge=1, le=4096)] | None = None
    memory: MemoryText | None = None
    workers_per_job: Annotated[Whole, Field(ge=1, le=512)] | None = None
    gpus: Annotated[Whole, Field(ge=0, le=128)] | None = None
    gpu_type: Line | None = None
    partition: Line | None = None
    qos: Line | None = None
    account: Line | None = None
    constraint: Line | None = None
    reservation: Line | None = None
    walltime: WalltimeText | None = None
    scaling: Scaling | None = None
    release_after: DurationText | None = None
    stop_after: IdleLimitText | None = None
    keep_running: bool | None = None
    kernel: Line | None = None
    python: Line | None = None
    resources: Annotated[dict[Line, Quantity], Field(max_length=MAX_ITEMS)] | None = None
    env: Annotated[dict[VariableName, Verbatim], Field(max_length=MAX_ITEMS)] | None = None
    prologue: Annotated[list[Verbatim], Field(max_length=MAX_ITEMS)] | None = None
    directives: Annotated[list[Line], Field(max_length=MAX_ITEMS)] | None = None
    local_directory: Line | None = None
    interface: Line | None = None
    scheduler_interface: Line | None = None

    @model_serializer(mode="wrap")
    def _only_what_is_given(self, dump: SerializerFunctionWrapHandler) -> dict[str, Any]:
        return {field: value for field, value in dump(self).items() if value is not None}


class Spec(Options):
    name: Name
    profile: Line | None = None

    def patched(self, changes: object) -> Spec:
        """Replace whole fields; None resets one. Raises Invalid."""
        if not isinstance(changes, dict):
            raise Invalid.of(Problem(None, "The changes must be a JSON object."))
        if changes.get("name", self.name) != self.name:
            raise Invalid.of(Problem("name", "A cluster cannot be renamed. Duplicate it instead."))
        return parse(Spec, {**self.model_dump(), **changes})

    def differences(self, other: Spec) -> set[str]:
        return {f for f in Spec.model_fields if getattr(self, f) != getattr(other, f)}


class Resolved(BaseModel):
    """None means that the site chooses, or that the field does not apply."""

    model_config = ConfigDict(frozen=True)

    name: str
    kind: Kind
    profile: str | None = None
    cores: int
    memory: Bytes | None = None
    workers_per_job: int
    gpus: int = 0
    gpu_type: str | None = None
    partition: str | None = None
    qos: str | None = None
    account: str | None = None
    constraint: str | None = None
    reservation: str | None = None
    walltime: Seconds | None = None
    scaling: Scaling
    release_after: Seconds = 300
    stop_after: IdleLimit = 3600
    keep_running: bool = False
    kernel: str | None = None
    python: str | None = None
    resources: dict[str, float] = {}
    env: dict[str, str] = {}
    prologue: list[str] = []
    directives: list[str] = []
    local_directory: str | None = None
    interface: str | None = None
    scheduler_interface: str | None = None

    @property
    def worker_resources(self) -> dict[str, float]:
        """What every worker advertises. GPUs count only where no two workers share one."""
        share = self.gpus // self.workers_per_job
        return {**({"GPU": float(share)} if share else {}), **self.resources}
