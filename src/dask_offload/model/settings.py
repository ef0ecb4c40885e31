"""A site's settings: `c.DaskOffload.<field>` in Jupyter's config. Runs in the Jupyter server."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, Field

from ..runtime.runs.metric_parser import compile_pattern
from .errors import Invalid, Problem
from .fields import Bytes, Line, Name, Verbatim, Whole
from .spec import MAX_JOBS, Options
from .validation import Request, parse

Port = Annotated[Whole, Field(ge=1, le=65535)]
Command = Literal[
    "sbatch", "squeue", "scancel", "sinfo", "scontrol", "sacct", "sacctmgr",
    "qsub", "qstat", "qdel", "qselect", "pbsnodes", "qconf", "qacct",
    "bsub", "bjobs", "bkill", "bqueues", "bhosts", "bmgroup", "lshosts",
]  # fmt: skip
ResourceName = Annotated[str, Field(pattern=r"^[A-Za-z_][A-Za-z0-9_]{0,63}$")]


def _one_host(text: str) -> str:
    if text.startswith("-") or len(text.split()) > 1:
        raise ValueError("It must be one host, or user@host. Put ssh's options in ~/.ssh/config.")
    return text


def _finds_metrics(text: str) -> str:
    compile_pattern(text)
    return text


class Definition(Options):
    """A cluster that config defines: a spec without its name."""

    profile: Line | None = None
    start: bool = False  # with each start of Jupyter


class Settings(Request):
    """The type and default of each setting. `server/traits.py` has their help texts."""

    profiles: dict[Line, Options] = Field({})
    clusters: dict[Name, Definition] = Field({})
    slurm_defaults: Options = Options()
    pbs_defaults: Options = Options()
    lsf_defaults: Options = Options()
    sge_defaults: Options = Options()
    local_defaults: Options = Options()
    max_jobs: Annotated[Whole, Field(ge=1, le=MAX_JOBS)] = MAX_JOBS
    max_clusters: Annotated[Whole, Field(ge=1)] = 100
    memory_option: Literal["mem", "mem-per-cpu", "mem-per-gpu", "none"] = "mem"
    gpu_option: Literal["gres", "gpus", "gpus-per-node"] = "gres"
    memory_resource: ResourceName | None = None
    memory_per: Literal["job", "core"] | None = None
    gpu_resource: ResourceName | None = None
    gpus_per: Literal["job", "core"] = "job"
    gpu_type_resource: ResourceName | None = None
    parallel_environment: Annotated[str, Field(pattern=r"^[A-Za-z0-9_*][\w.*-]{0,63}$")] = "smp"
    omit_options: list[Line] = Field([])
    commands: dict[Command, Line] = Field({})
    submit_host: Annotated[Line, AfterValidator(_one_host)] | None = None
    slurm_timeout: Annotated[float, Field(gt=0, le=600)] = 30
    drop_variables: list[Line] = Field([])
    keep_variables: list[Line] = Field([])
    shell: Line = "/usr/bin/env bash"
    launch_prefix: list[Line] = Field([])
    state_directory: Line | None = None
    log_directory: Line | None = None
    metric_pattern: Annotated[Verbatim, AfterValidator(_finds_metrics)] | None = None
    store_directory: Line | None = None
    store_limit: Bytes | None = None
    scheduler_ports: tuple[Port, Port] | None = None
    tls: bool = True


def read_settings(given: Mapping[str, Any]) -> tuple[Settings, list[Problem]]:
    """A broken setting is named in a problem and left out, so that Jupyter still starts."""
    good: dict[str, Any] = {}
    problems = []
    for name, value in given.items():
        # One bad entry should not take the others with it.
        several = name in ("profiles", "clusters") and isinstance(value, dict)
        for part in [{key: entry} for key, entry in value.items()] if several else [value]:
            try:
                parse(Settings, {name: part})
            except Invalid as error:
                problems += [Problem(f"DaskOffload.{p.field}", p.message) for p in error.problems]
            else:
                good[name] = {**good.get(name, {}), **part} if several else part
    return parse(Settings, good), problems
