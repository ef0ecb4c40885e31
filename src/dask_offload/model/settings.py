"""A site's settings: `c.DaskOffload.<field>` in Jupyter's config."""

from typing import Annotated, Literal

from pydantic import Field

from .fields import Line, Name, Whole
from .spec import MAX_JOBS, Options
from .validation import Request

Port = Annotated[Whole, Field(ge=1, le=65535)]
SlurmCommand = Literal["sbatch", "squeue", "scancel", "sinfo", "scontrol", "sacct", "sacctmgr"]


class Definition(Options):
    """A cluster that config defines: a spec without its name."""

    profile: Line | None = None
    start: bool = False  # with each start of Jupyter


class Settings(Request):
    profiles: dict[Line, Options] = Field({}, description="Presets by name, each part of a spec.")
    clusters: dict[Name, Definition] = Field(
        {}, description="Clusters that each user finds ready, by name. 'start': True starts one."
    )
    slurm_defaults: Options = Field(Options(), description="Spec defaults for Slurm clusters.")
    local_defaults: Options = Field(Options(), description="Spec defaults for Local clusters.")
    max_jobs: Annotated[Whole, Field(ge=1, le=MAX_JOBS)] = Field(
        MAX_JOBS, description="The most jobs that one cluster may ask for."
    )
    max_clusters: Annotated[Whole, Field(ge=1)] = Field(
        100, description="The most clusters that one user may have running at once."
    )
    memory_option: Literal["mem", "mem-per-cpu", "mem-per-gpu", "none"] = Field(
        "mem", description="The sbatch option that asks for memory. Dask keeps its limit anyway."
    )
    gpu_option: Literal["gres", "gpus", "gpus-per-node"] = Field(
        "gres", description="The sbatch option that asks for GPUs."
    )
    omit_options: list[Line] = Field(
        [], description="Long sbatch options to leave out of job scripts, such as '--nodes'."
    )
    commands: dict[SlurmCommand, Line] = Field(
        {}, description="Paths of Slurm commands that are not on PATH, by command."
    )
    slurm_timeout: Annotated[float, Field(gt=0, le=600)] = Field(
        30, description="Seconds to wait for a Slurm command before Slurm counts as out of reach."
    )
    drop_variables: list[Line] = Field(
        [], description="More variables of Jupyter's to keep from jobs. '*' matches any text."
    )
    keep_variables: list[Line] = Field(
        [], description="Variables to pass on that would be dropped. '*' matches any text."
    )
    shell: Line = Field(
        "/usr/bin/env bash", description="What runs job scripts, such as '/bin/bash -l'."
    )
    launch_prefix: list[Line] = Field(
        [], description="Words put before Python in a Slurm job: srun, or a container runtime."
    )
    state_directory: Line | None = Field(
        None,
        description="Where records and keys are kept. Compute nodes must see it. "
        "Default: dask-offload in Jupyter's data folder.",
    )
    log_directory: Line | None = Field(
        None, description="Where logs go, one folder a cluster. Default: beside the record."
    )
    scheduler_ports: tuple[Port, Port] | None = Field(
        None, description="The first and last port that a scheduler may listen on. Default: any."
    )
    tls: bool = Field(
        True, description="Mutual TLS. Without it, anyone on the network can run code as the user."
    )
