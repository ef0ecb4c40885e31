"""`time_left` and `Requeue`, with which a task goes on in a later job. Runs on a worker."""

from __future__ import annotations

import math
import os
import time
from pathlib import Path

DEADLINE_VARIABLE = "DASK_OFFLOAD_DEADLINE"
#: Names a file in which the launcher keeps the deadline, since Slurm may move it.
DEADLINE_FILE_VARIABLE = "DASK_OFFLOAD_DEADLINE_FILE"
REQUEUE_MARK = "dask_offload.Requeue"


def time_left() -> float:
    """The seconds that this task's job has left. Infinite without a walltime, or outside a job."""
    try:
        deadline = float(Path(os.environ[DEADLINE_FILE_VARIABLE]).read_bytes())
    except (KeyError, OSError, ValueError):
        deadline = float(os.environ.get(DEADLINE_VARIABLE, math.inf))
    return max(0.0, deadline - time.time())


class Requeue(Exception):
    """Raise it in a task, after saving a checkpoint, to run the task again on a later job.

    The task's future stays valid. The job that it ran on takes no more tasks and is given back.
    """

    def __repr__(self) -> str:
        # The scheduler knows the exception by this text, since it does not unpickle errors.
        return f"{REQUEUE_MARK}({', '.join(map(repr, self.args))})"


# Pickles name them `dask_offload.*`, which the stand-in module serves where the package is absent.
time_left.__module__ = Requeue.__module__ = "dask_offload"
