"""Which of Jupyter's environment variables go on to schedulers, jobs and cells."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase

from ..model.settings import Settings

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


@dataclass(frozen=True)
class Variables:
    """The variables that mean something to one batch system."""

    #: Patterns of those that override a job's script, filter a query, or describe one of its jobs.
    steering: Sequence[str] = ()
    finding: Sequence[str] = ()  # those among them by which its commands find it
    job_id: str = ""  # has the id of the job that a process runs in
    fixed: Mapping[str, str] = field(default_factory=dict)  # so that its answers can be read
    submitting: Mapping[str, str] = field(default_factory=dict)  # for the submit command alone
    handed_on_by: str | None = None  # the command that gives its own variables to a job

    def for_jobs(self, variables: Mapping[str, str], settings: Settings) -> dict[str, str]:
        job_scratch = ("TMPDIR", "TMP") if self.job_id in variables else ()
        dropped = (*PRIVATE, *self.steering, *THIS_HOST, *job_scratch)
        return without(variables, dropped, self.finding, settings)

    def for_commands(self, variables: Mapping[str, str], settings: Settings) -> dict[str, str]:
        return {**self.for_jobs(variables, settings), **self.fixed}
