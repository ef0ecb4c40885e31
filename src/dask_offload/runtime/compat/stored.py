"""The internals of Dask by which a result in the store counts as a replica. In the scheduler.

The holder of those replicas is in no list of workers. So nothing that goes through the workers
meets it: no task, plugin, `run`, `scatter`, `restart` or `rebalance`.
"""

# mypy: allow-untyped-calls

from __future__ import annotations

import time
from collections.abc import Callable, Collection, Mapping
from typing import Any

from distributed import Scheduler
from distributed.comm.core import Comm
from distributed.core import Status
from distributed.protocol.serialize import to_serialize
from distributed.scheduler import TaskState, WorkerState

from .helpers import dumps
from .messaging import NO_ANSWER


class StoredReplicas:
    """They go by the scheduler's own address, where `values_of` answers for them."""

    def __init__(
        self,
        scheduler: Scheduler,
        address: str,
        values_of: Callable[[Collection[Any]], Any],
    ) -> None:
        self._scheduler, self._values_of = scheduler, values_of
        self.holder = WorkerState(
            address=address,
            status=Status.paused,
            pid=0,
            name="the store",
            memory_limit=0,
            local_directory="",
            nanny=None,
            server_id="offload-store",
            scheduler=scheduler,
        )
        scheduler.handlers["get_data"] = self._get_data
        self._hide_from_memory_manager()

    def _hide_from_memory_manager(self) -> None:
        """It would drop the stored copy, or else the only one that a task can use at once."""
        manager = self._scheduler.extensions["amm"]
        find_dropper = manager._find_dropper

        def among_workers(ts: TaskState, candidates: Any, pending_drop: set[WorkerState]) -> Any:
            stored = {self.holder}.intersection(ts.who_has or ())
            return find_dropper(ts, candidates, pending_drop | stored)

        manager._find_dropper = among_workers

    async def _get_data(self, comm: Comm, keys: Collection[Any], **_: Any) -> object:
        values: Mapping[Any, object] = await self._values_of(keys)
        await comm.write({"status": "OK", "data": {k: to_serialize(v) for k, v in values.items()}})
        await comm.read()
        return NO_ANSWER

    def add(self, task: TaskState) -> None:
        self._scheduler.add_replica(task, self.holder)

    def lose(self, task: TaskState, error: Exception) -> None:
        """Where no worker has it either, it fails with that error."""
        if task.who_has == {self.holder}:
            fail_result(self._scheduler, task, error)
        else:
            self._scheduler.remove_replica(task, self.holder)


def fail_result(scheduler: Scheduler, task: TaskState, error: Exception) -> None:
    """A result is gone, and is not computed again. It fails, and so does what needs it."""
    stimulus = f"offload-store-{time.time()}"
    consequences, to_clients, to_workers = scheduler._transition(task.key, "released", stimulus)
    scheduler.send_all(to_clients, to_workers)
    task.exception, task.exception_text = dumps(error), repr(error)
    task.exception_blame = task
    # Those that ran on workers are taken back first, and then fail with the rest.
    waiting = {key: "released" for key in consequences if key != task.key}
    for key in waiting:
        _, to_clients, to_workers = scheduler._transition(key, "released", stimulus)
        scheduler.send_all(to_clients, to_workers)
    scheduler.transitions({task.key: "erred"}, stimulus)
