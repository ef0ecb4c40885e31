"""Which pool may submit now, and how pools share the places in the queue. Pure.

Runs in the Jupyter server. `missing` counts the jobs that each pool wants and does not have.
"""

import math
from collections.abc import Mapping

from ..model.spec import MAIN
from .record import PoolRecord, Start

MOST_FALSE_STARTS = 3
MOST_LOSSES = 8
MOST_SETBACKS = 35  # about an hour of trying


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


def next_submission(start: Start, missing: Mapping[str, int], now: float) -> tuple[int, str]:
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


def given_up(start: Start, missing: Mapping[str, int], now: float) -> dict[str, int]:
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
