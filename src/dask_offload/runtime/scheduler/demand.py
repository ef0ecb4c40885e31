"""How many jobs the work needs, and whether there is any work at all. Runs in the scheduler."""

from __future__ import annotations

import contextlib
import itertools
import math
import numbers
import time
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from distributed import Scheduler, SchedulerPlugin
from distributed.scheduler import TaskState, WorkerState

from ..launch import Launch
from ..protocol.cells import session_of

_UNFINISHED = ("waiting", "queued", "no-worker", "processing")
_TASKS_SAMPLED = 10_000


class Demand(SchedulerPlugin):
    """Measures the tasks, runs and waiting calls in jobs, for the server to scale by."""

    name = "offload-demand"

    def __init__(self, launch: Launch) -> None:
        self._launch = launch
        self._asked_for: set[Any] = set()  # keys that a client wants and has never had
        self._waits: list[int] = []  # calls that need workers but make no task
        self._last_needed: dict[int, float] = {}
        self.jobs = 0
        self.tasks = 0
        self.staged: float = 0  # the jobs that runs would fill which are not tasks yet
        self.unmet: set[str] = set()  # needs that no worker of this cluster can meet
        self.last_work = time.time()

    def update_graph(self, scheduler: Scheduler, *, keys: set[Any], **kwargs: Any) -> None:
        self.note_request(keys)

    def note_request(self, keys: Iterable[Any] = ()) -> None:
        """Note that a client has just asked for work, and for these results."""
        self._asked_for.update(keys)
        self.last_work = time.time()
        if self.jobs or not self.unmet:
            self._last_needed[1] = self.last_work  # it may be done before the next measure

    def note_losing(self, worker: WorkerState) -> None:
        """Count a leaving worker's results as delivered: computing them again is not work."""
        self._asked_for.difference_update(task.key for task in worker.has_what)

    @contextlib.contextmanager
    def waiting_for(self, workers: int) -> Iterator[None]:
        """Within this context, that many workers count as needed."""
        self._waits.append(workers)
        try:
            yield
        finally:
            self._waits.remove(workers)
            self.note_request()

    def forget_past(self) -> None:
        """The user has said that no job needs keeping for what they ran before."""
        self._last_needed.clear()

    def peak(self, seconds: float) -> int:
        """The most jobs that were needed at once, that recently."""
        since = time.time() - seconds
        return max([self.jobs, *(jobs for jobs, at in self._last_needed.items() if at > since)])

    def measure(self, scheduler: Scheduler, *, can_get_jobs: bool) -> bool:
        """Update the counts. Returns whether there is work, apart from computing lost results."""
        running = [worker.processing for worker in scheduler.workers.values()]
        groups: list[Any] = [*running, scheduler.queued, scheduler.unrunnable]
        self.tasks, self.unmet = sum(map(len, groups)), set()
        sample = list(itertools.islice(itertools.chain(*groups), _TASKS_SAMPLED))
        load = sum(map(self._share_of_job, sample)) * self.tasks / len(sample) if sample else 0
        waits = max(self._waits, default=0) / self._launch.workers
        self.jobs = math.ceil(round(max(load + self.staged, waits), 6))

        now = time.time()
        # Capped, so that the table stays small.
        self._last_needed[min(self.jobs, 1024)] = now
        wanted = self._client_waits(scheduler) or bool(self._waits) or self.staged > 0
        working = wanted and self.jobs > 0 and (can_get_jobs or any(running))
        if working:
            self.last_work = now
        return working

    def _client_waits(self, scheduler: Scheduler) -> bool:
        while self._asked_for:
            task = scheduler.tasks.get(self._asked_for.pop())
            if task is not None and task.state in _UNFINISHED:
                self._asked_for.add(task.key)
                return True
        return False

    def _share_of_job(self, task: TaskState) -> float:
        strict = task.state == "no-worker" and not task.loose_restrictions
        strict = strict and not session_of(task.key)  # a cell follows its kernel to any job
        if strict and (named := task.worker_restrictions or task.host_restrictions):
            # A new job would bring other names, and most likely another host.
            self.unmet.add(f"the name or host {min(named)}")
            return 0
        needs = task.resource_restrictions or {}
        for name, need in needs.items():
            if not isinstance(need, numbers.Real):
                self.unmet.add(f"{name}={need!r} (not a number)")
                return 0
            if strict and need > self._launch.resources.get(name, 0):
                self.unmet.add(f"{name}={need:g}")
                return 0
        return self.share_of(needs)

    def share_of(self, needs: Mapping[str, float]) -> float:
        """How much of a job one task takes that has these needs."""
        launch = self._launch
        share = 1 / launch.slots
        for name, need in needs.items():
            supply = launch.resources.get(name, 0)
            if 0 < need <= supply:
                share = max(share, 1 / (int(supply / need + 1e-9) * launch.workers))
        return share
