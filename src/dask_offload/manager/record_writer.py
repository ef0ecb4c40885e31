"""Save the record of an active cluster, skipping writes that would change little."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from typing import Any

from ..model.status import ClusterState
from .context import ServerContext
from .record import Record

# These change many times a second while tasks run, and a new server gets them from the scheduler.
_FLEETING: Any = {"start": {"report": True, "jobs": {"__all__": {"busy_seconds"}}}}
_FLEETING_SECONDS = 30
_PATIENCE = 5


def _trouble(error: OSError) -> str:
    return f"Its record cannot be saved ({error.strerror}). Free some space."


class RecordWriter:
    """Writes one cluster's record.json, and remembers in `trouble` why a write failed."""

    def __init__(self, context: ServerContext, record: Record) -> None:
        self._context, self._record = context, record
        self._writing = asyncio.Lock()
        self._saver: asyncio.Task[None] | None = None
        self._asked = False
        self._saved: tuple[object, ...] = ()
        self._saved_report: object = None
        self._saved_at = 0.0
        self.trouble: str | None = None  # why the record on disk is behind
        #: The loop saves before each action, so here its owner can end a loop that must not act.
        self.before_saving: Callable[[], Awaitable[None]] | None = None

    async def change(self, **fields: object) -> None:
        """Set fields of the record, on disk first and then in memory.

        Raises OSError, having changed neither.
        """
        async with self._writing:
            await self._write(self._record.model_copy(update=fields))
            for name, value in fields.items():
                setattr(self._record, name, value)

    async def finish(self, state: ClusterState) -> None:
        """Set the final state, in memory even if the disk fails."""
        try:
            await self.change(state=state)
        except OSError as error:
            self._record.state, self.trouble = state, _trouble(error)

    async def save(self) -> None:
        """Write the record if it has changed.

        It never raises, and waits a few seconds at most: a Stop must work on a full or hung disk.
        """
        if self.before_saving:
            await self.before_saving()
        self._asked = True
        if self._saver is None or self._saver.done():
            self._saver = asyncio.create_task(self._catch_up())
        await asyncio.wait([self._saver], timeout=_PATIENCE)

    async def _catch_up(self) -> None:
        while self._asked:
            self._asked = False
            async with self._writing:
                await self._write_if_changed()

    async def _write_if_changed(self) -> None:
        record, report = self._record, self._record.start.report
        state = (record.model_dump_json(exclude=_FLEETING), report and report.workers)
        overdue = time.monotonic() > self._saved_at + _FLEETING_SECONDS
        if state == self._saved and not (overdue and report != self._saved_report):
            return
        try:
            await self._write(record)
        except OSError as error:
            self.trouble = _trouble(error)
        else:
            self._saved, self._saved_report, self._saved_at = state, report, time.monotonic()

    async def _write(self, record: Record) -> None:
        text = record.model_dump_json(indent=1)
        await asyncio.to_thread(self._context.store.save, record.spec.name, text)
        self.trouble = None
