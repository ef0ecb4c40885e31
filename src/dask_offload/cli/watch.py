"""Look runs up, and wait for them to end."""

import itertools
import time
from collections.abc import Iterable, Iterator, Sequence

from ..client import rest
from ..model.errors import OffloadError
from ..model.runs import MAX_PAGE, Run, RunPage
from . import clusters

UNFINISHED = ("staged", "running")

_STUCK_SECONDS = 3  # a cluster's message can lag behind a change by a turn of its loop
_FEW = 5


def get_run(name: str, run_id: str) -> Run:
    return Run.model_validate(rest.request("GET", "clusters", name, "runs", run_id))


def get_page(
    name: str, states: Sequence[str], offset: int, limit: int, sweep: str | None = None
) -> RunPage:
    query = {"offset": offset, "limit": limit, "state": ",".join(states) or None, "sweep": sweep}
    return RunPage.model_validate(rest.request("GET", "clusters", name, "runs", query=query))


def each_run(
    name: str, states: Sequence[str] = (), first: int = MAX_PAGE, sweep: str | None = None
) -> Iterator[Run]:
    """Yield a cluster's runs, newest first.

    Each comes once, though runs that are staged meanwhile shift the pages.
    """
    offset, limit, below = 0, min(first, MAX_PAGE), float("inf")
    while True:
        page = get_page(name, states, offset, limit, sweep)
        yield from (run for run in page.runs if int(run.id) < below)
        offset, limit = offset + len(page.runs), MAX_PAGE
        if not page.runs or offset >= page.total:
            return
        below = min(below, int(page.runs[-1].id))


class Watch:
    """Follows some runs of one cluster until they have ended, or until they cannot go on."""

    def __init__(self, name: str, runs: Iterable[Run], after: int | None = None) -> None:
        """With `after`, any run with a greater id joins them."""
        self.name = name
        self.unfinished = {run.id: run for run in runs}
        self.ended: list[Run] = []
        self.cluster = clusters.get(name)
        self._newest = after
        self._stuck_since: float | None = None

    @property
    def runs(self) -> list[Run]:
        return sorted([*self.ended, *self.unfinished.values()], key=lambda run: int(run.id))

    def look(self) -> list[Run]:
        """The runs that have ended since the last look. One that was deleted counts as stopped."""
        # The cluster first: where it has stopped, the runs read after that are final.
        self.cluster = clusters.get(self.name)
        many = len(self.unfinished) > _FEW
        listed = {run.id: run for run in each_run(self.name, UNFINISHED)} if many else {}
        now = {key: listed.get(key) or self._again(run) for key, run in self.unfinished.items()}
        # New runs last: one that was just seen to have ended may have staged another.
        if (newest := self._newest) is not None:
            latest = each_run(self.name, first=_FEW)
            new = list(itertools.takewhile(lambda run: int(run.id) > newest, latest))
            now |= {run.id: run for run in new}
            self._newest = int(new[0].id) if new else newest
        self.unfinished = {key: run for key, run in now.items() if run.state in UNFINISHED}
        ended = [run for run in now.values() if run.state not in UNFINISHED]
        self.ended += ended
        return sorted(ended, key=lambda run: int(run.id))

    def _again(self, run: Run) -> Run:
        try:
            return get_run(self.name, run.id)
        except OffloadError as error:
            if error.status != 404:
                raise
            return run.model_copy(update={"state": "stopped", "message": "It was deleted."})

    def obstacle(self) -> OffloadError | None:
        """Why waiting for the unfinished ones is useless, if it is."""
        cluster = self.cluster
        if cluster.state in ("stopped", "failed"):
            return clusters.failure(cluster)
        pools = {run.pool for run in self.unfinished.values()} if cluster.pools else ()
        if not all(clusters.is_stuck(cluster, pool) for pool in pools or [None]):
            self._stuck_since = None
            return None
        self._stuck_since = self._stuck_since or time.monotonic()
        stuck = cluster.state == "running" and time.monotonic() > self._stuck_since + _STUCK_SECONDS
        return clusters.failure(cluster) if stuck else None
