"""The internals by which Dask's scheduler chooses workers, made to keep to pools.

Runs in the scheduler of a cluster that has pools. No task gets a hidden resource for this, since
Dask would then stop queuing root tasks.
"""

# mypy: allow-untyped-calls

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable
from typing import Any, Protocol

from distributed import Scheduler
from distributed.scheduler import TaskState, WorkerState


class Rules(Protocol):
    """Where tasks and results may go."""

    #: The workers that take no plain task, and no data that is not meant for them.
    reserved: set[WorkerState]

    def may_run(self, task: TaskState, worker: WorkerState) -> bool: ...

    def successors(self, holders: Iterable[WorkerState]) -> set[WorkerState]: ...


def around(owner: object, name: str) -> Callable[[Callable[..., Any]], None]:
    """Put a function in the place of that method. It gets the method as its first argument."""
    return lambda function: setattr(owner, name, functools.partial(function, getattr(owner, name)))


def enforce(scheduler: Scheduler, rules: Rules) -> None:
    """Apply the rules to each of the ways in which Dask gives a worker something."""
    _on_tasks(scheduler, rules)
    _on_root_tasks(scheduler, rules)
    _on_shuffles(scheduler, rules)
    _on_data(scheduler, rules)


def _on_tasks(scheduler: Scheduler, rules: Rules) -> None:
    @around(scheduler, "valid_workers")
    def valid_workers(dasks: Any, task: TaskState) -> Any:
        valid = dasks(task)
        if valid is None:
            return scheduler.running - rules.reserved if rules.reserved else None
        if not valid and task.loose_restrictions:
            return {worker for worker in scheduler.running if rules.may_run(task, worker)}
        return valid

    # With `allow_other_workers`, these two fall back on any worker at all.
    @around(scheduler, "decide_worker_non_rootish")
    def decide(dasks: Any, task: TaskState) -> Any:
        worker = dasks(task)
        return worker if worker and rules.may_run(task, worker) else None

    if stealing := scheduler.extensions.get("stealing"):

        @around(stealing, "move_task_request")
        def steal(dasks: Any, task: TaskState, victim: WorkerState, thief: WorkerState) -> Any:
            return dasks(task, victim, thief) if rules.may_run(task, thief) else "refused"


def _on_root_tasks(scheduler: Scheduler, rules: Rules) -> None:
    """These have no restrictions, so Dask never asks which workers are valid."""

    @around(scheduler, "check_idle_saturated")
    def check_idle(dasks: Any, worker: WorkerState, *args: Any, **kwargs: Any) -> None:
        dasks(worker, *args, **kwargs)
        if worker in rules.reserved:
            scheduler.idle_task_count.discard(worker)  # those that the queue feeds

    @around(scheduler, "decide_worker_rootish_queuing_disabled")
    def decide(dasks: Any, task: TaskState) -> Any:
        idle, running = scheduler.idle, scheduler.running
        scheduler.idle = {key: each for key, each in idle.items() if each not in rules.reserved}
        scheduler.running = running - rules.reserved
        try:
            return dasks(task)
        finally:
            scheduler.idle, scheduler.running = idle, running


def _on_shuffles(scheduler: Scheduler, rules: Rules) -> None:
    """A shuffle pins its output to those workers that its barrier names, or else to any."""

    @around(scheduler.plugins["shuffle"], "_calculate_worker_for")
    def pin(dasks: Any, spec: Any) -> Any:
        from distributed.shuffle._core import barrier_key

        barrier = scheduler.tasks[barrier_key(spec.id)]
        given = barrier.worker_restrictions
        if not given:
            able = [each for each in scheduler.workers.values() if rules.may_run(barrier, each)]
            staying = [each for each in able if each in scheduler.running]
            barrier.worker_restrictions = {each.address for each in staying or able}
        try:
            return dasks(spec)
        finally:
            barrier.worker_restrictions = given


def _on_data(scheduler: Scheduler, rules: Rules) -> None:
    def among_plain_workers(dasks: Any) -> Any:
        def handle(comm: Any, workers: Any = None, **arguments: Any) -> Any:
            if workers is None and rules.reserved:
                plain = [each.address for each in scheduler.running - rules.reserved]
                workers = plain or None
            return dasks(workers=workers, **arguments)

        return handle

    for name in ("rebalance", "replicate"):
        scheduler.handlers[name] = among_plain_workers(scheduler.handlers[name])

    def for_direct_scatter(workers: Any = None) -> dict[str, int]:
        threads = scheduler.get_ncores_running(workers)
        barred = {each.address for each in rules.reserved} if workers is None else set()
        return {address: count for address, count in threads.items() if address not in barred}

    scheduler.handlers["ncores_running"] = for_direct_scatter

    @around(scheduler.extensions["amm"], "_find_recipient")
    def find_heir(dasks: Any, task: TaskState, candidates: Any, pending: Any) -> Any:
        successors = rules.successors(task.who_has or ()) if candidates is None else candidates
        return dasks(task, successors, pending)
