"""Decide which jobs to submit, drain and cancel. Pure. Every count is of jobs, not workers.

`missing` counts the jobs that each pool wants and does not have.
"""

import math
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field

from ..model.spec import MAIN
from .record import JobRecord, PoolRecord, Record, Start

#: How long a job may linger in the queue after its launcher has gone.
_LINGER_SECONDS = 30
MOST_FALSE_STARTS = 3
MOST_LOSSES = 8
MOST_SETBACKS = 35  # about an hour of trying


@dataclass(frozen=True)
class Plan:
    """What to do now about a cluster's jobs."""

    submit: int = 0
    pool: str = MAIN  # of those. Another pool has its turn in the next plan
    drain: list[str] = field(default_factory=list)  # all that should be draining, not only new ones
    cancel: list[str] = field(default_factory=list)
    #: By pool: wanted, whether or not they can be submitted now.
    missing: dict[str, int] = field(default_factory=dict)


def plan(record: Record, now: float) -> Plan:
    """Compare the jobs that a cluster has with those that it needs."""
    start = record.start
    jobs = [job for job in start.live_jobs if not job.cancelled]
    if record.state not in ("starting", "running"):
        return Plan(cancel=[job.id for job in jobs])

    if start.out_of_touch:
        return Plan()  # a job that looks idle may be working, or holding results

    targets = {pool: _targets(record, pool, now) for pool in start.all_pools}
    # A lost job holds its place until a listing says how it ended, which decides the back-off.
    present = Counter(job.pool for job in jobs if not job.expiring)
    missing = {p: needed - present[p] for p, (needed, _) in targets.items() if needed > present[p]}
    most = _making_room(start, missing, now)
    leaving = [
        job
        for pool, (_, kept) in targets.items()
        for job in _beyond(
            start, [j for j in jobs if j.pool == pool], min(kept, most.get(pool, kept))
        )
    ]
    # One that has joined may have been given work since the report, so its scheduler ends it.
    joined = start.report.jobs if start.report else {}
    return Plan(
        *_next_submission(start, missing, now),
        drain=[job.id for job in leaving if job.id in joined],
        cancel=[job.id for job in leaving if job.id not in joined]
        + [job.id for job in jobs if _finished_with(start, job, now)],
        missing=missing,
    )


def _targets(record: Record, pool: str, now: float) -> tuple[int, int]:
    """How many jobs to ask for, and how many to keep where they exist already."""
    asked, needs = record.resolved.all_pools[pool], record.start.needs(pool)
    young = sum(
        now < job.submitted + asked.release_after and not job.expiring
        for job in record.start.live_jobs_of(pool)
    )

    def bounded(jobs: int) -> int:
        return max(asked.scaling.minimum, min(jobs, asked.scaling.maximum))

    return bounded(needs.demand), bounded(max(needs.demand, needs.recent_demand, young))


def _beyond(start: Start, jobs: list[JobRecord], kept: int) -> list[JobRecord]:
    """Those of a pool's jobs that are to leave, where it keeps that many."""
    in_service = sorted(
        (job for job in jobs if _in_service(start, job)), key=lambda job: _worth(start, job)
    )
    lasting = [job for job in in_service if not job.expiring]
    # An expiring job works on until a lasting one is ready to take its place.
    ready = sum(start.seen(job).workers > 0 for job in lasting[:kept])
    expiring = [job for job in in_service if job.expiring and not start.seen(job).spent]
    staying = {job.id for job in lasting[:kept] + expiring[: kept - ready]}
    return [job for job in in_service if job.id not in staying]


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


def has_given_up(pool: PoolRecord) -> bool:
    """Whether its jobs have failed so often that no more are submitted."""
    retry = pool.retry
    return (
        retry.false_starts >= MOST_FALSE_STARTS
        or retry.losses >= MOST_LOSSES
        or retry.setbacks >= MOST_SETBACKS
    )


def free_places(start: Start, name: str) -> float:
    """How many more jobs that pool's submit limit allows, as far as it is known."""
    pool = start.pool(name)
    if pool.submit_limit is None:
        return math.inf
    return max(0, pool.submit_limit - len(start.live_jobs_of(name, *pool.queues_with)))


def _next_submission(start: Start, missing: Mapping[str, int], now: float) -> tuple[int, str]:
    """How many jobs to submit, and of which pool. Each pool gets one before any gets more."""
    if start.stale or start.retry.unsure_since:
        return 0, MAIN
    jobless = _without_a_job(start, missing)
    first = [name for name in jobless if not _is_resting(start.pool(name), now)]
    for name in (*first, *missing):
        pool, room = start.pool(name), free_places(start, name)
        rivals = [other for other in jobless if name in start.pool(other).queues_with]
        if name not in jobless:
            room -= len(rivals)  # also for one that rests, or it would take the place back soon
        if room <= 0 or now < pool.retry.not_before or has_given_up(pool):
            continue
        rivals = [other for other in rivals if other in first]
        if name in first and all(first.index(name) < first.index(other) for other in rivals):
            return 1 if set(jobless) - {name} else int(min(missing[name], room)), name
        if not rivals:
            return int(min(missing[name], room)), name
    return 0, MAIN


def _making_room(start: Start, missing: Mapping[str, int], now: float) -> dict[str, int]:
    """The most jobs that a pool keeps, for each that must make room for one that has none."""
    most = {}
    for name in _without_a_job(start, missing):
        pool = start.pool(name)
        is_refused = pool.retry.at_submit_limit and now < pool.retry.not_before
        if free_places(start, name) and not is_refused:
            continue
        # A job that is leaving still counts, so that no second one follows it.
        sizes = {other: len(start.live_jobs_of(other)) for other in pool.queues_with}
        has_work = start.needs(name).demand > 0
        givers = [
            other
            for other, size in sizes.items()
            if size > 1 or (size and has_work and not start.needs(other).demand)
        ]
        if givers:
            largest = max(givers, key=sizes.__getitem__)
            most[largest] = sizes[largest] - 1
    return most


def _without_a_job(start: Start, missing: Mapping[str, int]) -> list[str]:
    """The pools that want their first job and have not given up. Those with ready work lead."""
    names = (n for n in missing if not (start.live_jobs_of(n) or has_given_up(start.pool(n))))
    return sorted(names, key=lambda name: not start.needs(name).demand)


def _is_resting(pool: PoolRecord, now: float) -> bool:
    """After a failure, as opposed to waiting for a place in the queue."""
    return now < pool.retry.not_before and not pool.retry.at_submit_limit
