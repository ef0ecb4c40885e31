"""`time_left` and `Requeue`, with which a task goes on in a later job. Runs on a worker."""

from __future__ import annotations

import math
import os
import time

DEADLINE_VARIABLE = "DASK_OFFLOAD_DEADLINE"
REQUEUE_MARK = "dask_offload.Requeue"


def time_left() -> float:
    """The seconds that this task's job has left. Infinite without a walltime, or outside a job."""
    return max(0.0, float(os.environ.get(DEADLINE_VARIABLE, math.inf)) - time.time())


class Requeue(Exception):
    """Raise it in a task, after saving a checkpoint, to run the task again on a later job.

    The task's future stays valid. The job that it ran on takes no more tasks and is given back.
    """

    def __repr__(self) -> str:
        # The scheduler knows the exception by this text, since it does not unpickle errors.
        return f"{REQUEUE_MARK}({', '.join(map(repr, self.args))})"


# Pickles name them `dask_offload.*`, which the stand-in module serves where the package is absent.
time_left.__module__ = Requeue.__module__ = "dask_offload"
