"""Slurm's environment variables: those that its commands must not get, and those of a job."""

from collections.abc import Mapping

from ...model.units import MIB
from ..environment import Variables
from ..site import OwnJob
from .values import whole

VARIABLES = Variables(
    steering=(
        *("SLURM_*", "SLURMD_*", "SRUN_*", "SALLOC_*", "SBATCH_*"),
        *("SQUEUE_*", "SINFO_*", "SACCT_*", "SCONTROL_*", "SCANCEL_*", "PMI*"),
    ),
    finding=("SLURM_CONF", "SLURM_CONF_SERVER", "SLURM_JWT", "SLURM_CLUSTERS"),
    job_id="SLURM_JOB_ID",
    fixed={"SLURM_TIME_FORMAT": "%s"},  # seconds since the epoch: no time zone to guess
    handed_on_by="sbatch",
)


def inherited_fields(variables: Mapping[str, str]) -> dict[str, str]:
    """`SBATCH_ACCOUNT` and its like, which sites tell users to export.

    They are kept from sbatch, where they would override the script.
    """
    given = {f: variables.get(f"SBATCH_{f.upper()}") for f in ("account", "partition", "qos")}
    return {field: value for field, value in given.items() if value}


def own_job(variables: Mapping[str, str]) -> OwnJob:
    def number(name: str) -> int:
        return whole(variables.get(name, "")) or 0

    cores = number("SLURM_CPUS_ON_NODE")
    memories = (
        number("SLURM_MEM_PER_NODE") * MIB,
        number("SLURM_MEM_PER_CPU") * cores * MIB,
        number("SLURM_MEM_PER_GPU") * number("SLURM_GPUS_ON_NODE") * MIB,
    )
    memory = min(filter(None, memories), default=None)
    return OwnJob(variables.get("SLURM_JOB_ID"), cores or None, memory)
