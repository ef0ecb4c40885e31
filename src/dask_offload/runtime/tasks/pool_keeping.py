"""Keep each task in its pool. Runs in the scheduler, and only of a cluster that has pools."""

from __future__ import annotations

from typing import Any

from distributed import Scheduler, SchedulerPlugin

from ..compat import placing
from ..compat.layers import keep_annotations
from ..jobs.base import JobScheduler


class PoolKeeping(SchedulerPlugin):
    """Tells Dask's scheduler the rules, and tells the demand which pools are in use."""

    name = "offload-pools"

    def __init__(self, scheduler: JobScheduler) -> None:
        self._scheduler, self._pools = scheduler, scheduler.pools
        keep_annotations(self)
        placing.keep_to_pools(scheduler, scheduler.pools)
        scheduler.add_plugin(self)

    def add_worker(self, scheduler: Scheduler, worker: str) -> None:
        """Dask calls this before it gives the worker anything."""
        state = scheduler.workers[worker]
        if self._pools.of_worker(state) not in self._pools.plain:
            self._pools.reserved.add(state)
            scheduler.check_idle_saturated(state)

    def remove_worker(self, scheduler: Scheduler, worker: str, **_: Any) -> None:
        self._pools.reserved -= {each for each in self._pools.reserved if each.address == worker}

    def restart(self, scheduler: Scheduler) -> None:
        self._pools.unplaced.clear()

    def transition(self, key: Any, start: str, finish: str, *args: Any, **kwargs: Any) -> None:
        task, pools = self._scheduler.tasks[key], self._pools
        if start == "no-worker":
            for tasks in pools.unplaced.values():
                tasks.discard(task)
        if finish == "no-worker":
            pools.unplaced[tuple(pools.for_task(task))].add(task)
        elif finish == "processing" and task.processing_on:
            self._scheduler.demand.note_use(pools.of_worker(task.processing_on))
