"""What a card says about its cluster: what is it doing, and must the user act?"""

from collections.abc import Iterator, Sequence

from ..model.status import Attention, Job
from ..model.units import count, describe_duration
from .plan import has_given_up, plan
from .record import Record

_URGENCY: list[Attention] = ["user", "site", "wait", "none"]
_STOP_NOTICE = 600


def headline(record: Record, jobs: Sequence[Job], now: float) -> tuple[str, Attention]:
    start = record.start
    if not record.active:
        return (start.outcome.message, start.outcome.attention) if start.outcome else ("", "none")
    if start.stale:
        doing = "its jobs are cancelled as soon as it does"
        if record.state != "stopping":
            doing = "the jobs shown may be out of date"
        return f"Slurm is not answering, so {doing}. ({start.stale})", "site"
    if record.state == "stopping":
        return "Stopping: its jobs are being cancelled.", "wait"
    if record.state == "starting":
        return "The scheduler is starting.", "wait"

    lead = f"{_tally(jobs)}. " if _tally(jobs) else ""
    if start.report and start.report.unmet:
        needs = ", ".join(start.report.unmet)
        return f"{lead}Tasks need {needs}, which no worker of this cluster can have.", "user"
    pending = [job for job in jobs if job.state == "pending"]
    reasons = [(f"Job {job.id}: {job.explanation}", job.attention) for job in pending]
    reasons = [*_shortfall(record, now), *reasons]
    if reasons:
        text, attention = min(reasons, key=lambda reason: _URGENCY.index(reason[1]))
        return lead + text, attention
    return _all_is_well(record, jobs)


def _tally(jobs: Sequence[Job]) -> str:
    words = {
        "running": "running",
        "starting": "starting",
        "pending": "waiting",
        "draining": "ending",
    }
    counts = {word: sum(job.state == state for job in jobs) for state, word in words.items()}
    return ", ".join(f"{number} {word}" for word, number in counts.items() if number)


def _shortfall(record: Record, now: float) -> Iterator[tuple[str, Attention]]:
    """Why jobs that are wanted have not been submitted."""
    start, retry = record.start, record.start.retry
    missing = plan(record, now).missing
    if not missing:
        return
    more = f"{count(missing, 'more job')} cannot be submitted yet"
    if has_given_up(start):
        yield f"No more jobs are tried until you scale again. {retry.cause}", "user"
    elif start.submit_limit is not None and len(start.live_jobs) >= start.submit_limit:
        rule = f"QoS {record.resolved.qos}" if record.resolved.qos else "the site"
        yield f"{more}: {rule} lets you have {start.submit_limit} in the queue at once.", "wait"
    elif retry.at_submit_limit:
        yield f"{more}: you have as many in the queue as the site allows.", "wait"
    elif retry.cause and now < retry.not_before:
        yield f"{retry.cause} Trying again in {describe_duration(retry.not_before - now)}.", "wait"


def _all_is_well(record: Record, jobs: Sequence[Job]) -> tuple[str, Attention]:
    report = record.start.report
    if held := [job for job in jobs if job.held]:
        return f"Job {held[0].id}: {held[0].explanation}", "none"
    if report and report.workers:
        doing = f"busy with {count(report.tasks, 'task')}" if report.tasks else "ready"
        return f"{count(report.workers, 'worker')} {doing}.", "none"
    if any(job.state == "starting" for job in jobs):
        return "Workers are starting.", "wait"
    if record.resolved.scaling.maximum == 0:
        return "It is scaled to no jobs. Scale it up to run tasks.", (
            "user" if report and report.tasks else "none"
        )
    if record.resolved.scaling.minimum or (report and report.demand):
        return "Asking for a job.", "wait"
    return "Ready. It asks for a job as soon as you give it work.", "none"


def warnings(record: Record, now: float) -> list[str]:
    if record.state != "running":
        return [warning.message for warning in record.warnings] if record.active else []
    return [
        *_stop_notice(record, now),
        *_losses_ahead(record, now),
        *(record.start.report.notes if record.start.report else []),
        *(warning.message for warning in record.warnings),
    ]


def _stop_notice(record: Record, now: float) -> Iterator[str]:
    report, limit = record.start.report, record.resolved.stop_after
    if (
        report
        and report.stops_at
        and limit
        and report.stops_at - now <= min(limit / 2, _STOP_NOTICE)
    ):
        loss = f", and {count(report.results, 'result')} will be lost" if report.results else ""
        when = describe_duration(report.stops_at - now)
        yield f"It stops in {when} unless you run a task{loss}."


def _losses_ahead(record: Record, now: float) -> Iterator[str]:
    """What the end of a job will cost where no other job is there to take over."""
    start = record.start
    running = [job for job in start.live_jobs if start.seen(job).workers and not job.dismissed]
    if any(not job.expiring and not start.seen(job).draining for job in running):
        return
    for job in running:
        seen = start.seen(job)
        costs = {
            f"{count(seen.results - seen.scattered, 'result')} will be computed again": (
                seen.results > seen.scattered
            ),
            f"{count(seen.scattered, 'scattered item')} will be lost": seen.scattered > 0,
            "running tasks will start over": seen.tasks > 0,
        }
        if not (job.expiring and job.deadline and any(costs.values())):
            continue
        cause = "no other job is there to take over"
        if start.concurrent_limit is not None and len(running) >= start.concurrent_limit:
            rule = f"QoS {record.resolved.qos}" if record.resolved.qos else "the site"
            cause = f"{rule} lets no other job run beside it"
        what = "; ".join(cost for cost, applies in costs.items() if applies)
        yield f"Job {job.id} ends in {describe_duration(job.deadline - now)}, and {cause}: {what}."
