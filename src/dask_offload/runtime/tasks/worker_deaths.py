"""Say why a worker died, to the cells that were using it and on the card. Runs in the scheduler."""

from __future__ import annotations

import signal
from collections import Counter
from typing import Any

from distributed.scheduler import WorkerState

from ..compat.messaging import on_request
from ..compat.scheduler import fail_killed
from ..jobs.base import JobScheduler
from ..jobs.job import Job
from ..protocol.jobs import WorkerDied
from ..wording import describe_bytes
from .origin import origin_of
from .output_relay import OutputRelay

_MOST_MEMORY_KILLS = 2  # of a task that ran alone. The first may be an earlier task's leak


def _may_be_memory(death: WorkerDied) -> bool:
    # The kernel kills without a word, and not every system counts those kills where we can see.
    return death.over_memory or death.code == -signal.SIGKILL


def _cause(death: WorkerDied, worker: WorkerState) -> str:
    """What happened, in words that follow "the worker"."""
    limit = f"the limit is {describe_bytes(worker.memory_limit)} per worker"
    if death.over_memory:
        return f"ran out of memory ({limit})"
    if _may_be_memory(death):
        return f"was killed, which most often means that it ran out of memory ({limit})"
    if death.code is not None and death.code < 0:
        return f"died ({signal.strsignal(-death.code)})"
    return f"exited with code {death.code}"


class WorkerDeaths:
    """Keeps what nannies report of their workers' deaths, and turns it into errors and notes."""

    def __init__(self, scheduler: JobScheduler, relay: OutputRelay) -> None:
        self._scheduler, self._relay = scheduler, relay
        self.reported: dict[str, WorkerDied] = {}  # by address, until the worker is removed
        self._memory_kills: Counter[Any] = Counter()
        on_request(scheduler, WorkerDied, self._hear)

    def _hear(self, news: WorkerDied) -> None:
        if news.address in self._scheduler.workers:
            self.reported[news.address] = news

    def account_for(self, job: Job, worker: WorkerState) -> None:
        """Fail, in our words, the tasks that Dask is about to give up on or should."""
        scheduler, death = self._scheduler, self.reported.pop(worker.address, None)
        if death is None:
            return
        cause, advice = _cause(death, worker), "The job's log may say why."
        if _may_be_memory(death):
            fewer = " or fewer workers_per_job" if job.launch.node_workers > 1 else ""
            advice = f"Ask for more memory{fewer}, or work on smaller pieces."
            scheduler.give_notice("death", f"A worker of job {job.id} {cause}. {advice}")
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
                fail_killed(scheduler, task, worker, why)
            else:
                retrying.add(origin_of(task.annotations))
        for origin in filter(None, retrying):
            self._relay.tell(origin, f"A worker {cause}. Its tasks start over.")
