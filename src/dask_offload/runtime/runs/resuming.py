"""The rules for a run that goes on in the next job. Pure, and used by the scheduler and server."""

from __future__ import annotations

from collections.abc import Sequence

from .metric_series import UNKNOWN

MOST_ATTEMPTS = 100
MOST_STALLS = 3

_NOTICE_SECONDS = 120


def notice_seconds(walltime: float | None) -> float:
    """How long before its job's end a run is signalled."""
    return min(_NOTICE_SECONDS, walltime / 4) if walltime else _NOTICE_SECONDS


def progress(
    reached: Sequence[float], stalls: int, epoch: float, step: float
) -> tuple[list[float], int]:
    """`reached` and `stalls` after an attempt that ended at that epoch and step.

    `reached` is the furthest epoch, the step within it, and the highest step of any epoch. Only
    where attempts end counts, since one may begin by printing the number that it aims for.
    """
    if epoch == step == UNKNOWN and not reached:
        return [], 0
    *furthest, top_step = reached or [UNKNOWN] * 3
    now = [*max(furthest, [epoch, step]), max(top_step, step)]
    return now, stalls + 1 if now == list(reached) else 0


def why_give_up(attempts: int, stalls: int) -> str | None:
    """Why a run does not resume once more, as a sentence."""
    if stalls >= MOST_STALLS:
        return (
            f"It is not resumed again, since {stalls} attempts in a row got to no higher step or "
            "epoch. See that it saves a checkpoint within one job, and loads it."
        )
    if attempts >= MOST_ATTEMPTS:
        return f"It is not resumed again, since {MOST_ATTEMPTS} attempts are the limit."
    return None
