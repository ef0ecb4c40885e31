"""Slurm behind the interface: each part of it, and the module that does the work.

Runs in the Jupyter server.
"""

from ...model.settings import Settings
from ...model.spec import Resolved
from ..explanations import Cause, Explanation
from ..jobs import KnownJob
from ..system import BatchConnection, BatchSystem
from . import directives, environment, explain
from .connection import SlurmConnection
from .options import sbatch_options

# srun of Slurm 22.05 and 23.02 gives its task one core, unless it is told again.
_CORES_FOR_SRUN = 'export SRUN_CPUS_PER_TASK="${SLURM_CPUS_PER_TASK:-$SLURM_CPUS_ON_NODE}"'

_MEMORY_VARIABLES = {
    "job": "SLURM_MEM_PER_NODE",
    "core": "SLURM_MEM_PER_CPU",
    "gpu": "SLURM_MEM_PER_GPU",
}
_MENDS = {
    r"slurm (does not answer|is not answering).*(\bssh\b|the connection to)|submit_host": (
        "Slurm's commands run on c.DaskOffload.submit_host. `ssh -o BatchMode=yes HOST sinfo` must "
        "work from here. With a second factor, share one login by ControlMaster in ~/.ssh/config."
    ),
    r"refused the job.*(permission denied|(this|that) (host|node)|login node)": (
        "If this host may not submit jobs, set c.DaskOffload.submit_host to one that may."
    ),
    r"refused the job.*--mem\b": "Set c.DaskOffload.memory_option to what the site wants.",
    r"refused the job.*--(gres|gpus)\b": "Set c.DaskOffload.gpu_option to what the site wants.",
}


class SlurmSystem(BatchSystem):
    """Jobs are submitted with sbatch."""

    name = "Slurm"
    out_of_time = "TIMEOUT"

    id_forms = ("${SLURM_ARRAY_JOB_ID}_${SLURM_ARRAY_TASK_ID}", "$SLURM_JOB_ID")
    node_variable = "SLURMD_NODENAME"
    end_variable = "SLURM_JOB_END_TIME"  # since 23.02
    memory_variables = _MEMORY_VARIABLES
    steering_variables = environment.STEERS_SLURM
    finding_variables = environment.FINDS_SLURM
    inherited_from = "an SBATCH_ variable in Jupyter's environment"

    mend_absence = (
        "If there is Slurm here, start the server where sbatch is on PATH (`module load "
        "slurm`), or set c.DaskOffload.commands. If it is on another host, set "
        "c.DaskOffload.submit_host."
    )
    mend_silence = "Try `sinfo`. If that fails too, tell the site's staff."
    mends = _MENDS

    read_directives = staticmethod(directives.sort_directives)
    inherited_fields = staticmethod(environment.inherited_fields)
    own_job = staticmethod(environment.own_job)
    environment = staticmethod(environment.slurm_environment)

    explain_pending = staticmethod(explain.explain_pending)
    explain_running = staticmethod(explain.explain_running)
    explain_refusal = staticmethod(explain.explain_refusal)
    is_held = staticmethod(explain.is_held)
    is_suspended = staticmethod(explain.is_suspended)
    is_submit_limit = staticmethod(explain.is_submit_limit)

    def connect(self, settings: Settings, host: str) -> BatchConnection:
        return SlurmConnection(settings)

    def header(self, job: Resolved, settings: Settings) -> list[str]:
        return [f"#SBATCH {option}" for option in sbatch_options(job, settings)]

    def setup(self, settings: Settings) -> list[str]:
        return [_CORES_FOR_SRUN] if settings.launch_prefix else []

    def cause_of_end(self, job: KnownJob) -> Cause:
        return explain.CAUSES.get(explain.end_state(job), "other")

    def explain_end(self, job: KnownJob, asked: Resolved) -> Explanation:
        return explain.explain_end(explain.end_state(job), job.exit_code, job.signal, asked)


SYSTEM = SlurmSystem()
