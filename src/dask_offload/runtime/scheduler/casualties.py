"""Errors for tasks that keep being cut off, in words that say what to change."""

from __future__ import annotations

import signal
from dataclasses import dataclass

from distributed.scheduler import KilledWorker, TaskState, WorkerState

from ..launch import Launch


def killed(task: TaskState, worker: WorkerState, message: str) -> Exception:
    # Defined here so that it is pickled by value: the client cannot import this module.
    class TaskKilled(KilledWorker):
        def __str__(self) -> str:
            return message

    TaskKilled.__module__, TaskKilled.__qualname__ = "dask_offload", "TaskKilled"
    return TaskKilled(task.key, worker.clean(), 0)


def _size(size: int) -> str:
    return f"{round(size / 2**30, 1):g} GiB" if size >= 2**30 else f"{size // 2**20} MiB"


@dataclass(frozen=True)
class Death:
    """How a worker's process ended, as its nanny saw it."""

    code: int | None
    over_memory: bool

    @property
    def may_be_memory(self) -> bool:
        # The kernel kills without a word, and not every system counts those kills where we can see.
        return self.over_memory or self.code == -signal.SIGKILL

    def cause(self, worker: WorkerState) -> str:
        """To follow "the worker"."""
        limit = f"the limit is {_size(worker.memory_limit)} per worker"
        if self.over_memory:
            return f"ran out of memory ({limit})"
        if self.may_be_memory:
            return f"was killed, which most often means that it ran out of memory ({limit})"
        if self.code is not None and self.code < 0:
            return f"died ({signal.strsignal(-self.code)})"
        return f"exited with code {self.code}"

    def advice(self, launch: Launch) -> str:
        if not self.may_be_memory:
            return "The job's log may say why."
        fewer = " or fewer workers_per_job" if launch.workers > 1 else ""
        return f"Ask for more memory{fewer}, or work on smaller pieces."
