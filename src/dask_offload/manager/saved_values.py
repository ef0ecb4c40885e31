"""Where the store is, what it holds of each cluster, and its sweeping.

It reads only the names and sizes of the store's files.
"""

import asyncio
import os
import time
from collections import Counter
from pathlib import Path

from ..model.settings import Settings
from ..model.units import GIB
from ..runtime.protocol.store import Place
from ..runtime.store import files, folders

_LIMIT = 50 * GIB
_LIMIT_AT_HOME = 2 * GIB
_FRESH_SECONDS = 0.5
_SWEEP_SECONDS = 60


def places(settings: Settings, state_directory: Path) -> list[Place]:
    """The store's folders, of which a job uses the first that it shares with the value's owner."""
    if settings.store_directory:
        folder = Path(os.path.expandvars(settings.store_directory)).expanduser().absolute()
        return [Place(str(folder), settings.store_limit or _LIMIT)]
    at_home = state_directory.resolve().is_relative_to(Path.home().resolve())
    limit = settings.store_limit or (_LIMIT_AT_HOME if at_home else _LIMIT)
    beside_records = Place(str(state_directory / "store"), limit)
    if not Path(scratch := os.environ.get("SCRATCH", "")).is_absolute():
        return [beside_records]
    on_scratch = Path(scratch, f"dask-offload-store-{os.getuid()}")
    return [Place(str(on_scratch), settings.store_limit or _LIMIT), beside_records]


class SavedVariables:
    """Counts them by cluster. Each count also removes the folders whose owners have died."""

    def __init__(self, places: list[Place]) -> None:
        self._places = places
        self._counts: Counter[str] = Counter()
        self._bytes: Counter[str] = Counter()
        self._counted = 0.0
        self._counting: asyncio.Future[None] | None = None

    async def of(self, cluster: str) -> tuple[int, int]:
        """How many there are, and their bytes. A disk that hangs leaves the last figures."""
        is_counting = self._counting and not self._counting.done()
        if time.monotonic() > self._counted + _FRESH_SECONDS and not is_counting:
            self._counting = asyncio.ensure_future(asyncio.to_thread(self._count))
            await asyncio.wait([self._counting], timeout=_FRESH_SECONDS)
        return self._counts[cluster], self._bytes[cluster]

    async def keep_sweeping(self) -> None:
        while True:
            await self.of("")
            await asyncio.sleep(_SWEEP_SECONDS)

    def _count(self) -> None:
        counts, sizes = Counter[str](), Counter[str]()
        for place in self._places:
            for folder, owner in folders.sweep(Path(place.folder)):
                has_variables = owner.kind == folders.VARIABLES
                for name, size in folders.sizes_in(folder) if has_variables else ():
                    if (how_many := name.rpartition("-")[2]).isdecimal():  # so no draft or link
                        counts[owner.cluster] += int(how_many)
                    if not name.endswith(files.DRAFT):
                        sizes[owner.cluster] += size
        self._counts, self._bytes, self._counted = counts, sizes, time.monotonic()
