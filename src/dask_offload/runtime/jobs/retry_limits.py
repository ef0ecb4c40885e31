"""How often a task or a cell may run again after its job ends, as each try costs a job.

Runs in the scheduler.
"""

from __future__ import annotations

import time
from collections import Counter
from typing import Any

from .job import Job

_CLOCK_SLACK = 5
_MOST_WALLTIME_CUTS = 2
_MOST_LOST_JOBS = 5
_MOST_FUTILE_REQUEUES = 5


class RetryLimits:
    """Counts tries by key. A method returns why `who` must fail, or None if it may go again."""

    def __init__(self, walltime: int | None) -> None:
        self._walltime = walltime
        self._counts: Counter[tuple[str, Any]] = Counter()

    def _is_too_many(self, kind: str, key: Any, most: int) -> bool:
        self._counts[kind, key] += 1
        if self._counts[kind, key] < most:
            return False
        del self._counts[kind, key]
        return True

    def _limit(self) -> str:
        if not self._walltime:
            return "its job's walltime"
        minutes, seconds = divmod(self._walltime, 60)
        return f"the walltime of {f'{self._walltime} s' if seconds else f'{minutes} min'}"

    def job_ended(self, key: Any, who: str, job: Job, seconds_run: float) -> str | None:
        """Count a try that was cut off by the end of its job."""
        now = time.time()
        if not job.deadline or now < job.deadline - _CLOCK_SLACK:
            if not self._is_too_many("lost", key, _MOST_LOST_JOBS):
                return None
            return (
                f"{who} was running on {_MOST_LOST_JOBS} jobs that ended early. It may "
                "be the cause, as by using up a job's memory. The card says how each one ended."
            )
        had_it_all = seconds_run >= 0.9 * (now - job.joined)
        if not self._is_too_many("cut", key, 1 if had_it_all else _MOST_WALLTIME_CUTS):
            return None
        return (
            f"{who} does not finish within {self._limit()}. Ask for a longer walltime, "
            "or have it save a checkpoint and raise dask_offload.Requeue when time_left() "
            "runs low."
        )

    def requeued(self, key: Any, who: str, seconds_run: float) -> str | None:
        """Count a try that raised Requeue."""
        if seconds_run >= max(1, 0.1 * (self._walltime or 0)):
            del self._counts["requeue", key]
        elif self._is_too_many("requeue", key, _MOST_FUTILE_REQUEUES):
            return (
                f"{who} raised Requeue soon after its start on {_MOST_FUTILE_REQUEUES} "
                f"jobs in a row. Check that the time it wants is well below {self._limit()}."
            )
        return None
