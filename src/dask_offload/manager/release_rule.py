"""`release_after: "auto"`: how long an idle job is worth keeping. Pure. In the Jupyter server."""

from ..model.spec import SHORTEST_AUTO_RELEASE

_LONGEST = 15 * 60


def auto_release_after(queue_wait: float, kernel_start: float) -> int:
    """Twice what it last took to get going: from the submission to a worker, and then to a cell."""
    return round(min(max(2 * (queue_wait + kernel_start), SHORTEST_AUTO_RELEASE), _LONGEST))
