"""Leave Dask only what no lease has taken. Runs in the scheduler.

The scheduler gives a worker no task that it has no room for, and the worker starts none.
"""

from __future__ import annotations

import itertools
import time
from collections.abc import Callable, Iterable

from distributed import Scheduler, SchedulerPlugin
from distributed.scheduler import TaskState, WorkerState

from ..compat import placing
from ..compat.messaging import on_stream, tell_worker
from ..compat.scheduler import run_elsewhere
from ..protocol.jobs import Withheld, Withhold
from .base import JobScheduler
from .job import Job, job_id, share_of
from .lease import Amount

_LOOK_SECONDS = 1
_TASKS_A_LOOK = 1000  # of each worker


class Withholding(SchedulerPlugin):
    """`on_done` is called whenever a worker's tasks have made room."""

    name = "offload-leases"

    def __init__(self, scheduler: JobScheduler, on_done: Callable[[], object]) -> None:
        self._scheduler, self._on_done = scheduler, on_done
        self._numbers = itertools.count(1)
        self._taken: dict[WorkerState, Amount] = {}
        self._asked: dict[WorkerState, tuple[int, int]] = {}  # the order's number, and the moment
        self._idle_at: dict[WorkerState, int] = {}  # a moment at which it ran no task
        self._untold: dict[WorkerState, Withhold] = {}  # while the cluster has no task at all
        self._last_look = time.monotonic()
        placing.keep_tasks_off(scheduler, self._taken, self._has_room)
        on_stream(scheduler, Withheld, self._take_answer)
        scheduler.add_plugin(self)

    def add_worker(self, scheduler: Scheduler, worker: str) -> None:
        """One that was restarted. Dask calls this before it gives the worker anything."""
        state = scheduler.workers[worker]
        if (job := self._scheduler.jobs.get(job_id(state))) and job.leases:
            self.update(job, [share_of(state)])

    def remove_worker(self, scheduler: Scheduler, worker: str, **_: object) -> None:
        for table in (self._taken, self._asked, self._idle_at, self._untold):
            for state in [each for each in table if each.address == worker]:
                del table[state]

    def update_graph(self, scheduler: Scheduler, *_: object, **__: object) -> None:
        """Dask calls this before it gives out any of the graph's tasks."""
        while self._untold:
            tell_worker(scheduler, *self._untold.popitem(), at_once=False)

    def update(self, job: Job, shares: Iterable[int]) -> None:
        """The leases on those shares have changed."""
        scheduler, moment = self._scheduler, placing.moment(self._scheduler)
        for share in shares:
            if (worker := scheduler.worker_of(job, share)) is None:
                continue
            leases = [each for each in job.leases_on(share) if each.is_taken and not each.is_lent]
            taken = self._taken[worker] = Amount.of(leases, share)
            if not leases:
                del self._taken[worker]
            # Where no task has moved since it was idle, a cell need not wait for its answer.
            # A stolen task arrives with no change of its state.
            is_idle = self._idle_at.get(worker) == moment and not worker.processing
            must_ask = not (is_idle or all(each.granted for each in leases))
            number = next(self._numbers) if must_ask else None
            self._untold[worker] = Withhold(taken.cores, dict(taken.resources), number)
            if must_ask or scheduler.tasks:
                tell_worker(scheduler, worker, self._untold.pop(worker), at_once=must_ask)
            self._asked.pop(worker, None)
            if number:
                self._asked[worker] = number, moment
            placing.offer_tasks(scheduler, worker)

    def is_done(self, job: Job, shares: Iterable[int]) -> bool:
        """Whether no task runs on what the leases have taken."""
        return all(self._scheduler.worker_of(job, share) not in self._asked for share in shares)

    def look(self) -> None:
        """Take back the tasks that wait for what a lease has. Dask steals only some of them."""
        if time.monotonic() < self._last_look + _LOOK_SECONDS:
            return
        self._last_look = time.monotonic()
        for worker in self._taken.keys() - self._asked.keys():  # so none of those tasks runs
            for task in list(itertools.islice(worker.processing, _TASKS_A_LOOK)):
                is_tied = task.worker_restrictions or task.host_restrictions
                if not (is_tied or task in worker.long_running or self._has_room(worker, task)):
                    run_elsewhere(self._scheduler, task.key, worker)

    def _take_answer(self, address: str, answer: Withheld) -> None:
        worker = self._scheduler.workers.get(address)
        if worker is None or self._asked.get(worker, (None,))[0] != answer.number:
            return
        _, moment = self._asked.pop(worker)
        if answer.is_idle:
            self._idle_at[worker] = moment
        self._on_done()

    def _has_room(self, worker: WorkerState, task: TaskState | None) -> bool:
        needs = (task and task.resource_restrictions) or {}
        return Amount(worker.nthreads, worker.resources).has_room(self._taken[worker], needs)
