"""The sentences on a job's end that are the same wherever it ran."""

import signal as signals
from dataclasses import dataclass
from typing import Literal

from ..model.spec import Resolved
from ..model.status import Attention
from ..model.units import format_duration

#: What ended a job: its own script, its time limit, or something that is no fault of the job's.
Cause = Literal["exit", "walltime", "outside", "other"]


@dataclass(frozen=True)
class Explanation:
    """A sentence for the user, and who has to act on it."""

    text: str
    attention: Attention


FINISHED = Explanation("It finished.", "none")
UNKNOWN_END = Explanation("It ended, cause unknown.", "none")


def explain_walltime(asked: Resolved) -> Explanation:
    length = f" of {format_duration(asked.walltime)}" if asked.walltime else ""
    return Explanation(f"It reached its walltime{length}.", "none")


def _signal_name(number: int) -> str:
    try:
        return signals.Signals(number).name
    except ValueError:
        return f"signal {number}"


def explain_exit(exit_code: int | None, signal: int | None) -> Explanation:
    """For a process that has failed."""
    if signal:
        hint = " That often means that memory ran out." if signal == signals.SIGKILL else ""
        return Explanation(f"It was killed by {_signal_name(signal)}.{hint}", "user")
    hint = {
        126: "A command could not be run: check python and prologue.",
        127: "A command was not found: check python and prologue.",
    }.get(exit_code or 0, "Its log may say why.")
    code = f" with exit code {exit_code}" if exit_code else ""
    return Explanation(f"It failed{code}. {hint}", "user")
