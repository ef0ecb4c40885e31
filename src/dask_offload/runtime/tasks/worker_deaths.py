"""Say why a worker died, to the cells that were using it and on the card. Runs in the scheduler."""

from __future__ import annotations

import signal
import time
from collections import Counter
from dataclasses import dataclass
from typing import Any

from distributed.scheduler import WorkerState

from ..compat.messaging import on_request
from ..compat.scheduler import fail_task
from ..jobs.base import JobScheduler
from ..jobs.job import job_id
from ..launch import Launch
from ..protocol.jobs import WorkerDied
from ..wording import describe_bytes
from .origin import origin_of
from .output_relay import OutputRelay

_NOTE_SECONDS = 900
_MOST_MEMORY_KILLS = 2  # of a task that ran alone. The first may be an earlier task's leak


@dataclass(frozen=True)
class Death:
    """How a worker's process ended, as its nanny saw it."""

    code: int | None
    over_memory: bool

    @property
    def may_be_memory(self) -> bool:
        # The kernel kills without a word, and not every system counts those kills where we can see.
        return self.over_memory or self.code == -signal.SIGKILL

    def cause(self, worker: WorkerState) -> str:
        """What happened, in words that follow "the worker"."""
        limit = f"the limit is {describe_bytes(worker.memory_limit)} per worker"
        if self.over_memory:
            return f"ran out of memory ({limit})"
        if self.may_be_memory:
            return f"was killed, which most often means that it ran out of memory ({limit})"
        if self.code is not None and self.code < 0:
            return f"died ({signal.strsignal(-self.code)})"
        return f"exited with code {self.code}"

    def advice(self, launch: Launch) -> str:
        """A sentence on what the user can do about it."""
        if not self.may_be_memory:
            return "The job's log may say why."
        fewer = " or fewer workers_per_job" if launch.workers > 1 else ""
        return f"Ask for more memory{fewer}, or work on smaller pieces."


class WorkerDeaths:
    """Keeps what nannies report of their workers' deaths, and turns it into errors and notes."""

    def __init__(self, scheduler: JobScheduler, relay: OutputRelay) -> None:
        self._scheduler, self._relay = scheduler, relay
        self.reported: dict[str, Death] = {}  # by address, until the worker is removed
        self._memory_kills: Counter[Any] = Counter()
        self._note, self._note_until = "", 0.0
        on_request(scheduler, WorkerDied, self._hear)

    @property
    def notes(self) -> list[str]:
        return [self._note] if time.monotonic() < self._note_until else []

    def _hear(self, news: WorkerDied) -> None:
        if news.address in self._scheduler.workers:
            self.reported[news.address] = Death(news.code, news.over_memory)

    def account_for(self, worker: WorkerState, stimulus_id: str) -> None:
        """Fail, in our words, the tasks that Dask is about to give up on or should."""
        scheduler, death = self._scheduler, self.reported.pop(worker.address, None)
        if death is None:
            return
        cause, advice = death.cause(worker), death.advice(scheduler.launch_of(worker))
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
                fail_task(scheduler, task, worker, why, stimulus_id)
            else:
                retrying.add(origin_of(task.annotations))
        for origin in filter(None, retrying):
            self._relay.tell(origin, f"A worker {cause}. Its tasks start over.")
