"""The internals by which Dask's scheduler leaves room for leases, and shows them."""

# mypy: allow-untyped-calls

from __future__ import annotations

import time
from collections.abc import Callable, Collection
from typing import Any

from distributed import Scheduler
from distributed.core import Status
from distributed.scheduler import TaskState, WorkerState

from .placing import around


def keep_tasks_off(
    scheduler: Scheduler,
    leased: Collection[WorkerState],
    has_room: Callable[[WorkerState, TaskState | None], bool],
) -> None:
    """`has_room` is asked of each worker in `leased`, for a task or for any plain one."""

    @around(scheduler, "valid_workers")
    def valid_workers(dasks: Any, task: TaskState) -> Any:
        valid = dasks(task)
        if not leased or task.worker_restrictions or task.host_restrictions:
            return valid
        full = {worker for worker in leased if not has_room(worker, task)}
        return (scheduler.running if valid is None else valid) - full if full else valid

    @around(scheduler, "check_idle_saturated")
    def check_idle(dasks: Any, worker: WorkerState, *args: Any, **kwargs: Any) -> None:
        dasks(worker, *args, **kwargs)
        if worker in leased and not has_room(worker, None):
            scheduler.idle.pop(worker.address, None)  # those that steal
            scheduler.idle_task_count.discard(worker)  # and those that the queue feeds


def offer_tasks(scheduler: Scheduler, worker: WorkerState) -> None:
    """That worker's room has changed."""
    scheduler.check_idle_saturated(worker)
    if worker.status == Status.running and (scheduler.unrunnable or scheduler.queued):
        stimulus = f"offload-lease-{time.time()}"
        scheduler.transitions(
            scheduler.bulk_schedule_unrunnable_after_adding_worker(worker), stimulus
        )
        scheduler.stimulus_queue_slots_maybe_opened(stimulus_id=stimulus)


def moment(scheduler: Scheduler) -> int:
    """A number that stays the same until some task changes its state."""
    return scheduler.transition_counter


def draw_on_task_stream(
    scheduler: Scheduler, name: str, row: str, start: float, stop: float
) -> None:
    """Add a bar, if that plot has ever been opened. It names a bar up to the first lone hyphen."""
    if stream := scheduler.plugins.get("task-stream"):
        key = name.replace("-", "\N{NON-BREAKING HYPHEN}")
        spans = [{"action": "compute", "start": start, "stop": stop}]
        bar = {"worker": row, "thread": name, "status": "OK", "startstops": spans}
        stream.transition(key, "processing", "memory", stimulus_id="offload-lease", **bar)
