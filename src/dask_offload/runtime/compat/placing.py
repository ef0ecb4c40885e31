"""The internals by which Dask's scheduler chooses workers, made to keep to leases and pools.

Runs in the scheduler. No task gets a hidden resource for this, since Dask would then stop queuing
root tasks.
"""

# mypy: allow-untyped-calls

from __future__ import annotations

import functools
import time
from collections.abc import Callable, Collection
from typing import TYPE_CHECKING, Any

from distributed import Scheduler
from distributed.core import Status
from distributed.scheduler import TaskState, WorkerState

if TYPE_CHECKING:
    from ..jobs.pools import Pools


def _around(owner: object, name: str) -> Callable[[Callable[..., Any]], None]:
    """Put a function in the place of that method. It gets the method as its first argument."""
    return lambda function: setattr(owner, name, functools.partial(function, getattr(owner, name)))


def keep_tasks_off(
    scheduler: Scheduler,
    leased: Collection[WorkerState],
    has_room: Callable[[WorkerState, TaskState | None], bool],
) -> None:
    """`has_room` is asked of each worker in `leased`, for a task or for any plain one."""

    @_around(scheduler, "valid_workers")
    def valid_workers(dasks: Any, task: TaskState) -> Any:
        valid = dasks(task)
        if not leased or task.worker_restrictions or task.host_restrictions:
            return valid
        full = {worker for worker in leased if not has_room(worker, task)}
        return (scheduler.running if valid is None else valid) - full if full else valid

    @_around(scheduler, "check_idle_saturated")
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


def keep_to_pools(scheduler: Scheduler, pools: Pools) -> None:
    """Apply the pools' rules to each of the ways in which Dask gives a worker something."""
    _on_tasks(scheduler, pools)
    _on_root_tasks(scheduler, pools)
    _on_shuffles(scheduler, pools)
    _on_data(scheduler, pools)


def _on_tasks(scheduler: Scheduler, pools: Pools) -> None:
    @_around(scheduler, "valid_workers")
    def valid_workers(dasks: Any, task: TaskState) -> Any:
        valid = dasks(task)
        if valid is None:
            return scheduler.running - pools.reserved if pools.reserved else None
        if not valid and task.loose_restrictions:
            return {worker for worker in scheduler.running if pools.may_run(task, worker)}
        return valid

    # With `allow_other_workers`, these two fall back on any worker at all.
    @_around(scheduler, "decide_worker_non_rootish")
    def decide(dasks: Any, task: TaskState) -> Any:
        worker = dasks(task)
        return worker if worker and pools.may_run(task, worker) else None

    if stealing := scheduler.extensions.get("stealing"):

        @_around(stealing, "move_task_request")
        def steal(dasks: Any, task: TaskState, victim: WorkerState, thief: WorkerState) -> Any:
            return dasks(task, victim, thief) if pools.may_run(task, thief) else "refused"


def _on_root_tasks(scheduler: Scheduler, pools: Pools) -> None:
    """These have no restrictions, so Dask never asks which workers are valid."""

    @_around(scheduler, "check_idle_saturated")
    def check_idle(dasks: Any, worker: WorkerState, *args: Any, **kwargs: Any) -> None:
        dasks(worker, *args, **kwargs)
        if worker in pools.reserved:
            scheduler.idle_task_count.discard(worker)  # those that the queue feeds

    @_around(scheduler, "decide_worker_rootish_queuing_disabled")
    def decide(dasks: Any, task: TaskState) -> Any:
        idle, running = scheduler.idle, scheduler.running
        scheduler.idle = {key: each for key, each in idle.items() if each not in pools.reserved}
        scheduler.running = running - pools.reserved
        try:
            return dasks(task)
        finally:
            scheduler.idle, scheduler.running = idle, running


def _on_shuffles(scheduler: Scheduler, pools: Pools) -> None:
    """A shuffle pins its output to those workers that its barrier names, or else to any."""

    @_around(scheduler.plugins["shuffle"], "_calculate_worker_for")
    def pin(dasks: Any, spec: Any) -> Any:
        from distributed.shuffle._core import barrier_key

        barrier = scheduler.tasks[barrier_key(spec.id)]
        given = barrier.worker_restrictions
        if not given:
            able = [each for each in scheduler.workers.values() if pools.may_run(barrier, each)]
            running = [each for each in able if each in scheduler.running]
            barrier.worker_restrictions = {each.address for each in running or able}
        try:
            return dasks(spec)
        finally:
            barrier.worker_restrictions = given


def _on_data(scheduler: Scheduler, pools: Pools) -> None:
    def among_plain_workers(dasks: Any) -> Any:
        def handle(comm: Any, workers: Any = None, **arguments: Any) -> Any:
            if workers is None and pools.reserved:
                plain = [each.address for each in scheduler.running - pools.reserved]
                workers = plain or None
            return dasks(workers=workers, **arguments)

        return handle

    for name in ("rebalance", "replicate"):
        scheduler.handlers[name] = among_plain_workers(scheduler.handlers[name])

    def for_direct_scatter(workers: Any = None) -> dict[str, int]:
        threads = scheduler.get_ncores_running(workers)
        barred = {each.address for each in pools.reserved} if workers is None else set()
        return {address: count for address, count in threads.items() if address not in barred}

    scheduler.handlers["ncores_running"] = for_direct_scatter

    @_around(scheduler.extensions["amm"], "_find_recipient")
    def find_recipient(dasks: Any, task: TaskState, candidates: Any, pending: Any) -> Any:
        successors = pools.successors(task.who_has or ()) if candidates is None else candidates
        return dasks(task, successors, pending)
