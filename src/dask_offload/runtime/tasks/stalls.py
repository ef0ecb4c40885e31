"""Find out why work does not move though a job runs, and mend or fail it. Runs in the scheduler.

A task that is simply running is no stall, however long it takes and however full its memory.
"""

from __future__ import annotations

import asyncio
import itertools
import logging
import numbers
import time
from collections.abc import Iterable
from dataclasses import replace

from distributed.scheduler import TaskState, WorkerState

from ..compat.helpers import dumps
from ..compat.messaging import ask_worker
from ..compat.scheduler import awaited_by_tasks, fail_task
from ..jobs.base import JobScheduler
from ..jobs.job import job_id
from ..jobs.launchers import Launchers
from ..protocol.jobs import FreeThreads, IsBlocked
from ..protocol.server import Report, Stall
from .failed_fetches import FailedFetches
from .paused_workers import PATIENCE, PausedWorkers

logger = logging.getLogger("distributed.offload")

_TICK = 0.5
_BLOCKED_SECONDS = 2
_ANSWER_SECONDS = 2
_MOST_STALLS = 20
_TASKS_SAMPLED = 1000

_DEADLOCK = (
    "Every running task waits for tasks that it has submitted, and those need the resources or "
    "memory that it holds. Ask for more, or submit them from the notebook."
)


def _has_room(worker: WorkerState, task: TaskState, others: Iterable[TaskState]) -> bool:
    """Whether a worker's resources are enough for a task, beside those others."""
    holdings = [other.resource_restrictions or {} for other in others]
    return all(
        isinstance(need, numbers.Real)
        and need + sum(held.get(name, 0) for held in holdings) <= worker.resources.get(name, 0)
        for name, need in (task.resource_restrictions or {}).items()
    )


class StallWatch:
    """Looks at the scheduler's state twice a second, and adds what it finds to the reports."""

    def __init__(self, scheduler: JobScheduler) -> None:
        self._scheduler = scheduler
        self._launchers = Launchers(scheduler)
        self._paused, self._fetches = PausedWorkers(scheduler), FailedFetches(scheduler)
        self._stalls: list[Stall] = []
        self._deadlock: list[Stall] = []
        self._since: dict[str, float] = {}  # by the kind of stall, while it lasts
        self._asking: asyncio.Task[None] | None = None
        scheduler.reporters.append(self._add_stalls)

    def _add_stalls(self, report: Report) -> Report:
        return replace(report, stalls=[*report.stalls, *self._stalls])

    async def run(self) -> None:
        while True:
            await asyncio.sleep(_TICK)
            try:
                await self._look()
            except Exception:
                logger.exception("The watch for stalls failed")  # which is no reason to lose work

    async def _look(self) -> None:
        self._launchers.look()
        self._paused.look()
        self._fetches.look()
        found = itertools.chain(self._paused.stalls, self._fetches.stalls, self._deadlock)
        self._stalls = list(itertools.islice(found, _MOST_STALLS))
        self._fail_what_no_worker_can_run()
        if self._asking is None or self._asking.done():
            self._asking = asyncio.create_task(self._break_deadlock())

    def _has_lasted(self, kind: str, *, is_there: bool) -> bool:
        """Whether that kind of stall has been there for long enough to give up."""
        if not is_there:
            self._since.pop(kind, None)
            return False
        return time.monotonic() > self._since.setdefault(kind, time.monotonic()) + PATIENCE

    @property
    def _no_job_is_coming(self) -> bool:
        scheduler = self._scheduler
        is_whole = all(
            len(scheduler.workers_of(job)) == job.launch.workers and not job.silent
            for job in scheduler.live_jobs()
        )
        return is_whole and scheduler.orders is not None and not scheduler.orders.more_jobs

    def _fail(self, task: TaskState, why: str) -> None:
        text = f"Task {task.key!r} cannot start. {why}"
        fail_task(self._scheduler, task, dumps(RuntimeError(text)), text)

    def _why_in_vain(self, pool: str) -> str | None:
        """Why that pool will run nothing more."""
        scheduler, pools = self._scheduler, self._scheduler.pools
        workers = [each for each in scheduler.workers.values() if pools.of_worker(each) == pool]
        if not workers:
            return pools.why_closed([pool])
        why = self._paused.why_hopeless(workers)
        return why if why and self._no_job_is_coming else None

    def _fail_what_waits_in_vain(self) -> None:
        """Those tasks for which no pool is left. One that is scaled to no jobs is no way out."""
        scheduler, pools = self._scheduler, self._scheduler.pools
        causes = {pool: why for pool in pools.shapes if (why := self._why_in_vain(pool))}
        for waiting in pools.waiting(scheduler) if causes else ():
            hopeless = (
                (task, why)
                for task in itertools.islice(waiting, _TASKS_SAMPLED)
                if all(pool in causes or not pools.is_open(pool) for pool in pools.for_task(task))
                if (why := next(filter(None, map(causes.get, pools.for_task(task))), None))
            )
            for task, why in list(hopeless):
                self._fail(task, why)

    def _fail_what_no_worker_can_run(self) -> None:
        scheduler = self._scheduler
        self._fail_what_waits_in_vain()
        # Only once workers are there, since a plugin may give them resources as they start.
        workers = {str(each.resources): each for each in scheduler.workers.values()}.values()
        unmet = [
            task
            for task in itertools.islice(scheduler.unrunnable, _TASKS_SAMPLED if workers else 0)
            if not (
                task.loose_restrictions or scheduler.pools.for_needs(task.resource_restrictions)
            )
            if not any(_has_room(worker, task, ()) for worker in workers)
        ]
        if self._has_lasted("resources", is_there=bool(unmet)):
            for task in unmet:
                needs = ", ".join(f"{k}={v}" for k, v in (task.resource_restrictions or {}).items())
                self._fail(task, f"It needs {needs}, which no worker of this cluster has.")

    async def _break_deadlock(self) -> None:
        """Give the threads of tasks that wait for each other to those that they wait for."""
        scheduler, stuck = self._scheduler, []
        try:
            if blocked := await self._all_blocked():
                asked = (ask_worker(scheduler, each.address, FreeThreads()) for each in blocked)
                if not any(await asyncio.wait_for(asyncio.gather(*asked), _ANSWER_SECONDS)):
                    stuck = [
                        task for task in awaited_by_tasks(scheduler) if self._is_shut_out(task)
                    ]
        except (OSError, asyncio.TimeoutError):
            blocked = []  # a worker that does not answer is busy
        hopeless = bool(stuck) and self._no_job_is_coming
        self._deadlock = [Stall(job_id(blocked[0]), _DEADLOCK, hopeless)] if stuck else []
        if self._has_lasted("deadlock", is_there=bool(stuck)) and hopeless:
            for task in stuck:
                self._fail(task, _DEADLOCK)

    async def _all_blocked(self) -> list[WorkerState]:
        """The workers that run tasks, if work waits and all of those tasks wait for futures."""
        scheduler = self._scheduler
        busy = [worker for worker in scheduler.workers.values() if worker.executing]
        for worker in busy:
            is_new = min(worker.executing.values()) < _BLOCKED_SECONDS
            if is_new or time.time() > worker.last_seen + 5 * _BLOCKED_SECONDS:
                return []
        running = {task for worker in busy for task in worker.executing}
        if not busy or all(task in running for task in awaited_by_tasks(scheduler)):
            return []
        for worker in busy:
            asking = ask_worker(scheduler, worker.address, IsBlocked())
            if not await asyncio.wait_for(asking, _ANSWER_SECONDS):
                return []
        return busy

    def _is_shut_out(self, task: TaskState) -> bool:
        """Whether it could run, but for what the running tasks hold."""
        scheduler, running = self._scheduler, self._scheduler.running
        workers = [w for w in scheduler.workers.values() if scheduler.pools.may_run(task, w)]
        if task.processing_on and task in task.processing_on.executing:
            return False
        return any(_has_room(worker, task, ()) for worker in workers) and all(
            not _has_room(worker, task, worker.executing)
            or (worker.executing and worker not in running)
            for worker in workers
        )
