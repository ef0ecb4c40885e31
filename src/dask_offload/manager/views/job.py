"""Build the API's `Job` from a job's record."""

from ...batch.jobs import Explanation
from ...model.status import Attention, GpuUse, Held, Job, JobState
from ...model.units import count, describe_bytes
from ..prologue import without_failure
from ..record import JobRecord, Record
from ..transitions import is_failure, why_ended


def _is_held(record: Record, job: JobRecord) -> bool:
    return record.start.seen(job).stuck and job.phase == "running" and not job.dismissed


def _hindrance(record: Record, job: JobRecord) -> Explanation | None:
    """What keeps a job that runs from working."""
    report, seen = record.start.report, record.start.seen(job)
    # The listing is the older news: a job that has joined is past its node's preparation.
    state = record.system.explain_running(job.reason)
    if state and (record.is_suspended(job) or not seen.node):
        return state
    if seen.silent:
        text = "It has stopped answering. If that lasts, release it, and its tasks start over."
        return Explanation(text, "wait")
    stalls = [stall for stall in (report.stalls if report else ()) if stall.job == job.id]
    stall = max(stalls, key=lambda stall: stall.needs_user, default=None)
    return Explanation(stall.text, "user" if stall.needs_user else "wait") if stall else None


def _condition(record: Record, job: JobRecord) -> tuple[JobState, str, Attention]:
    seen, system = record.start.seen(job), record.system
    if not job.live:
        if job.dismissed and job.requeued and not job.started:
            return "ended", f"{system.name} put it back in the queue, so it was given back.", "none"
        if job.dismissed:
            return "ended", "It was given back.", "none"
        end = why_ended(record, job)
        return "failed" if is_failure(record, job) else "ended", end.text, end.attention
    if job.dismissed:
        return "draining", "It is being given back.", "none"
    if job.phase == "closing" or seen.left:
        return "draining", "It is ending.", "none"
    if job.phase == "pending" and (
        why := system.explain_pending(job.reason or "", record.asked_of(job))
    ):
        return "pending", why.text, why.attention
    if hindrance := _hindrance(record, job):
        return "running" if job.had_workers else "starting", hindrance.text, hindrance.attention
    if not seen.workers:
        return "starting", "Its workers are starting.", "wait"
    if _is_held(record, job):
        held = f"it is holding {count(seen.results, 'result')}, {describe_bytes(seen.bytes)}"
        causes = [held if seen.results or not seen.hold else None, seen.hold]
        return "running", f"It is kept only because {': '.join(filter(None, causes))}.", "none"
    if seen.saving:
        return "draining", "It is saving what it holds, and is then given back.", "none"
    if seen.draining:
        return "draining", "It finishes its tasks and hands over its results.", "none"
    kernels = record.start.report.kernels if record.start.report else []
    if not seen.tasks and any(each.processes for each in kernels if each.job == job.id):
        return "running", "It is running a process that a cell has started.", "none"
    return "running", "It is running tasks." if seen.tasks else "It is idle.", "none"


def _gpus(record: Record, job: JobRecord, now: float) -> list[GpuUse]:
    report = record.start.report
    return [
        GpuUse(
            **{name: value for name, value in vars(gpu).items() if name != "idle_since"},
            idle_seconds=(
                None if gpu.utilization is None else max(0, round(now - (gpu.idle_since or now)))
            ),
        )
        for gpu in (report.gpus.get(job.id, []) if report else [])
    ]


def job_view(record: Record, job: JobRecord, now: float) -> Job:
    seen = record.start.seen(job)
    state, explanation, attention = _condition(record, job)
    running = job.phase == "running"
    estimate = job.estimated_start if state == "pending" else None
    return Job(
        id=job.id,
        pool=job.pool,
        state=state,
        reason=job.reason,
        explanation=explanation,
        attention=attention,
        node=job.node,
        workers=seen.workers if running else 0,
        seconds_left=max(0, round(job.deadline - now)) if running and job.deadline else None,
        estimated_start=round(estimate) if estimate else None,
        submitted=round(job.submitted),
        exit_code=job.exit_code if state == "failed" else None,
        log_tail=without_failure(job.log_tail),
        held=Held(results=seen.results, bytes=seen.bytes) if _is_held(record, job) else None,
        gpus=_gpus(record, job, now) if running else [],
    )
