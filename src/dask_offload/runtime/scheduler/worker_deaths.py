"""On the scheduler: say why a worker died, to the cells that were using it and on the card."""

from __future__ import annotations

import time
from collections import Counter
from typing import TYPE_CHECKING, Any

from distributed.scheduler import WorkerState

from ..notebook.origin import origin_of
from .casualties import Death
from .jobs import job_id

if TYPE_CHECKING:
    from .core import OffloadScheduler

_NOTE_SECONDS = 900
_MOST_MEMORY_KILLS = 2  # of a task that ran alone. The first may be an earlier task's leak


class WorkerDeaths:
    def __init__(self, scheduler: OffloadScheduler) -> None:
        self._scheduler = scheduler
        self.reported: dict[str, Death] = {}  # by address, until the worker is removed
        self._memory_kills: Counter[Any] = Counter()
        self._note, self._note_until = "", 0.0
        scheduler.handlers["offload_worker_died"] = self._hear

    @property
    def notes(self) -> list[str]:
        return [self._note] if time.monotonic() < self._note_until else []

    def _hear(self, address: str, code: int | None, over_memory: bool) -> None:
        if address in self._scheduler.workers:
            self.reported[address] = Death(code, over_memory)

    def account_for(self, worker: WorkerState, stimulus_id: str) -> None:
        """Fail, in our words, the tasks that Dask is about to give up on or should."""
        scheduler, death = self._scheduler, self.reported.pop(worker.address, None)
        if death is None:
            return
        cause, advice = death.cause(worker), death.advice(scheduler.launch)
        if death.may_be_memory:
            self._note = f"A worker of job {job_id(worker)} {cause}. {advice}"
            self._note_until = time.monotonic() + _NOTE_SECONDS
        tasks, retrying = list(worker.processing), set()
        if death.over_memory and len(tasks) == 1:
            self._memory_kills[tasks[0].key] += 1
        for task in tasks:
            if task.processing_on is not worker:
                continue
            hopeless = self._memory_kills[task.key] >= _MOST_MEMORY_KILLS
            if hopeless or task.suspicious >= scheduler.allowed_failures:
                del self._memory_kills[task.key]
                why = f"The worker that ran task {task.key!r} {cause}. {advice}"
                scheduler.fail_task(task, worker, why, stimulus_id)
            else:
                retrying.add(origin_of(task.annotations))
        for origin in filter(None, retrying):
            scheduler.relay.tell(origin, f"A worker {cause}. Its tasks start over.")
