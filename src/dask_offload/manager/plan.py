"""Decide which jobs to submit, drain and cancel. Pure. Every count is of jobs, not workers.

Runs in the Jupyter server.
"""

from dataclasses import dataclass, field

from .record import JobRecord, Record, Start

MOST_FALSE_STARTS = 3
MOST_LOSSES = 8
MOST_SETBACKS = 35  # about an hour of trying

#: How long a job may linger in Slurm after its launcher has gone.
_LINGER_SECONDS = 30


@dataclass(frozen=True)
class Plan:
    """What to do now about a cluster's jobs."""

    submit: int = 0
    drain: list[str] = field(default_factory=list)  # all that should be draining, not only new ones
    cancel: list[str] = field(default_factory=list)
    missing: int = 0  # wanted, whether or not they can be submitted now


def plan(record: Record, now: float) -> Plan:
    """Compare the jobs that a cluster has with those that it needs."""
    start = record.start
    jobs = [job for job in start.live_jobs if not job.cancelled]
    if record.state not in ("starting", "running"):
        return Plan(cancel=[job.id for job in jobs])

    if start.out_of_touch:
        return Plan()  # a job that looks idle may be working, or holding results

    needed, kept = _targets(record, now)
    in_service = sorted(
        (job for job in jobs if _in_service(start, job)), key=lambda job: _worth(start, job)
    )
    lasting = [job for job in in_service if not job.expiring]
    # An expiring job works on until a lasting one is ready to take its place.
    ready = sum(start.seen(job).workers > 0 for job in lasting[:kept])
    expiring = [job for job in in_service if job.expiring and not start.seen(job).spent]
    staying = {job.id for job in lasting[:kept] + expiring[: kept - ready]}
    leaving = [job for job in in_service if job.id not in staying]

    # A lost job holds its place until Slurm says how it ended, since that decides the back-off.
    missing = max(0, needed - sum(not job.expiring for job in jobs))
    # One that has joined may have been given work since the report, so its scheduler ends it.
    joined = start.report.jobs if start.report else {}
    return Plan(
        submit=min(missing, _room(start, missing, now)),
        drain=[job.id for job in leaving if job.id in joined],
        cancel=[job.id for job in leaving if job.id not in joined]
        + [job.id for job in jobs if _finished_with(start, job, now)],
        missing=missing,
    )


def has_given_up(start: Start) -> bool:
    """Whether jobs have failed so often that no more are submitted."""
    retry = start.retry
    return (
        retry.false_starts >= MOST_FALSE_STARTS
        or retry.losses >= MOST_LOSSES
        or retry.setbacks >= MOST_SETBACKS
    )


def _targets(record: Record, now: float) -> tuple[int, int]:
    """How many jobs to ask for, and how many to keep where they exist already."""
    scaling, report = record.resolved.scaling, record.start.report
    demand, recent = (report.demand, report.recent_demand) if report else (0, 0)
    young = sum(
        now < job.submitted + record.resolved.release_after and not job.expiring
        for job in record.start.live_jobs
    )

    def bounded(jobs: int) -> int:
        return max(scaling.minimum, min(jobs, scaling.maximum))

    return bounded(demand), bounded(max(demand, recent, young))


def _in_service(start: Start, job: JobRecord) -> bool:
    return job.phase != "closing" and not job.dismissed and start.seen(job).left is None


def _worth(start: Start, job: JobRecord) -> tuple[float, ...]:
    """A sort key that puts the jobs best to keep first. Queued jobs come last."""
    seen = start.seen(job)
    return (
        job.phase == "pending",
        seen.workers == 0,
        seen.draining,  # or the choice would flip as the results move
        seen.tasks == 0,
        all(kernel.job != job.id for kernel in (start.report.kernels if start.report else ())),
        -seen.bytes,
        job.submitted,
    )


def _finished_with(start: Start, job: JobRecord, now: float) -> bool:
    left = start.seen(job).left
    lingers = left is not None and now > left + _LINGER_SECONDS
    return job.phase != "closing" and (job.dismissed or lingers)


def _room(start: Start, wanted: int, now: float) -> int:
    retry = start.retry
    if start.stale or retry.unsure_since or now < retry.not_before or has_given_up(start):
        return 0
    if start.submit_limit is None:
        return wanted
    return max(0, start.submit_limit - len(start.live_jobs))
