"""Fail the tasks whose input cannot get to their worker. Runs in the scheduler.

Dask says so only in that worker's log, and the tasks wait for ever.
"""

from __future__ import annotations

import time
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from ..compat.messaging import on_stream
from ..compat.scheduler import fail_task
from ..jobs.base import JobScheduler
from ..jobs.job import job_id
from ..protocol.jobs import FetchFailed
from ..protocol.server import Stall

_MOST_TRIES = 3
_PATIENCE = 20  # for what looks like a fault of the network
_FRESH_SECONDS = 5


@dataclass
class _Failure:
    news: FetchFailed
    since: float
    tries: int = 0


class FailedFetches:
    """Counts the failures of each result on its way to each worker."""

    def __init__(self, scheduler: JobScheduler) -> None:
        self._scheduler = scheduler
        self._failures: dict[tuple[str, Any], _Failure] = {}
        on_stream(scheduler, FetchFailed, self._hear)

    @property
    def stalls(self) -> Iterator[Stall]:
        for (_, key), failure in self._failures.items():
            holder = self._scheduler.workers[failure.news.holder]
            text = f"Its result {key!r} cannot get to another worker ({failure.news.text})."
            if failure.news.may_pass:
                yield Stall(job_id(holder), f"{text} That is being tried again.")
            else:
                yield Stall(job_id(holder), f"{text} Delete its future.", needs_user=True)

    def look(self) -> None:
        """Forget the failures that hold nothing up."""
        self._failures = {
            (worker, key): failure
            for (worker, key), failure in self._failures.items()
            if self._matters(worker, failure.news)
        }

    def _matters(self, address: str, news: FetchFailed) -> bool:
        scheduler = self._scheduler
        task, worker = scheduler.tasks.get(news.key), scheduler.workers.get(address)
        holder = scheduler.workers.get(news.holder)
        if not (task and worker and holder) or task in worker.has_what:
            return False
        is_leaving = holder not in scheduler.running and task.who_has == {holder}
        return is_leaving or any(each.processing_on is worker for each in task.dependents)

    def _hear(self, address: str, news: FetchFailed) -> None:
        scheduler, now = self._scheduler, time.monotonic()
        if not self._matters(address, news):
            return
        # A holder that is suspended, or busy in C code, answers again in the end.
        holder = scheduler.workers[news.holder]
        job = scheduler.jobs.get(job_id(holder))
        if news.may_pass and (
            time.time() > holder.last_seen + _FRESH_SECONDS or (job and job.silent)
        ):
            self._failures.pop((address, news.key), None)
            return
        failure = self._failures.setdefault((address, news.key), _Failure(news, now))
        failure.news, failure.tries = news, failure.tries + 1
        if news.may_pass and (failure.tries < _MOST_TRIES or now < failure.since + _PATIENCE):
            return
        for task in list(scheduler.tasks[news.key].dependents):
            if task.processing_on is scheduler.workers[address]:
                fail_task(scheduler, task, news.error, news.text)
