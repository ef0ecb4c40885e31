"""Enter what happened into a cluster's record. No I/O and no clock, so tests can replay it."""

from collections.abc import Mapping
from dataclasses import dataclass

from ..slurm.explain import explain_end
from .record import JobRecord, Phase, ProcessId, Record, Retry, Start
from .report import Report

_ENDED_JOBS_KEPT = 5
_CLOSING_SECONDS = 30  # a node can stay stuck in COMPLETING for hours
_HEALTHY_SECONDS = 60
_LONGEST_BACK_OFF = 120
_SUBMIT_LIMIT_PAUSE = 60
_RENEWAL_MARGIN = 300

#: A controller that has just woken needs a moment to work off a submission that timed out.
SETTLE_SECONDS = 3


@dataclass(frozen=True)
class Sighting:
    """A backend's word on one job."""

    phase: Phase
    reason: str | None = None
    node: str | None = None
    site: str | None = None
    start: float | None = None
    deadline: float | None = None
    exit_code: int | None = None
    signal: int | None = None


@dataclass(frozen=True)
class NewJob:
    id: str
    site: str | None = None
    process: ProcessId | None = None


def note_submission(start: Start, new: NewJob, now: float) -> None:
    # Pids and job ids come round again, so an ended job may have had this one.
    if any(job.id == new.id for job in start.jobs):
        start.jobs = [job for job in start.jobs if job.id != new.id]
    start.jobs.append(JobRecord(**vars(new), submitted=now, attempt=start.retry.attempt))
    start.retry.at_submit_limit = False


def note_submit_limit(start: Start, now: float) -> None:
    start.retry.at_submit_limit = True
    start.retry.not_before = now + _SUBMIT_LIMIT_PAUSE


def note_refusal(start: Start, cause: str, now: float) -> None:
    start.retry.false_starts += 1
    _back_off(start.retry, cause, None, now)


def note_adoption(start: Start, now: float) -> None:
    """The last server may have submitted more than it wrote down, so look before acting."""
    start.retry.unsure_since = start.retry.unsure_since or now - SETTLE_SECONDS


def forgive(start: Start) -> None:
    """The user has changed the scaling, so try afresh."""
    start.retry = Retry(attempt=start.retry.attempt + 1, unsure_since=start.retry.unsure_since)


def note_listing(
    record: Record, sightings: Mapping[str, Sighting], asked_at: float, now: float
) -> list[JobRecord]:
    """`sightings` holds every job with our tag. Returns those that have newly ended."""
    start = record.start
    start.stale = None
    if start.retry.unsure_since and asked_at >= start.retry.unsure_since + SETTLE_SECONDS:
        start.retry.unsure_since = None
    known = {job.id for job in start.jobs}
    for job_id, sighting in sightings.items():
        if job_id not in known and sighting.phase in ("pending", "running"):
            note_submission(start, NewJob(job_id, sighting.site), asked_at)
    listed = [job for job in start.live_jobs if job.submitted <= asked_at]
    for job in listed:
        _update(job, sightings.get(job.id, Sighting("ended")), now)
    return [job for job in listed if not job.live]


def _update(job: JobRecord, sighting: Sighting, now: float) -> None:
    if sighting.phase == "pending":
        if job.phase == "pending":  # else the scheduler has seen it since
            job.reason, job.estimated_start = sighting.reason, sighting.start
        return
    job.phase, job.reason = sighting.phase, sighting.reason
    job.node = sighting.node or job.node
    if job.phase == "running":
        job.started = job.started or sighting.start or now
        if sighting.deadline and abs(sighting.deadline - (job.deadline or 0)) > 2:
            job.deadline = sighting.deadline
        return
    job.exit_code, job.signal = sighting.exit_code, sighting.signal
    job.ended = job.ended or now
    if now > job.ended + _CLOSING_SECONDS:
        job.phase = "ended"


def is_failure(job: JobRecord) -> bool:
    if job.dismissed:
        return False
    return not (job.had_workers and job.reason == "TIMEOUT")


def note_end(record: Record, job: JobRecord, now: float) -> None:
    retry = record.start.retry
    if retry.at_submit_limit:
        retry.not_before = 0  # there is room again
    if is_failure(job) and job.attempt == retry.attempt:
        outside = job.reason in ("CANCELLED", "PREEMPTED", "NODE_FAIL", "BOOT_FAIL")
        if job.had_workers or outside:
            retry.losses += 1
        else:
            retry.false_starts += 1
        cause = explain_end(job.reason or "", job.exit_code, job.signal, record.resolved)
        _back_off(retry, f"Job {job.id}: {cause.text}", job.log_tail, now)


def forget_old_jobs(start: Start, now: float) -> None:
    ended = sorted((old for old in start.jobs if not old.live), key=lambda old: old.ended or 0)
    for old in ended[:-_ENDED_JOBS_KEPT]:
        start.forgotten_seconds += seconds_run(old, now)
        start.forgotten_busy_seconds += old.busy_seconds
    forgotten = {old.id for old in ended[:-_ENDED_JOBS_KEPT]}
    start.jobs = [kept for kept in start.jobs if kept.id not in forgotten]


def _back_off(retry: Retry, cause: str, log_tail: str | None, now: float) -> None:
    retry.attempt += 1
    retry.cause, retry.log_tail = cause, log_tail
    retry.not_before = now + min(2 ** (retry.false_starts + retry.losses), _LONGEST_BACK_OFF)


def seconds_run(job: JobRecord, now: float) -> float:
    return max(0, (job.ended or now) - job.started) if job.started else 0


def note_report(record: Record, report: Report, now: float) -> None:
    start = record.start
    start.report = report
    if record.state == "starting":
        record.state = "running"
    for job in start.live_jobs:
        seen = report.jobs.get(job.id)
        if seen is None:
            continue
        if job.phase == "pending":
            job.phase, job.reason = "running", None
        job.started = job.started or now
        job.node = job.node or seen.node
        job.deadline = job.deadline or seen.deadline
        job.busy_seconds = seen.busy_seconds
        job.expiring |= seen.spent
        job.dismissed |= seen.drained
        if seen.workers and not job.had_workers:
            job.had_workers = True
            start.queue_wait = now - job.submitted
            if job.attempt == start.retry.attempt:
                start.retry.false_starts = 0


def note_time(record: Record, now: float) -> None:
    start = record.start
    for job in start.live_jobs:
        if job.phase != "running" or job.started is None:
            continue
        if job.deadline and job.had_workers:
            job.expiring |= now >= job.deadline - _renewal_lead(start, job.deadline - job.started)
        healthy = start.seen(job).workers and now > job.started + _HEALTHY_SECONDS
        if healthy and job.attempt == start.retry.attempt:
            start.retry.losses = 0


def _renewal_lead(start: Start, walltime: float) -> float:
    """Time for a successor to get through the queue, and for the last task to finish."""
    longest_task = start.report.longest_task if start.report else 0
    return min(walltime / 2, _RENEWAL_MARGIN + start.queue_wait + longest_task)
