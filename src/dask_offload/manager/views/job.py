"""Build the API's `Job` from a job's record.

Runs in the Jupyter server.
"""

from datetime import datetime, timezone

from ...model.status import Attention, GpuUse, Held, Job, JobState
from ...model.units import count, describe_bytes
from ...slurm.explain import explain_end, explain_pending
from ..record import JobRecord, Record
from ..transitions import end_state, is_failure


def _date(seconds: float) -> datetime:
    return datetime.fromtimestamp(round(seconds), timezone.utc)


def _is_held(record: Record, job: JobRecord) -> bool:
    return record.start.seen(job).stuck and job.phase == "running" and not job.dismissed


def _condition(record: Record, job: JobRecord) -> tuple[JobState, str, Attention]:
    seen = record.start.seen(job)
    if not job.live:
        if job.dismissed:
            return "ended", "It was given back.", "none"
        end = explain_end(end_state(job), job.exit_code, job.signal, record.resolved)
        return "failed" if is_failure(job) else "ended", end.text, end.attention
    if job.dismissed:
        return "draining", "It is being given back.", "none"
    if job.phase == "closing" or seen.left:
        return "draining", "It is ending.", "none"
    if job.phase == "pending" and record.resolved.kind == "slurm":
        why = explain_pending(job.reason or "", record.resolved)
        return "pending", why.text, why.attention
    if not seen.workers:
        return "starting", "Its workers are starting.", "wait"
    if _is_held(record, job):
        held = f"{count(seen.results, 'result')}, {describe_bytes(seen.bytes)}"
        return "running", f"It is kept only because it is holding {held}.", "none"
    if seen.draining:
        return "draining", "It finishes its tasks and hands over its results.", "none"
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
        state=state,
        reason=job.reason,
        explanation=explanation,
        attention=attention,
        node=job.node,
        workers=seen.workers if running else 0,
        seconds_left=max(0, round(job.deadline - now)) if running and job.deadline else None,
        estimated_start=_date(estimate) if estimate else None,
        submitted=_date(job.submitted),
        exit_code=job.exit_code if state == "failed" else None,
        log_tail=job.log_tail,
        held=Held(results=seen.results, bytes=seen.bytes) if _is_held(record, job) else None,
        gpus=_gpus(record, job, now) if running else [],
    )
