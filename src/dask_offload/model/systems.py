"""The batch systems, as far as they are known without loading any. Pure."""

from typing import NamedTuple

from .spec import Kind


class Known(NamedTuple):
    """What a batch system is called, and how it is recognised."""

    name: str
    queue: str  # its word for `partition`
    cluster_class: str  # dask-jobqueue's
    lacks: tuple[str, ...]  # fields of a spec
    #: Its submit command, and one that neither another system nor Slurm's imitations of it have.
    commands: tuple[str, ...]
    job_variable: str  # is set inside each of its jobs


#: Where a machine has several, the first is the usual one.
SYSTEMS: dict[Kind, Known] = {
    "slurm": Known("Slurm", "partition", "SLURMCluster", (), ("sbatch",), "SLURM_JOB_ID"),
    "pbs": Known(
        "PBS",
        "queue",
        "PBSCluster",
        ("qos", "constraint", "reservation"),
        ("qsub", "qselect", "pbsnodes"),
        "PBS_JOBID",
    ),
    "lsf": Known(
        "LSF", "queue", "LSFCluster", ("qos", "constraint"), ("bsub", "bqueues"), "LSB_JOBID"
    ),
    "sge": Known(
        "Grid Engine",
        "queue",
        "SGECluster",
        ("qos", "constraint", "nodes"),
        ("qsub", "qconf"),
        "SGE_TASK_ID",
    ),
}
