"""Write a cluster's message and warnings: what it is doing, and whether the user must act."""

import re
from collections.abc import Iterator, Sequence

from ..model.pools import as_sentence
from ..model.runs import RunCounts
from ..model.status import Attention, Job, MessagePart
from ..model.units import count, describe_duration
from ..runtime.protocol.server import Report
from .plan import free_places, has_given_up, plan
from .record import Record, Start

_URGENCY: list[Attention] = ["user", "site", "wait", "none"]
_WORDS = {"running": "running", "starting": "starting", "pending": "waiting", "draining": "ending"}
_STOP_NOTICE = 600
_LONG_IDLE = 600
_TRY_AGAIN = "Scale that pool to try again."
_LOG_QUOTE = " The log ends: "  # as `Outcome.failure` writes it


def headline(
    record: Record, jobs: Sequence[Job], runs: RunCounts, now: float
) -> tuple[str, Attention]:
    """The cluster's message, and who has to act on it."""
    start = record.start
    if not record.active:
        return (start.outcome.message, start.outcome.attention) if start.outcome else ("", "none")
    if start.stale:
        doing = "its jobs are cancelled as soon as it does"
        if record.state != "stopping":
            doing = "the jobs shown may be out of date"
        return f"{record.system.name} is not answering, so {doing}. ({start.stale})", "site"
    if record.state == "stopping":
        if start.report and any(k.is_saving and not k.busy for k in start.report.kernels):
            return "Stopping: the variables of its remote kernels are being saved.", "wait"
        return "Stopping: its jobs are being cancelled.", "wait"
    if record.state == "starting":
        return "The scheduler is starting.", "wait"

    if start.out_of_touch:
        return (
            "Jupyter cannot hear the scheduler, so no job is added or given back. "
            "If this lasts, stop the cluster and start it again."
        ), "wait"

    lead = f"{_tally(jobs)}. " if _tally(jobs) else ""
    if start.report and start.report.unmet:
        needs = ", ".join(start.report.unmet)
        return f"{lead}Tasks need {needs}, which no worker of this cluster can have.", "user"
    # While tasks wait or run, the trouble of a pool that they do not need is no news.
    is_busy = bool(start.pools and start.report and start.report.tasks)
    needed = [name for name in start.all_pools if not is_busy or start.needs(name).demand]
    needed.sort(key=lambda name: any(job.workers for job in jobs if job.pool == name))
    troubles, reasons = shortfalls(record, now), []
    for name in needed:
        if name in troubles:
            text, attention = troubles[name]
            reasons.append((f"Pool {name}: {text}" if start.pools else text, attention))
        own = [job for job in jobs if job.pool == name]
        held_up = [job for job in own if job.state == "running" and job.attention != "none"]
        held_up += [job for job in own if job.state == "pending"]
        reasons += [(f"Job {job.id}: {job.explanation}", job.attention) for job in held_up]
    if reasons:
        text, attention = min(reasons, key=lambda reason: _URGENCY.index(reason[1]))
        return lead + text, attention
    return _all_is_well(record, jobs, runs)


def split_message(message: str, jobs: Sequence[Job], log_tail: str | None) -> list[MessagePart]:
    """Cut a cluster's message into parts, marking those that quote a job or the log.

    It works on the finished text, because that is all a record keeps of why a cluster stopped.
    """
    log_line = []
    if log_tail and (at := message.rfind(_LOG_QUOTE)) >= 0:
        log_line = [MessagePart(text=message[at + 1 :], code="log_line")]
        message = message[:at]
    return [part for part in (*_split_at_job(message, jobs), *log_line) if part.text]


def _split_at_job(text: str, jobs: Sequence[Job]) -> list[MessagePart]:
    lead = re.search(r"Job (\S+): ", text)
    # Jobs of one array fail alike, and the one that is named may no longer be listed.
    alike = [job for job in jobs if lead and text.startswith(job.explanation, lead.end())]
    if not (lead and alike):
        return [MessagePart(text=text)]
    job = max(alike, key=lambda job: (job.id == lead[1], len(job.explanation)))
    end = lead.end() + len(job.explanation)
    return [
        MessagePart(text=text[: lead.start()].strip()),
        MessagePart(text=text[lead.start() : end], code="job_explanation", job=job.id),
        MessagePart(text=text[end:].strip()),
    ]


def _tally(jobs: Sequence[Job]) -> str:
    counts = {word: sum(job.state == state for job in jobs) for state, word in _WORDS.items()}
    return ", ".join(f"{number} {word}" for word, number in counts.items() if number)


def why_closed(start: Start, name: str) -> str | None:
    """What the tasks of a pool fail with, once it has given up and has no job left."""
    pool = start.pool(name)
    if not (start.pools and has_given_up(pool)) or start.live_jobs_of(name):
        return None
    return f"Pool {name} gave up, because its jobs keep failing. {pool.retry.cause} {_TRY_AGAIN}"


def shortfalls(record: Record, now: float) -> dict[str, tuple[str, Attention]]:
    """By pool: why jobs that are wanted have not been submitted."""
    missing = plan(record, now).missing
    found = {
        name: _shortfall(record, name, missing.get(name, 0), now) for name in record.start.all_pools
    }
    return {name: why for name, why in found.items() if why}


def _shortfall(record: Record, name: str, missing: int, now: float) -> tuple[str, Attention] | None:
    start, asked = record.start, record.resolved.all_pools[name]
    pool = start.pool(name)
    retry, more = pool.retry, f"{count(missing, 'more job')} cannot be submitted yet"
    if has_given_up(pool) and (missing or start.pools):
        return f"No more jobs are tried until you scale again. {retry.cause}", "user"
    if start.pools and start.needs(name).demand and not asked.scaling.maximum:
        return "It has work, but is scaled to no jobs. Scale it up.", "user"
    if not missing:
        return None
    if not free_places(start, name):
        rule = f"QoS {asked.qos}" if asked.qos else "the site"
        return f"{more}: {rule} lets you have {pool.submit_limit} in the queue at once.", "wait"
    if retry.at_submit_limit:
        return f"{more}: you have as many in the queue as the site allows.", "wait"
    if retry.cause and now < retry.not_before:
        return f"{retry.cause} Trying again in {describe_duration(retry.not_before - now)}.", "wait"
    return None


def _doing(report: Report, runs: RunCounts) -> str:
    workers = count(report.workers, "worker")
    work = {"run": runs.running, "task": report.tasks - runs.running}  # `tasks` counts runs too
    what = " and ".join(count(number, noun) for noun, number in work.items() if number > 0)
    busy = report.workers - sum(job.idle_workers for job in report.jobs.values())
    if not what:
        text = f"{workers} ready"
    elif busy <= 0:
        text = f"{workers} idle; {what} outstanding"
    else:
        text = f"{f'{busy} of ' if busy < report.workers else ''}{workers} busy with {what}"
    if not runs.staged:
        return f"{text}."
    return f"{text}; {f'{runs.staged} more' if runs.running else count(runs.staged, 'run')} staged."


def _all_is_well(record: Record, jobs: Sequence[Job], runs: RunCounts) -> tuple[str, Attention]:
    report = record.start.report
    saving = {
        name for name, job in (report.jobs if report else {}).items() if job.saving and not job.left
    }
    if held := [job for job in jobs if job.held or job.id in saving]:
        return f"Job {held[0].id}: {held[0].explanation}", "none"
    if starting := [job.pool for job in jobs if job.state == "starting"]:
        working = {job.pool for job in jobs if job.workers}
        if working and (awaited := [pool for pool in starting if pool not in working]):
            return f"The workers of pool {awaited[0]} are starting.", "wait"
    if report and report.workers:
        return _doing(report, runs), "none"
    if any(job.state == "starting" for job in jobs):
        return "Workers are starting.", "wait"
    scalings = [pool.scaling for pool in record.resolved.all_pools.values()]
    if not any(scaling.maximum for scaling in scalings):
        has_work = runs.staged or (report and report.tasks)
        return "It is scaled to no jobs. Scale it up to run tasks.", "user" if has_work else "none"
    if any(scaling.minimum for scaling in scalings) or (report and report.demand):
        return "Asking for a job.", "wait"
    return "Ready. It asks for a job as soon as you give it work.", "none"


def warnings(record: Record, now: float) -> list[str]:
    """What the user should know ahead of time, such as an idle GPU or a coming stop."""
    if record.state != "running":
        return list(map(as_sentence, record.warnings)) if record.active else []
    report = record.start.report
    return [
        *([record.version_mismatch] if record.version_mismatch else []),
        *([report.run_trouble] if report and report.run_trouble else []),
        *_stop_notice(record, now),
        *(text for pool in record.start.all_pools for text in _losses_ahead(record, pool, now)),
        *_idle_gpus(record, now),
        *(report.notes if report else []),
        *map(as_sentence, record.warnings),
    ]


def _stop_notice(record: Record, now: float) -> Iterator[str]:
    report, limit = record.start.report, record.resolved.stop_after
    notice = min((limit or 0) / 2, _STOP_NOTICE)
    if report and report.stops_at and limit and report.stops_at - now <= notice:
        loss = f", and {count(report.results, 'result')} will be lost" if report.results else ""
        when = describe_duration(report.stops_at - now)
        yield f"It stops in {when} unless you run a task{loss}."


def _idle_gpus(record: Record, now: float) -> Iterator[str]:
    start = record.start
    idle = [
        (gpu.idle_since, job, gpu.id)
        for job in start.live_jobs
        for gpu in (start.report.gpus.get(job.id, []) if start.report else [])
        if gpu.idle_since and now - gpu.idle_since >= _LONG_IDLE
    ]
    if not idle:
        return
    since, job, device = min(idle, key=lambda entry: entry[0])
    cause = f"GPU {device} of job {job.id} has been idle for {describe_duration(now - since)}"
    if len(idle) > 1:
        cause += f", and {len(idle) - 1} more for over {describe_duration(_LONG_IDLE)}"
    if start.seen(job).tasks:
        yield f"{cause}, though the job has work. Check that your code uses the GPU."
    else:
        yield f"{cause}. Scale down or stop the cluster to give it back."


def _losses_ahead(record: Record, pool: str, now: float) -> Iterator[str]:
    """What the end of a job will cost where no other job is there to take over."""
    start = record.start
    jobs, limit = start.live_jobs_of(pool), start.pool(pool).concurrent_limit
    running = [job for job in jobs if start.seen(job).workers and not job.dismissed]
    if any(not job.expiring and not start.seen(job).draining for job in running):
        return
    for job in running:
        seen = start.seen(job)
        redone, lost = (seen.results - seen.scattered, seen.scattered) if seen.hold else (0, 0)
        kernels = start.report.kernels if start.report else []
        cells = sum(kernel.busy and kernel.job == job.id for kernel in kernels)
        costs = {
            f"{count(redone, 'result')} will be computed again": redone > 0,
            f"{count(lost, 'scattered item')} will be lost": lost > 0,
            "running tasks will start over": seen.tasks > seen.leases,
            f"{count(cells, 'cell')} will be interrupted": cells > 0,
            f"{count(seen.leases - cells, 'run')} will be cut off": seen.leases > cells,
        }
        if not (job.expiring and job.deadline and any(costs.values())):
            continue
        cause = "no other job is there to take over"
        if limit is not None and len(running) >= limit:
            qos = record.asked_of(job).qos
            rule = f"QoS {qos}" if qos else "the site"
            cause = f"{rule} lets no other job run beside it"
        what = "; ".join(cost for cost, applies in costs.items() if applies)
        yield f"Job {job.id} ends in {describe_duration(job.deadline - now)}, and {cause}: {what}."
