"""Bring a cluster's jobs in line with its record: look, plan, act."""

import asyncio
import math
from collections.abc import Awaitable, Callable, Collection, Sequence

from ..batch.errors import BatchError, BatchUnreachable
from ..batch.jobs import Group, NewJob, Sighting, Submission
from ..runtime.protocol.server import Report
from . import logs, start_folder, transitions
from .context import ServerContext
from .plan import plan
from .record import JobRecord, Record

_FIRST_LOOK = 0.5
_LONGEST_CANCEL_PAUSE = 60


class Backend:
    """What the reconciler acts through. Each call may raise BatchError or OSError."""

    def __init__(self, context: ServerContext, record: Record) -> None:
        self._context, self._record, self._start = context, record, record.start
        self._connection = context.connections.to(record.resolved.kind)
        self._pruning: asyncio.Task[None] | None = None
        self.steady_interval = self._connection.steady_interval

    async def submit(self, count: int, pool: str) -> list[NewJob]:
        """Submit at least one job of a pool, and as many of `count` as a single call can make."""
        if self._pruning:
            await asyncio.wait([self._pruning])
        context, record = self._context, self._record
        submission = Submission(
            tag=self._start.tag,
            script=context.store.start_folder(record) / start_folder.job_script_name(pool),
            working_directory=context.working_directory,
            logs=self._start.logs,
            start_here=lambda log: start_folder.run(context, record, "job", log, pool),
            nodes=record.resolved.all_pools[pool].nodes,
        )
        jobs = await self._connection.submit(submission, count)
        new, known = [job.id for job in jobs], {job.id for job in self._start.jobs}
        # Nothing waits for it now, since the record must have the new jobs at once.
        pruning = asyncio.to_thread(logs.prune, self._start.logs, new, known)
        self._pruning = asyncio.create_task(pruning)
        return jobs

    async def look(self, asked_since: float) -> tuple[float, dict[str, Sighting]]:
        """List the jobs of this start. Returns when the listing was made, and the jobs by id."""
        return await self._connection.look(self._group(), asked_since)

    async def cancel(self, jobs: Sequence[JobRecord]) -> None:
        await self._connection.cancel(self._group(), jobs)

    async def log_tail(self, job: JobRecord) -> str | None:
        return await asyncio.to_thread(logs.tail, logs.path_of(self._start.logs, job.id))

    def _group(self) -> Group:
        start, is_stopping = self._start, self._record.state == "stopping"
        return Group(start.tag, start.host, start.jobs, bool(start.retry.unsure_since), is_stopping)


class Reconciler:
    """Lists one cluster's jobs, and submits and cancels them as the plan says."""

    def __init__(
        self,
        record: Record,
        backend: Backend,
        save: Callable[[], Awaitable[None]],
        clock: Callable[[], float],
    ) -> None:
        self._record, self._start = record, record.start
        self._backend, self._save, self._now = backend, save, clock
        self._last_news = clock()  # when something last happened that a listing would show
        self._last_look = 0.0
        self._cancel_not_before = 0.0
        self._cancel_pause = 1
        self.may_cancel = record.state != "stopping"  # not until it has saved its variables

    def take_report(self, report: Report) -> None:
        """Enter the scheduler's latest report in the record."""
        earlier = self._start.report
        transitions.note_report(self._record, report, self._now())
        latest = self._start.report
        if _departed(latest) - _departed(earlier) or _silent(latest) != _silent(earlier):
            self._last_news = self._now()

    def next_look(self) -> float:
        """When to list the jobs next: soon after a change, then at growing intervals up to the
        backend's steady one.

        Infinity if there is nothing to watch.
        """
        start = self._start
        if not (start.live_jobs or start.retry.unsure_since or start.stale):
            return math.inf
        steady = self._last_look + self._backend.steady_interval
        if self._last_look < self._last_news:
            return min(self._last_news + _FIRST_LOOK, steady)
        pause = max(_FIRST_LOOK, 2 * (self._last_look - self._last_news))
        return min(self._last_look + pause, steady)

    async def step(self) -> None:
        """List the jobs if that is due, then plan, and act on the plan."""
        if self._now() >= self.next_look():
            await self._look()
        transitions.note_time(self._record, self._now())
        actions = plan(self._record, self._now())
        is_pausing = self._start.stale or self._now() < self._cancel_not_before
        if actions.cancel and self.may_cancel and not is_pausing:
            await self._cancel(actions.cancel)
        while actions.submit:
            await self._submit(actions.pool)
            actions = plan(self._record, self._now())

    async def _look(self) -> None:
        record, start = self._record, self._start
        # Any listing will do that another cluster has asked for since, or that is as good as new.
        since = max(self._last_news, min(self._now() - _FIRST_LOOK, self._last_look + _FIRST_LOOK))
        try:
            self._last_look, sightings = await self._backend.look(since)
        except BatchError as error:
            start.stale, self._last_news = str(error), self._now()
            self._last_look = self._last_news
            return
        for job in transitions.note_listing(record, sightings, self._last_look, self._now()):
            if transitions.is_failure(record, job):
                job.log_tail = await self._backend.log_tail(job)
            transitions.note_end(record, job, self._now())
        transitions.forget_old_jobs(start, self._now())

    async def _cancel(self, ids: Collection[str]) -> None:
        wanted = set(ids)
        jobs = [job for job in self._start.live_jobs if job.id in wanted]
        for job in jobs:
            job.dismissed = True
        await self._save()
        try:
            await self._backend.cancel(jobs)
        except BatchError as error:
            self._start.stale = str(error)
            # A pause of its own, since listings may work all the same.
            self._cancel_pause = min(2 * self._cancel_pause, _LONGEST_CANCEL_PAUSE)
            self._cancel_not_before = self._now() + self._cancel_pause
        else:
            self._cancel_pause = 1
            for job in jobs:
                job.cancelled = True
        self._last_news = self._now()
        if all(job.cancelled and job.phase == "pending" for job in jobs):
            await self._look()  # queued jobs are gone at once, so a Stop need not wait

    async def _submit(self, name: str) -> None:
        start, pool = self._start, self._start.pool(name)
        start.submitting = name
        start.retry.unsure_since = self._now()  # on disk first, in case we die meanwhile
        await self._save()
        start.retry.unsure_since = None
        try:
            # Planned anew after each call, so that a Stop need not wait for 200 of them.
            while (actions := plan(self._record, self._now())).submit and actions.pool == name:
                for job in await self._backend.submit(actions.submit, name):
                    transitions.note_submission(start, job, self._now(), name)
        except BatchUnreachable as error:
            transitions.note_no_answer(self._record, str(error), self._now())
        except BatchError as error:
            system = self._record.system
            if system.is_submit_limit(str(error)):
                transitions.note_submit_limit(pool, self._now())
            else:
                cause = system.explain_refusal(str(error)).message
                transitions.note_refusal(pool, cause, self._now())
        except OSError as error:
            transitions.note_refusal(pool, f"A job could not be started: {error}.", self._now())
        self._last_news = self._now()


def _departed(report: Report | None) -> set[str]:
    return {job_id for job_id, job in report.jobs.items() if job.left} if report else set()


def _silent(report: Report | None) -> set[str]:
    return {job_id for job_id, job in report.jobs.items() if job.silent} if report else set()
