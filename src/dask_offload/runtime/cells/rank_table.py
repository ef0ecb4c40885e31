"""Have the launchers start a cell's ranks, for as long as it has its lease. In the scheduler."""

from __future__ import annotations

import asyncio
from collections.abc import Callable, Sequence

from ..jobs.job import Job
from ..jobs.torchrun import meeting
from ..protocol.cells import CloseRanks, OpenRank, QueueCell, RankAddress, RankEnded
from ..protocol.jobs import Rank


async def keep_ranks(
    job: Job,
    asked: QueueCell,
    ranks: Sequence[Rank],
    on_open: Callable[[str, list[RankAddress]], object],
) -> None:
    """Until it is cancelled. `on_open` is given their meeting's key. Raises OSError."""
    async with meeting(job, ranks) as (place, failure):
        try:
            orders = [OpenRank(asked.session, rank, place, asked.hash_seed) for rank in ranks]
            asks = (job.link_of(order.rank.share).ask(order) for order in orders)
            on_open(place.key, await asyncio.gather(*asks))
            job.tell(RankEnded(asked.session, place.key, None, await asyncio.shield(failure)))
            await asyncio.Future()
        finally:
            job.tell(CloseRanks(place.key))
