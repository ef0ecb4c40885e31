"""Errors for tasks that keep being cut off, in words that say what to change."""

from __future__ import annotations

from distributed.scheduler import KilledWorker, TaskState, WorkerState


def killed(task: TaskState, worker: WorkerState, message: str) -> Exception:
    # Defined here so that it is pickled by value: the client cannot import this module.
    class TaskKilled(KilledWorker):
        def __str__(self) -> str:
            return message

    TaskKilled.__module__, TaskKilled.__qualname__ = "dask_offload", "TaskKilled"
    return TaskKilled(task.key, worker.clean(), 0)


def outlasted_walltime(task: TaskState, walltime: int | None) -> str:
    limit = "its job's walltime"
    if walltime:
        length = f"{walltime // 60} min" if walltime % 60 == 0 else f"{walltime} s"
        limit = f"the walltime of {length}"
    return (
        f"Task {task.key!r} does not finish within {limit}. Ask for a longer walltime, or have "
        "the task save a checkpoint and raise dask_offload.Requeue when time_left() runs low."
    )
