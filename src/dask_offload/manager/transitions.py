"""Update a cluster's record with what has happened. No I/O and no clock, so tests can replay it."""

from collections.abc import Mapping
from dataclasses import replace

from ..batch.jobs import Explanation, NewJob, Sighting
from ..model.spec import MAIN, SHORTEST_AUTO_RELEASE
from ..runtime.protocol.server import JobReport, Report
from . import prologue
from .record import JobRecord, Outcome, PoolRecord, Record, Retry, Start

_ENDED_JOBS_KEPT = 5
_CLOSING_SECONDS = 30  # a node can take hours to finish closing
_CLOCK_SLACK = 5
_LIMIT_SLACK = 50  # time limits are whole minutes
_HEALTHY_SECONDS = 60
_LONGEST_BACK_OFF = 120
_SUBMIT_LIMIT_PAUSE = 60
_RENEWAL_MARGIN = 300

#: A controller that has just woken needs a moment to work off a submission that timed out.
SETTLE_SECONDS = 3
_LONGEST_AUTO_RELEASE = 15 * 60


def note_submission(start: Start, new: NewJob, now: float, pool: str = MAIN) -> None:
    """Add a newly submitted job."""
    # Pids and job ids come round again, so an ended job may have had this one.
    if any(job.id == new.id for job in start.jobs):
        start.jobs = [job for job in start.jobs if job.id != new.id]
    retry = start.pool(pool).retry
    start.jobs.append(JobRecord(**vars(new), pool=pool, submitted=now, attempt=retry.attempt))
    retry.at_submit_limit, retry.setbacks = False, 0


def note_submit_limit(pool: PoolRecord, now: float) -> None:
    """Pause submissions, since the user has as many jobs queued as the site allows."""
    pool.retry.at_submit_limit = True
    pool.retry.not_before = now + _SUBMIT_LIMIT_PAUSE


def note_refusal(pool: PoolRecord, cause: str, now: float) -> None:
    """Count a refused submission, and back off.

    If a job of this pool has worked, the script is not at fault, so more refusals are tolerated.
    """
    if pool.has_worked:
        pool.retry.setbacks += 1
    else:
        pool.retry.false_starts += 1
    _back_off(pool.retry, cause, None, now)


def note_no_answer(record: Record, error: str, now: float) -> None:
    """Record that a submission got no answer. It may have made a job all the same."""
    start = record.start
    start.stale, start.retry.unsure_since = error, now
    retry = start.pool(start.submitting).retry
    retry.setbacks += 1
    _back_off(retry, f"{record.system.name} did not take the job. ({error})", None, now)


def note_adoption(start: Start, now: float) -> None:
    """Require a listing before the next submission.

    The previous server may have submitted jobs that it did not record.
    """
    start.retry.unsure_since = start.retry.unsure_since or now - SETTLE_SECONDS
    start.out_of_touch = start.report is not None


def note_stop(record: Record, outcome: Outcome, now: float) -> None:
    """Mark the cluster as stopping, and all its jobs as to be cancelled."""
    start = record.start
    record.state, start.outcome = "stopping", outcome
    if any(_vanished(job) for job in start.jobs):
        start.retry.unsure_since = start.retry.unsure_since or now - SETTLE_SECONDS
    for job in start.live_jobs:
        job.dismissed = True


def _vanished(job: JobRecord) -> bool:
    """Whether a job counts as ended only because a listing lacked it. Listings can be wrong."""
    return not job.live and job.reason is None and not job.cancelled


def forgive(pool: PoolRecord) -> None:
    """Forget past failures, so that jobs are tried again after the user changes the scaling."""
    pool.retry = Retry(attempt=pool.retry.attempt + 1, unsure_since=pool.retry.unsure_since)


def note_listing(
    record: Record, sightings: Mapping[str, Sighting], asked_at: float, now: float
) -> list[JobRecord]:
    """Update the jobs from a listing of all this start's jobs. Returns those newly ended."""
    start = record.start
    start.stale = None
    if start.retry.unsure_since and asked_at >= start.retry.unsure_since + SETTLE_SECONDS:
        start.retry.unsure_since = None
    known = {job.id: job for job in start.jobs}
    for job_id, sighting in sightings.items():
        job = known.get(job_id)
        if job and sighting.phase == "pending" and _has_run(job, before=asked_at):
            _note_requeue(record, job, sighting, now)
        elif sighting.phase in ("pending", "running") and (job is None or _vanished(job)):
            pool = job.pool if job else start.submitting  # until the job itself says
            note_submission(start, NewJob(job_id, sighting.site), asked_at, pool)
        elif job and not job.live and sighting.phase == "ended" and sighting.reason:
            _update(record, job, sighting, now)  # the verdict on one that was slow to close
    listed = [job for job in start.live_jobs if job.submitted <= asked_at]
    for job in listed:
        seen = start.seen(job)
        at_work = seen.workers and not (seen.left or job.dismissed or start.out_of_touch)
        if job.id in sightings or not at_work:
            _update(record, job, sightings.get(job.id, Sighting("ended")), now)
            job.expiring |= seen.spent
    ended = [job for job in listed if not job.live]
    if any(job.id not in sightings and not job.cancelled for job in ended):
        start.retry.unsure_since = now  # look once more before replacing it
    return ended


def _has_run(job: JobRecord, before: float) -> bool:
    began = job.started or job.ended
    return began is not None and began < before and not job.cancelled


def _note_requeue(record: Record, job: JobRecord, sighting: Sighting, now: float) -> None:
    """A held job is left to whoever holds it. Any other is replaced: it would wait minutes."""
    start = record.start
    seen = start.seen(job)
    is_gone = bool(seen.left) or not (start.report and job.id in start.report.jobs)
    _keep_hours(start, job, now)
    fresh = JobRecord(id=job.id, site=job.site, submitted=job.submitted, attempt=job.attempt)
    fresh.pool, fresh.requeued = job.pool, now
    is_held = record.system.is_held(sighting.reason or "")
    fresh.dismissed = job.dismissed or not (is_held and is_gone)
    start.jobs = [fresh if each is job else each for each in start.jobs]
    if start.report:
        start.report = _without_earlier_lives(start, start.report)


def _without_earlier_lives(start: Start, report: Report) -> Report:
    """A requeued job keeps its id, so the scheduler remembers it as one that has left."""
    stale = {
        job.id
        for job in start.jobs
        if job.requeued and (seen := report.jobs.get(job.id))
        if (job.dismissed and not job.started) or (seen.left and seen.left <= job.requeued)
    }
    if not stale:
        return report
    return replace(report, jobs={i: seen for i, seen in report.jobs.items() if i not in stale})


def _update(record: Record, job: JobRecord, sighting: Sighting, now: float) -> None:
    if sighting.phase == "pending":
        if job.phase == "pending":  # else the scheduler has seen it since
            job.reason, job.estimated_start = sighting.reason, sighting.start
        return
    job.phase, job.reason = sighting.phase, sighting.reason
    job.node = sighting.node or job.node
    if job.phase == "running":
        job.started = job.started or sighting.start or now
        _move_deadline(job, sighting)
        return
    job.exit_code, job.signal = sighting.exit_code, sighting.signal
    job.ended = job.ended or now
    if now > job.ended + _CLOSING_SECONDS:
        job.phase = "ended"
        if job.reason is None and job.deadline and job.ended >= job.deadline - _CLOCK_SLACK:
            job.reason = record.system.out_of_time


def _move_deadline(job: JobRecord, sighting: Sighting) -> None:
    """Follow a change of the time limit, or a suspension. More time may save the renewal."""
    job.unlimited = sighting.unlimited
    if job.unlimited:
        job.deadline, job.expiring = None, job.expiring and job.deadline is None
    elif sighting.deadline and abs(sighting.deadline - (job.deadline or 0)) > 2:
        job.expiring &= sighting.deadline < (job.deadline or 0) + _CLOSING_SECONDS
        job.deadline = sighting.deadline


def why_ended(record: Record, job: JobRecord) -> Explanation:
    """Say how a job ended that was not given back."""
    system = record.system
    if system.cause_of_end(job) == "exit" and (blame := prologue.failure_in(job.log_tail)):
        return Explanation(blame, "user")
    resolved, allowed = record.asked_of(job), (job.deadline or 0) - (job.started or 0)
    if job.deadline and job.started and abs(allowed - (resolved.walltime or 0)) > _LIMIT_SLACK:
        resolved = resolved.model_copy(update={"walltime": None})  # it was given another
    return system.explain_end(job, resolved)


def is_failure(record: Record, job: JobRecord) -> bool:
    """Whether an ended job failed: it was not given back, nor worked until its time was up."""
    if job.dismissed:
        return False
    return not (job.had_workers and record.system.cause_of_end(job) == "walltime")


def note_end(record: Record, job: JobRecord, now: float) -> None:
    """Count an ended job's failure, if it failed, and back off."""
    for pool in record.start.all_pools.values():
        if pool.retry.at_submit_limit:
            pool.retry.not_before = 0  # there is room again
    retry = record.start.pool(job.pool).retry
    if is_failure(record, job) and job.attempt == retry.attempt:
        if job.had_workers or record.system.cause_of_end(job) == "outside":
            retry.losses += 1
        else:
            retry.false_starts += 1
        _back_off(retry, f"Job {job.id}: {why_ended(record, job).text}", job.log_tail, now)


def forget_old_jobs(start: Start, now: float) -> None:
    """Drop all but the latest ended jobs, keeping their hours for the usage totals."""
    ended = sorted((old for old in start.jobs if not old.live), key=lambda old: old.ended or 0)
    for old in ended[:-_ENDED_JOBS_KEPT]:
        _keep_hours(start, old, now)
    forgotten = {old.id for old in ended[:-_ENDED_JOBS_KEPT]}
    start.jobs = [kept for kept in start.jobs if kept.id not in forgotten]


def _keep_hours(start: Start, job: JobRecord, now: float) -> None:
    pool = start.pool(job.pool)
    pool.forgotten_seconds += seconds_run(job, now)
    pool.forgotten_busy_seconds += job.busy_seconds


def _back_off(retry: Retry, cause: str, log_tail: str | None, now: float) -> None:
    retry.attempt += 1
    retry.cause, retry.log_tail = cause, log_tail
    failures = retry.false_starts + retry.losses + retry.setbacks
    retry.not_before = now + min(2**failures, _LONGEST_BACK_OFF)


def seconds_run(job: JobRecord, now: float) -> float:
    return max(0, (job.ended or now) - job.started) if job.started else 0


def note_report(record: Record, report: Report, now: float) -> None:
    """Update the cluster and its jobs from the scheduler's report."""
    start = record.start
    report = _without_earlier_lives(start, report)
    start.report, start.out_of_touch = report, False
    if record.state == "starting":
        record.state = "running"
    for job in start.live_jobs:
        seen = report.jobs.get(job.id)
        if seen is None:
            continue
        job.pool, pool = seen.pool, start.pool(seen.pool)
        if job.phase == "pending":
            job.phase, job.reason = "running", None
        job.started = job.started or now
        job.node = job.node or seen.node
        job.deadline = None if job.unlimited else job.deadline or seen.deadline
        job.busy_seconds = seen.busy_seconds
        job.expiring |= seen.spent
        job.dismissed |= seen.drained
        if seen.workers and not job.had_workers:
            job.had_workers = pool.has_worked = True
            pool.queue_wait = now - job.submitted
            if job.attempt == pool.retry.attempt:
                pool.retry.false_starts = 0
    for name, pool in start.all_pools.items():
        kernels = (k for k in report.kernels if report.jobs.get(k.job, JobReport()).pool == name)
        pool.kernel_start = max((k.start_seconds for k in kernels), default=0) or pool.kernel_start
    note_release_after(record)


def _auto_release_after(pool: PoolRecord) -> int:
    """Twice what it last took to get going: from the submission to a worker, and then to a cell."""
    worth = 2 * (pool.queue_wait + pool.kernel_start)
    return round(min(max(worth, SHORTEST_AUTO_RELEASE), _LONGEST_AUTO_RELEASE))


def note_release_after(record: Record) -> None:
    """Bring the duration that is in force up to date, where it is automatic."""
    for name, pool in record.start.all_pools.items():
        seconds = _auto_release_after(pool)
        if pool.is_auto_release and seconds != record.resolved.all_pools[name].release_after:
            record.resolved = record.resolved.with_pool(name, release_after=seconds)


def note_time(record: Record, now: float) -> None:
    """Mark jobs that near their time limit, and forget losses once a job has run well."""
    start = record.start
    for job in start.live_jobs:
        if job.phase != "running" or job.started is None or record.is_suspended(job):
            continue
        pool = start.pool(job.pool)
        if job.deadline and job.had_workers:
            lead = _renewal_lead(start, pool, job.deadline - job.started)
            job.expiring |= now >= job.deadline - lead
        healthy = start.seen(job).workers and now > job.started + _HEALTHY_SECONDS
        if healthy and job.attempt == pool.retry.attempt:
            pool.retry.losses = 0


def _renewal_lead(start: Start, pool: PoolRecord, walltime: float) -> float:
    """How long before a job's end to ask for its successor.

    That must get through the queue, and the last task must finish.
    """
    longest_task = start.report.longest_task if start.report else 0
    return min(walltime / 2, _RENEWAL_MARGIN + pool.queue_wait + longest_task)
