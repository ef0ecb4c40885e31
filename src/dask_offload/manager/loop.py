"""The life of one active cluster: start its scheduler, reconcile its jobs, end both."""

import asyncio
import contextlib
import time
from itertools import filterfalse
from typing import cast

from ..batch import process
from ..catalog import Approved
from ..catalog.review import follows_scaling
from ..model.errors import OffloadError, Problem
from ..model.spec import Spec
from ..runtime.protocol.server import Orders, PoolOrders, Release, Report, SaveVariables
from ..runtime.runs import workspace
from . import start_folder, transitions
from .context import ServerContext
from .link import SchedulerLink, call_scheduler
from .messages import why_closed
from .plan import has_given_up, plan
from .reconciler import Backend, Reconciler
from .record import JobRecord, Outcome, Record
from .record_writer import RecordWriter

_TICK = 1.0
_REPORT_LOOKS = 40
_SAVE_CALL_SECONDS = 1
_MOST_SAVE_SECONDS = 1800
_SHORTEST_REST = 0.25


class ClusterLoop:
    """Handlers change the record through the methods here, which wake the loop."""

    def __init__(self, context: ServerContext, record: Record) -> None:
        self.record = record
        self.writer = RecordWriter(context, record)
        self._context = context
        self._jobs = Reconciler(record, Backend(context, record), self.writer.save, time.time)
        self._link = SchedulerLink(context, record, self._on_report)
        self._wake = asyncio.Event()

    async def change(self, spec: Spec, approved: Approved) -> None:
        """Take a change of the live fields. Raises OSError, having changed nothing."""
        start, before = self.record.start, self.record.resolved.all_pools
        after = approved.resolved.all_pools
        rescaled = {name for name in after if after[name].scaling != before[name].scaling}

        def is_renewed(warning: Problem) -> bool:
            return warning.field == "keep_running" or (bool(rescaled) and follows_scaling(warning))

        # `approved` has only the warnings that depend on the live fields.
        fresh = (each for each in approved.warnings if rescaled or is_renewed(each))
        warnings = [*filterfalse(is_renewed, self.record.warnings), *fresh]
        await self.writer.change(spec=spec, resolved=approved.resolved, warnings=warnings)
        for name, pool in start.all_pools.items():
            # Such a pool does not stop its cluster, so even the same scaling is a way to try again.
            if name in rescaled or (start.pools and has_given_up(pool)):
                transitions.forgive(pool)
            pool.is_auto_release = approved.terms[name].is_auto_release
        transitions.note_release_after(self.record)
        self._send_orders()
        self._wake.set()

    async def release(self, job: JobRecord) -> None:
        """Its scheduler saves what it holds, and then ends it. Failing that, it ends now."""
        with contextlib.suppress(OffloadError):
            if self.record.state == "running" and await self.give_back(job.id):
                return
        job.dismissed = True
        self._send_orders()
        self._wake.set()

    async def give_back(self, job_id: str | None) -> bool:
        """That job, or every idle one. Returns whether any is going, once the record shows it."""
        going = cast(list[str], await call_scheduler(self._context, self.record, Release(job_id)))
        for _ in range(_REPORT_LOOKS):
            jobs = report.jobs if (report := self.record.start.report) else {}
            if all(jobs[each].draining or jobs[each].left for each in going if each in jobs):
                break
            await asyncio.sleep(0.05)
        return bool(going)

    def stop(self, outcome: Outcome) -> None:
        if self.record.state in ("starting", "running"):
            self._jobs.may_cancel = False
            transitions.note_stop(self.record, outcome, time.time())
            self._wake.set()

    async def run(self) -> None:
        """Cancelling this leaves the scheduler and the jobs for the next server to adopt."""
        start = self.record.start
        is_here = start.host == self._context.name
        if self.record.state == "starting" and is_here and not start.scheduler:
            await self._start_scheduler()
        follower = asyncio.create_task(self._follow_scheduler())
        try:
            while self.record.state != "stopping":
                await self._step()
                await self._rest()
            await self.writer.save()
            await self._save_variables()
            # Side by side, since a queue may be slow to answer. The link stays open meanwhile,
            # which tells the scheduler that it need not cancel the jobs itself.
            await asyncio.gather(self._end_scheduler(), self._end_jobs())
        finally:
            follower.cancel()
        start.report = None
        with contextlib.suppress(OSError):  # the files of the runs that were cut off go home first
            folder = self._context.store.folder(self.record.spec.name)
            await asyncio.to_thread(workspace.close_all, folder)
        # Shown only once it is written, so that whoever sees it finds the lock free.
        await self.writer.finish("failed" if start.outcome and start.outcome.failed else "stopped")

    async def _start_scheduler(self) -> None:
        context, record = self._context, self.record
        try:
            scheduler = await asyncio.to_thread(start_folder.start_scheduler, context, record)
        except (OSError, ValueError) as error:
            self.stop(Outcome.failure(f"The scheduler could not be started: {error}"))
        else:
            self.record.start.scheduler = scheduler
            await self.writer.save()

    async def _follow_scheduler(self) -> None:
        try:
            self.stop(await self._link.follow())
        except Exception as error:
            self._fail_on_bug(error)

    def _fail_on_bug(self, error: Exception) -> None:
        """A loop that ended without stopping its cluster would leak the jobs."""
        self._context.log.exception("Cluster %s hit an internal error", self.record.spec.name)
        self.stop(Outcome.failure(f"Internal error: {error!r}. Jupyter's log has the details."))

    async def _save_variables(self) -> None:
        """A report may be too old to show a remote kernel, so the scheduler is always asked."""
        give_up = time.monotonic() + _MOST_SAVE_SECONDS
        # One that has ended by itself has saved as it did, and one that hangs cannot.
        with contextlib.suppress(OffloadError, asyncio.TimeoutError):
            while (report := self.record.start.report) and time.monotonic() < give_up:
                call = call_scheduler(self._context, self.record, SaveVariables(_SAVE_CALL_SECONDS))
                if await asyncio.wait_for(call, None if report.kernels else 3 * _SAVE_CALL_SECONDS):
                    break
        self._jobs.may_cancel = True

    async def _end_scheduler(self) -> None:
        start = self.record.start
        if start.scheduler and start.host == self._context.name:
            if await asyncio.to_thread(start_folder.exit_reason, self._context, self.record):
                await asyncio.sleep(0.3)  # it is closing, and a client may await its last answer
            await asyncio.to_thread(process.end, [start.scheduler])
            await asyncio.to_thread(process.reap, start.scheduler)
        await asyncio.to_thread(start_folder.clear_away, self._context, self.record)

    async def _end_jobs(self) -> None:
        start = self.record.start
        await self._step()
        while start.live_jobs or start.retry.unsure_since:
            await self._rest()
            await self._step()
        start.stale = None

    def _on_report(self, report: Report) -> None:
        self._jobs.take_report(report)
        self._send_orders()
        self._wake.set()

    def _send_orders(self) -> None:
        if not self._jobs.may_cancel:
            return
        start, resolved = self.record.start, self.record.resolved
        actions = plan(self.record, time.time())
        jobs = start.live_jobs
        coming = [job for job in jobs if not (job.had_workers or job.dismissed)]
        wanted = [name for name in actions.missing if not why_closed(start, name)]
        self._link.send(
            Orders(
                stop_after=resolved.stop_after,
                release_after=resolved.release_after,
                drain=actions.drain,
                gone=[job.id for job in start.jobs if job.dismissed or job.ended],
                deadlines={job.id: job.deadline for job in jobs if job.deadline or job.unlimited},
                suspended=[job.id for job in jobs if self.record.is_suspended(job)],
                more_jobs=bool(coming or wanted),
                pools={
                    name: PoolOrders(p.release_after, p.scaling.maximum, why_closed(start, name))
                    for name, p in resolved.all_pools.items()
                    if resolved.pools
                },
                minimums={name: p.scaling.minimum for name, p in resolved.all_pools.items()},
            )
        )

    async def _rest(self) -> None:
        pause = max(_SHORTEST_REST, min(_TICK, self._jobs.next_look() - time.time()))
        with contextlib.suppress(asyncio.TimeoutError):
            await asyncio.wait_for(self._wake.wait(), pause)
        self._wake.clear()

    async def _step(self) -> None:
        start = self.record.start
        try:
            await self._jobs.step()
            self._send_orders()
            is_hopeless = all(map(has_given_up, start.all_pools.values()))
            if is_hopeless and not any(start.seen(job).workers for job in start.live_jobs):
                message = f"Gave up, because jobs keep failing. {start.retry.cause}"
                self.stop(Outcome.failure(message, start.retry.log_tail))
        except Exception as error:
            self._fail_on_bug(error)
        await self.writer.save()
