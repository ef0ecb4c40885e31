"""The processes of cells' ranks on this node. Runs in the launcher."""

from __future__ import annotations

import asyncio
from collections.abc import Callable

from ..jobs import forking
from ..jobs.link import Handlers, Link
from ..jobs.torchrun import Meetings
from ..protocol.cells import CloseRanks, OpenRank, RankAddress, RankEnded
from .kernel_process import KernelProcess


class RankHost:
    """`start` makes a process with those variables."""

    def __init__(
        self, link: Link, meetings: Meetings, start: Callable[[dict[str, str]], KernelProcess]
    ) -> None:
        self._link, self._meetings, self._start = link, meetings, start
        self._ranks: dict[asyncio.Task[None], tuple[str, KernelProcess]] = {}
        self.handlers: Handlers = {OpenRank: self._open, CloseRanks: self._close}

    def _open(self, order: OpenRank) -> RankAddress:
        """With one thread, as under torchrun, unless the spec's `env` says otherwise."""
        own = forking.variables_for_a_kernel(1, order.hash_seed)
        torchruns = self._meetings.variables(order.rank, order.place)
        process = self._start(self._meetings.defaults(order.rank) | own | torchruns)
        follower = asyncio.create_task(self._follow(order, process))
        self._ranks[follower] = order.place.key, process
        follower.add_done_callback(self._ranks.pop)
        return RankAddress(*process.address, process.secret)

    async def _follow(self, order: OpenRank, process: KernelProcess) -> None:
        cause, words = await process.follow()
        self._link.tell(RankEnded(order.session, order.place.key, order.rank.rank, cause, words))

    def _close(self, order: CloseRanks) -> None:
        for key, process in self._ranks.values():
            if key == order.key:
                process.kill("was ended")
