"""Which pool each task belongs in, and each worker. Runs in the scheduler.

A cluster without pools is one with only the main pool, which takes every task.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import Any

from distributed import Scheduler
from distributed.scheduler import TaskState, WorkerState

from ..launch import Launch
from ..pools import MAIN, can_meet, named_pools, pool_resource
from ..protocol.server import PoolOrders


class Pools:
    """A plain task is one that asks for no resources."""

    def __init__(self, launch: Launch) -> None:
        # Those without a GPU first, which is the order in which they are asked for jobs.
        self.shapes = dict(sorted(launch.all_pools.items(), key=lambda pool: pool[1].has_gpu))
        cheap = [name for name, shape in self.shapes.items() if not shape.has_gpu]
        self.plain = cheap or list(self.shapes)
        self.orders: Mapping[str, PoolOrders] = {}  # the server's latest
        self.reserved: set[WorkerState] = set()  # the workers of the other pools
        self.running: set[WorkerState] = set()  # the scheduler's own set
        #: The tasks in the state `no-worker`, by the pools that could run them.
        self.unplaced: defaultdict[tuple[str, ...], set[TaskState]] = defaultdict(set)

    @property
    def are_several(self) -> bool:
        return len(self.shapes) > 1

    def of_worker(self, worker: WorkerState) -> str:
        return next((name for name in self.shapes if pool_resource(name) in worker.resources), MAIN)

    def running_in(self, *pools: str) -> set[WorkerState]:
        if not self.are_several:
            return self.running
        return {worker for worker in self.running if self.of_worker(worker) in pools}

    def waiting(self, scheduler: Scheduler) -> list[Any]:
        """The ready tasks that have no worker, so grouped that a sample of each misses no pool."""
        others = self.unplaced.values() if self.are_several else [scheduler.unrunnable]
        return [scheduler.queued, *others]

    def for_needs(self, needs: Mapping[str, object] | None) -> list[str]:
        """The pools whose jobs could run a task that asks for these resources."""
        if not needs:
            return self.plain
        return [name for name, shape in self.shapes.items() if can_meet(shape.resources, needs)]

    def for_task(self, task: TaskState) -> list[str]:
        """The pools in which that task can run. With `allow_other_workers` there is always one."""
        needs = task.resource_restrictions
        if not self.are_several:
            return self.plain
        if task.processing_on and (task.worker_restrictions or task.host_restrictions):
            return [self.of_worker(task.processing_on)]
        return self.for_needs(needs) or (self.plain if task.loose_restrictions else [])

    def may_run(self, task: TaskState, worker: WorkerState) -> bool:
        """What holds even for a task that allows other workers than those it asks for."""
        needs = task.resource_restrictions
        if needs:
            if task.loose_restrictions and not named_pools(needs):
                return worker not in self.reserved or can_meet(worker.resources, needs)
            return can_meet(worker.resources, needs)
        if worker.address in (task.worker_restrictions or ()):
            return True
        is_pinned = bool(task.host_restrictions) and not task.loose_restrictions
        return is_pinned or worker not in self.reserved

    def successors(self, holders: Iterable[WorkerState]) -> set[WorkerState]:
        """Who takes over results: their own pool, or else one with no GPU. Else they are stored."""
        own = self.running_in(*(pool for each in holders for pool in named_pools(each.resources)))
        return own or self.running - self.reserved

    def is_open(self, pool: str) -> bool:
        """Whether it can get a job."""
        orders = self.orders.get(pool)
        return orders is None or (orders.maximum > 0 and orders.why_closed is None)

    def why_closed(self, pools: list[str]) -> str | None:
        """Where all of these that may have jobs have given up: why the first has."""
        if not pools or any(map(self.is_open, pools)):
            return None
        return next(filter(None, (self.orders[pool].why_closed for pool in pools)), None)
