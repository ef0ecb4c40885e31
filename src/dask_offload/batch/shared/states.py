"""The words that stand in a job's `reason`, other than a system's own for a wait, in sentences."""

from dataclasses import dataclass, replace

from ...model.spec import Resolved
from ...model.units import describe_bytes
from ..jobs import FINISHED, Cause, Explanation, KnownJob, Sighting, explain_exit, explain_walltime

HELD, SUSPENDED = "held", "suspended"
ERROR = "error: "  # and the system's own words
DONE, FAILED, WALLTIME, MEMORY = "done", "failed", "walltime", "memory"
CANCELLED, PREEMPTED, NODE_FAILED = "cancelled", "preempted", "node failure"
KILLED, OVER_LIMIT = "killed", "over a limit"  # where the system does not tell by what, or which

#: Of a job that cannot read the cluster's folder or write its log, and so cannot say so.
NO_FOLDER_EXIT_CODE = 73

CAUSES: dict[str | None, Cause] = {
    **dict.fromkeys((DONE, FAILED, None), "exit"),
    WALLTIME: "walltime",
    **dict.fromkeys((CANCELLED, PREEMPTED, NODE_FAILED, KILLED), "outside"),
}
_ENDS = {
    DONE: FINISHED,
    CANCELLED: Explanation("It was cancelled from outside, by you or the site.", "none"),
    KILLED: Explanation("It was killed: cancelled from outside, or for lack of memory.", "none"),
    OVER_LIMIT: Explanation("It went over a limit on time, memory or cores. Ask for more.", "user"),
    PREEMPTED: Explanation("It was preempted: a job of higher priority took its place.", "wait"),
    NODE_FAILED: Explanation("Its node failed, or could not start it.", "site"),
    None: Explanation(
        "It left the queue. It may have been cancelled, or its log says why.", "none"
    ),
}
_NO_FOLDER = (
    "Its node cannot read the cluster's folder, or cannot write its log. Set "
    "c.DaskOffload.state_directory, and any log_directory, to a folder that the nodes share."
)


@dataclass(frozen=True)
class Listed:
    """One job in a listing. `seen` is None where the system has named it and told nothing more."""

    id: str
    name: str
    seen: Sighting | None


def ended(code: int | None, reason: str | None = None, node: str | None = None) -> Sighting:
    """From an exit code as a shell reports it."""
    seen = Sighting("ended", reason or (FAILED if code else DONE), node, exit_code=code)
    return replace(seen, exit_code=None, signal=code - 128) if code and 128 < code < 160 else seen


def explain_end(job: KnownJob, asked: Resolved) -> Explanation:
    if job.reason == WALLTIME:
        return explain_walltime(asked)
    if job.reason == MEMORY:
        size = f" of {describe_bytes(asked.memory)}" if asked.memory else ""
        return Explanation(f"It went over its memory limit{size}. Ask for more.", "user")
    if job.exit_code == NO_FOLDER_EXIT_CODE:
        return Explanation(_NO_FOLDER, "user")
    return _ENDS.get(job.reason) or explain_exit(job.exit_code, job.signal)
