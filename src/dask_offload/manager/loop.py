"""The reconciling loop of one active cluster: look, plan, act, until it has stopped."""

import asyncio
import contextlib
import time
from collections.abc import Collection

from ..catalog import Approved
from ..model.spec import Spec
from ..slurm.commands import SlurmError, SlurmUnreachable
from ..slurm.explain import explain_refusal, is_submit_limit
from . import launching, ledger, logs, process
from .backends import backend_for
from .host import Host
from .link import SchedulerLink
from .plan import has_given_up, plan
from .record import JobRecord, Outcome, Record
from .recorder import Recorder
from .report import Orders, Report

_TICK = 1.0
_QUICKEST_LOOK = 0.25


class ClusterLoop:
    """Handlers change the record through the methods here, which wake the loop."""

    def __init__(self, host: Host, record: Record) -> None:
        self.record = record
        self.recorder = Recorder(host, record)
        self._host = host
        self._backend = backend_for(host, record)
        self._link = SchedulerLink(host, record, self._on_report)
        self._wake = asyncio.Event()
        self._last_news = time.time()  # when something last happened that a listing would show
        self._last_look = 0.0

    async def change(self, spec: Spec, approved: Approved) -> None:
        """Take a change of the live fields. Raises OSError, having changed nothing."""
        rescaled = approved.resolved.scaling != self.record.resolved.scaling
        await self.recorder.change(
            spec=spec, resolved=approved.resolved, warnings=approved.warnings
        )
        if rescaled:
            ledger.forgive(self.record.start)
        self._send_orders()
        self._wake.set()

    def release(self, job: JobRecord) -> None:
        job.dismissed = True
        self._send_orders()
        self._wake.set()

    def stop(self, outcome: Outcome) -> None:
        if self.record.state in ("starting", "running"):
            self.record.state, self.record.start.outcome = "stopping", outcome
            for job in self.record.start.live_jobs:
                job.dismissed = True
            self._wake.set()

    async def run(self) -> None:
        """Cancelling this leaves the scheduler and the jobs for the next server to adopt."""
        start = self.record.start
        if (
            self.record.state == "starting"
            and not start.scheduler
            and start.host == self._host.name
        ):
            await self._start_scheduler()
        follower = asyncio.create_task(self._follow_scheduler())
        try:
            while self.record.state != "stopping":
                await self._step()
                await self._rest()
            await self.recorder.save()
            # Side by side, since Slurm may take long to answer. The link stays open meanwhile,
            # which tells the scheduler that it need not cancel the jobs itself.
            await asyncio.gather(self._end_scheduler(), self._end_jobs())
        finally:
            follower.cancel()
        self.record.state = "failed" if start.outcome and start.outcome.failed else "stopped"
        start.report = None
        await self.recorder.save()

    async def _start_scheduler(self) -> None:
        try:
            scheduler = await asyncio.to_thread(launching.start_scheduler, self._host, self.record)
        except (OSError, ValueError) as error:
            self.stop(Outcome.failure(f"The scheduler could not be started: {error}"))
        else:
            self.record.start.scheduler = scheduler
            await self.recorder.save()

    async def _follow_scheduler(self) -> None:
        try:
            self.stop(await self._link.follow())
        except Exception as error:
            self._fail_on_bug(error)

    def _fail_on_bug(self, error: Exception) -> None:
        """A loop that ended without stopping its cluster would leak the jobs."""
        self._host.log.exception("Cluster %s hit an internal error", self.record.spec.name)
        self.stop(Outcome.failure(f"Internal error: {error!r}. Jupyter's log has the details."))

    async def _end_scheduler(self) -> None:
        start = self.record.start
        if start.scheduler and start.host == self._host.name:
            if await asyncio.to_thread(launching.exit_reason, self._host, self.record):
                await asyncio.sleep(0.3)  # it is closing, and a client may await its last answer
            await asyncio.to_thread(process.end, [start.scheduler])
            await asyncio.to_thread(process.reap, start.scheduler)
        await asyncio.to_thread(launching.clear_away, self._host, self.record)

    async def _end_jobs(self) -> None:
        start = self.record.start
        await self._step()
        while start.live_jobs or start.retry.unsure_since:
            await self._rest()
            await self._step()
        start.stale = None

    def _on_report(self, report: Report) -> None:
        before = self.record.start.report
        ledger.note_report(self.record, report, time.time())
        if _departed(report) - _departed(before):
            self._last_news = time.time()
        self._send_orders()
        self._wake.set()

    def _send_orders(self) -> None:
        start, resolved = self.record.start, self.record.resolved
        self._link.send(
            Orders(
                stop_after=resolved.stop_after,
                release_after=resolved.release_after,
                drain=plan(self.record, time.time()).drain,
                gone=[job.id for job in start.jobs if job.dismissed or job.ended],
                deadlines={job.id: job.deadline for job in start.live_jobs if job.deadline},
            )
        )

    async def _rest(self) -> None:
        eager = time.time() < self._last_news + 2
        with contextlib.suppress(asyncio.TimeoutError):
            await asyncio.wait_for(self._wake.wait(), _QUICKEST_LOOK if eager else _TICK)
        self._wake.clear()

    async def _step(self) -> None:
        start = self.record.start
        try:
            await self._look()
            ledger.note_time(self.record, time.time())
            actions = plan(self.record, time.time())
            self._send_orders()
            if actions.cancel and not start.stale:
                await self._cancel(actions.cancel)
            if actions.submit:
                await self._submit()
            if has_given_up(start) and not any(start.seen(job).workers for job in start.live_jobs):
                message = f"Gave up, because jobs keep failing. {start.retry.cause}"
                self.stop(Outcome.failure(message, start.retry.log_tail))
        except Exception as error:
            self._fail_on_bug(error)
        await self.recorder.save()

    async def _look(self) -> None:
        """Ask soon after something has happened, ever less often after that, and never idly."""
        start, now = self.record.start, time.time()
        if not (start.live_jobs or start.retry.unsure_since or start.stale):
            return
        interval = min(
            max(_QUICKEST_LOOK, now - self._last_news) / 2, self._backend.steady_interval
        )
        if now < max(self._last_look + interval, self._last_news + _QUICKEST_LOOK):
            return
        try:
            self._last_look, sightings = await self._backend.look(now - interval)
        except SlurmError as error:
            start.stale, self._last_news = str(error), time.time() - 1
            return
        for job in ledger.note_listing(self.record, sightings, self._last_look, time.time()):
            if ledger.is_failure(job):
                job.log_tail = await asyncio.to_thread(logs.tail, logs.path_of(start.logs, job.id))
            ledger.note_end(self.record, job, time.time())

    async def _cancel(self, ids: Collection[str]) -> None:
        start, wanted = self.record.start, set(ids)
        jobs = [job for job in start.live_jobs if job.id in wanted]
        for job in jobs:
            job.dismissed = True
        await self.recorder.save()
        try:
            await self._backend.cancel(jobs)
        except SlurmError as error:
            start.stale = str(error)
            await asyncio.sleep(2 * _TICK)  # scancel may fail where squeue works
        else:
            for job in jobs:
                job.cancelled = True
        self._last_news = time.time()

    async def _submit(self) -> None:
        """One job at a time, planning anew after each, so that a Stop need not wait for 200."""
        start = self.record.start
        start.retry.unsure_since = time.time()  # on disk first, in case we die during sbatch
        await self.recorder.save()
        start.retry.unsure_since = None
        try:
            while plan(self.record, time.time()).submit:
                await self._backend.submit()
        except SlurmUnreachable as error:
            start.stale, start.retry.unsure_since = str(error), time.time()
        except SlurmError as error:
            if is_submit_limit(str(error)):
                ledger.note_submit_limit(start, time.time())
            else:
                ledger.note_refusal(start, explain_refusal(str(error)).message, time.time())
        except OSError as error:
            ledger.note_refusal(start, f"A job could not be started: {error}.", time.time())
        self._last_news = time.time()
        await asyncio.to_thread(logs.prune, start.logs, {job.id for job in start.live_jobs})


def _departed(report: Report | None) -> set[str]:
    return {job_id for job_id, job in report.jobs.items() if job.left} if report else set()
