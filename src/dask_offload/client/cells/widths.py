"""`--gpus` and `--ranks`: how much of a job a cell asks for. Runs in the user's kernel."""

from __future__ import annotations

from typing import NamedTuple

from IPython.core.error import UsageError

from ...model.errors import OffloadError
from ...model.pools import known_pool
from ...runtime.cells import carried
from ...runtime.cells.dialogue import Finished, Ranks
from ...runtime.cells.sync.names import Wanted
from ...runtime.cells.sync.outgoing import Outgoing
from ...runtime.jobs import ranks as counts
from ...runtime.protocol.cells import KernelReady
from ..handle import Handle
from .routing import cluster_and_pool

_uneven: dict[str, str] = {}  # of all cells so far, on any cluster


class Width(NamedTuple):
    """As `QueueCell` has them."""

    view: int | None = None
    ranks: int = 0


def parse(given: str | None, flag: str) -> int | str | None:
    text = (given or "").strip("'\"").lower()
    if given is None or text == counts.ALL:
        return text or None
    if not (text.isdecimal() and len(text) < 10 and int(text)):
        raise UsageError(f"{flag} takes a number from 1 up, or all. {given!r} is neither.")
    return int(text)


def of(place: str, gpus: int | str | None, ranks: int | str | None) -> Width:
    """By the spec, so that what no job could give is refused before one is asked for."""
    if not (gpus or ranks):
        return Width()
    cluster, pool = cluster_and_pool(place)
    if (resolved := Handle(cluster).info().resolved) is None:
        raise OffloadError(f"The spec of {cluster} cannot be read.")
    known_pool(pool, list(resolved.all_pools), cluster)
    job = resolved.all_pools[pool]
    if ranks:
        if why := counts.why_too_many_ranks(job, ranks, place, local=resolved.kind == "local"):
            raise OffloadError(why)
        return Width(0 if job.gpus else None, counts.count_ranks(job, ranks))
    assert gpus is not None
    if why := counts.why_too_many_gpus(job, gpus, place):
        raise OffloadError(why)
    count = counts.count_gpus(job, gpus)
    return Width(None if count * job.workers_per_job == job.gpus else count)


def note_uneven(finished: Finished) -> None:
    _uneven.update(finished.marks)


def ranks_for(ready: KernelReady, wanted: Wanted, outgoing: Outgoing | None) -> Ranks | None:
    if not ready.ranks:
        return None
    entry = carried.pickled_entry("cells.remote.rank", "serve")
    read = {*outgoing.request.names, *outgoing.request.remote} if outgoing else wanted.uses.sure
    return Ranks(
        ready.meeting, ready.ranks, entry, wanted.uses.sure, read - wanted.assigned, {**_uneven}
    )


def advice(ready: KernelReady) -> str | None:
    """For a remote kernel that has left GPUs of its job unused, though nobody said so."""
    if ready.view is not None or ready.seen >= ready.gpus:
        return None
    return (
        f"Cells see {ready.seen} of their node's {ready.gpus} GPUs. To use them all, "
        "add --gpus all for one process, or --ranks all for one on each."
    )
