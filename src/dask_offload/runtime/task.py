"""`time_left` and `Requeue`, with which a task or a cell goes on in a later job. Runs there."""

from __future__ import annotations

import contextlib
import math
import os
import time
from pathlib import Path

DEADLINE_VARIABLE = "DASK_OFFLOAD_DEADLINE"
#: Names a file in which the launcher keeps the deadline, since Slurm may move it.
DEADLINE_FILE_VARIABLE = "DASK_OFFLOAD_DEADLINE_FILE"
REQUEUE_MARK = "dask_offload.Requeue"


def read_deadline(file: Path) -> float:
    """Raises OSError and ValueError."""
    return float(file.read_bytes())


def write_deadline(file: Path, deadline: float) -> None:
    """In place and at one length, which needs no more room and never leaves it half written."""
    with contextlib.suppress(OSError):
        descriptor = os.open(file, os.O_WRONLY | os.O_CREAT, 0o600)
        try:
            os.write(descriptor, b"%20.1f" % deadline)
        finally:
            os.close(descriptor)


def time_left() -> float:
    """The seconds that this task's job has left. Infinite without a walltime, or outside a job.

    In a cell, the seconds until it is interrupted, which leaves time to save what it has done.
    """
    try:
        deadline = read_deadline(Path(os.environ[DEADLINE_FILE_VARIABLE]))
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
