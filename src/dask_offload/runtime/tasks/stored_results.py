"""Write results to the store, and read them from there. Runs on a worker."""

from __future__ import annotations

import asyncio
import errno
import uuid
from collections.abc import Collection
from pathlib import Path
from typing import Any

from distributed import Worker, WorkerPlugin

from ..compat.messaging import ask_scheduler, on_request
from ..compat.worker import HookedWorker
from ..protocol.store import FindResults, ResultsSaved, ResultsUnreadable, SaveResults, StoredResult
from ..store import files, results
from ..store.folders import FreeSpace, NoRoom, why_unwritable

_READ_PAUSES = (1, 2, 4, 8, 15)


def _write(room: FreeSpace, key: Any, value: object) -> Path:
    """Raises NoRoom, with any cause."""
    try:
        size, pieces = results.pieces_of(value)
    except Exception:
        raise NoRoom(f"{key!r} cannot be pickled. Delete its future when you are done") from None
    room.take(size)
    try:
        return files.write_draft(room.folder / uuid.uuid4().hex, pieces, size)
    except OSError as error:
        raise NoRoom(why_unwritable(error, room.folder.parent)) from None


def _publish(key: Any, draft: Path) -> StoredResult:
    path = files.publish(draft)
    return StoredResult(key, str(path), path.stat().st_size)


async def _read_patiently(path: str) -> object:
    """A result that fails is gone for good, so a file system gets time to come back."""
    for pause in _READ_PAUSES:
        try:
            return await asyncio.to_thread(results.read, path)
        except OSError as error:
            if error.errno in (None, errno.ENOENT):
                raise
        await asyncio.sleep(pause)
    return await asyncio.to_thread(results.read, path)


class StoredResults(WorkerPlugin):
    """`address` is the one that stored results go by."""

    name = "offload-store"

    def __init__(self, address: str) -> None:
        self._address = address

    def setup(self, worker: Worker) -> None:
        assert isinstance(worker, HookedWorker)
        self._worker = worker
        on_request(worker, SaveResults, self._save)
        worker.fetch_with(self._address, self._read)

    async def _save(self, order: SaveResults) -> ResultsSaved:
        """One at a time, so that results that were spilled do not all come into memory."""
        try:
            room = await asyncio.to_thread(FreeSpace, order.places)
        except NoRoom as error:
            return ResultsSaved([], str(error))
        publishing, trouble = [], None
        for key in order.keys:
            try:
                if key in self._worker.data:
                    draft = await asyncio.to_thread(_write, room, key, self._worker.data[key])
                    publishing.append(
                        asyncio.ensure_future(asyncio.to_thread(_publish, key, draft))
                    )
            except NoRoom as error:
                trouble = trouble or str(error)
        outcomes = await asyncio.gather(*publishing, return_exceptions=True)
        for failure in (each for each in outcomes if isinstance(each, OSError)):
            trouble = trouble or why_unwritable(failure, room.folder.parent)
        return ResultsSaved([each for each in outcomes if isinstance(each, StoredResult)], trouble)

    async def _read(self, keys: Collection[Any]) -> dict[Any, object]:
        values, failed = {}, []
        for each in await ask_scheduler(self._worker, FindResults(list(keys))):
            try:
                values[each.key] = await _read_patiently(each.path)
            except Exception as error:
                why = files.why_unreadable(error) if isinstance(error, OSError) else repr(error)
                failed.append(StoredResult(each.key, each.path, failure=why))
        if failed:
            await ask_scheduler(self._worker, ResultsUnreadable(failed))
        return values
