"""Keep a cluster's lock alive for other hosts to see, and notice when one of them has taken it.

Runs in the Jupyter server.
"""

import asyncio
import time
from collections.abc import Callable

from ..runtime.locks import Lock

_STALL_SECONDS = 2  # a longer gap between checks means that the server stood still
_PATIENCE = 5  # a Stop must work on a hung disk


class Lease:
    """Renews a lock, and calls `on_lost` each time it finds it lost, until `keep` has ended."""

    def __init__(self, lock: Lock, on_lost: Callable[[], None]) -> None:
        self._lock, self._on_lost = lock, on_lost
        self._renewal: asyncio.Task[None] | None = None
        self._is_over = False
        self._checked = time.time()

    async def keep(self) -> None:
        """Renew the lock until this is cancelled."""
        try:
            while True:
                await asyncio.sleep(1)
                await self.confirm()
        finally:
            self._is_over = True

    async def confirm(self) -> None:
        """Await this before acting: the server may have been stopped for minutes just now."""
        before, self._checked = self._checked, time.time()
        due = self._lock.is_due or self._lock.is_lost or self._checked - before > _STALL_SECONDS
        if due and (self._renewal is None or self._renewal.done()):
            self._renewal = asyncio.create_task(self._renew())
        if self._renewal and not self._renewal.done():
            await asyncio.wait([self._renewal], timeout=_PATIENCE)

    async def _renew(self) -> None:
        await asyncio.to_thread(self._lock.renew)
        if self._lock.is_lost and not self._is_over:
            self._on_lost()
