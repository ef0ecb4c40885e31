"""Which of Jupyter's environment variables go on to schedulers, jobs and Slurm's commands.

Runs in the Jupyter server.
"""

from collections.abc import Mapping, Sequence
from fnmatch import fnmatchcase

from .settings import Settings

# Jupyter's credentials, and Dask settings that would point a new cluster at another one.
_PRIVATE = (
    "JUPYTERHUB_*",
    "JPY_*",
    "JUPYTER_TOKEN*",
    "JUPYTER_GATEWAY_AUTH_TOKEN",
    "DASK_OFFLOAD_*",
    "DASK_SCHEDULER_ADDRESS",
)
#: These override a job script, filter a query's output, or describe the job Jupyter runs in.
STEERS_SLURM = (
    *("SLURM_*", "SLURMD_*", "SRUN_*", "SALLOC_*", "SBATCH_*"),
    *("SQUEUE_*", "SINFO_*", "SACCT_*", "SCONTROL_*", "SCANCEL_*", "PMI*"),
)
FINDS_SLURM = ("SLURM_CONF", "SLURM_CONF_SERVER", "SLURM_JWT", "SLURM_CLUSTERS")
TIME_FORMAT = {"SLURM_TIME_FORMAT": "%s"}  # seconds since the epoch: no time zone to guess
_THIS_HOST = (
    *("CUDA_VISIBLE_DEVICES", "ROCR_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES", "GPU_DEVICE_ORDINAL"),
    "XDG_RUNTIME_DIR",
)


def _without(
    variables: Mapping[str, str], dropped: Sequence[str], settings: Settings
) -> dict[str, str]:
    def matches(name: str, *patterns: str) -> bool:
        return any(fnmatchcase(name, pattern) for pattern in patterns)

    return {
        name: value
        for name, value in variables.items()
        if matches(name, *FINDS_SLURM, *settings.keep_variables)
        or not matches(name, *dropped, *settings.drop_variables)
    }


def kept_from_cells(settings: Settings) -> tuple[list[str], list[str]]:
    """Patterns of the variables that do not go with an offloaded cell, and of the exceptions."""
    return [
        *_PRIVATE,
        *STEERS_SLURM,
        *_THIS_HOST,
        *settings.drop_variables,
    ], settings.keep_variables


def local_environment(variables: Mapping[str, str], settings: Settings) -> dict[str, str]:
    """The variables for processes on this host, which stay inside Jupyter's own Slurm job."""
    return _without(variables, _PRIVATE, settings)


def slurm_environment(variables: Mapping[str, str], settings: Settings) -> dict[str, str]:
    """The variables for Slurm's commands, and so for the jobs that sbatch makes."""
    job_scratch = ("TMPDIR",) if "SLURM_JOB_ID" in variables else ()
    kept = _without(variables, (*_PRIVATE, *STEERS_SLURM, *_THIS_HOST, *job_scratch), settings)
    return kept | TIME_FORMAT
