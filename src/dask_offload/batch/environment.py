"""Which of Jupyter's environment variables go on to schedulers, jobs and cells."""

from collections.abc import Mapping, Sequence
from fnmatch import fnmatchcase

from ..model.settings import Settings
from .kinds import batch_systems

#: Jupyter's credentials, and Dask settings that would point a new cluster at another one.
PRIVATE = (
    "JUPYTERHUB_*",
    "JPY_*",
    "JUPYTER_TOKEN*",
    "JUPYTER_GATEWAY_AUTH_TOKEN",
    "DASK_OFFLOAD_*",
    "DASK_SCHEDULER_ADDRESS",
)
THIS_HOST = (
    *("CUDA_VISIBLE_DEVICES", "ROCR_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES", "GPU_DEVICE_ORDINAL"),
    "XDG_RUNTIME_DIR",
)


def without(
    variables: Mapping[str, str], dropped: Sequence[str], kept: Sequence[str], settings: Settings
) -> dict[str, str]:
    """Leave out what matches `dropped` and not `kept`. The settings add patterns to both."""

    def matches(name: str, *patterns: str) -> bool:
        return any(fnmatchcase(name, pattern) for pattern in patterns)

    return {
        name: value
        for name, value in variables.items()
        if matches(name, *kept, *settings.keep_variables)
        or not matches(name, *dropped, *settings.drop_variables)
    }


def kept_from_cells(settings: Settings) -> tuple[list[str], list[str]]:
    """Patterns of the variables that do not go with an offloaded cell, and of the exceptions."""
    steering = (pattern for system in batch_systems() for pattern in system.steering_variables)
    return [*PRIVATE, *steering, *THIS_HOST, *settings.drop_variables], settings.keep_variables
