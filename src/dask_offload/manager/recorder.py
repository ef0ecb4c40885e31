"""Keep the record of an active cluster on disk, without wearing the disk out."""

import asyncio
import time
from typing import Any

from .host import Host
from .record import Record

# These change many times a second while tasks run, and a new server gets them from the scheduler.
_FLEETING: Any = {"start": {"report": True, "jobs": {"__all__": {"busy_seconds"}}}}
_FLEETING_SECONDS = 30


class Recorder:
    def __init__(self, host: Host, record: Record) -> None:
        self._host, self._record = host, record
        self._writing = asyncio.Lock()
        self._saved: tuple[object, ...] = ()
        self._saved_report: object = None
        self._saved_at = 0.0
        self.trouble: str | None = None  # why the record on disk is behind

    async def change(self, **fields: object) -> None:
        """On disk first, then in memory. Raises OSError, having changed neither."""
        async with self._writing:
            await self._write(self._record.model_copy(update=fields))
            for name, value in fields.items():
                setattr(self._record, name, value)

    async def save(self) -> None:
        """Never raises: on a full disk the cluster must go on, and above all must still stop."""
        async with self._writing:
            record, report = self._record, self._record.start.report
            state = (record.model_dump_json(exclude=_FLEETING), report and report.workers)
            overdue = time.monotonic() > self._saved_at + _FLEETING_SECONDS
            if state == self._saved and not (overdue and report != self._saved_report):
                return
            try:
                await self._write(record)
            except OSError as error:
                self.trouble = f"Its record cannot be saved ({error.strerror}). Free some space."
            else:
                self._saved, self._saved_report, self._saved_at = state, report, time.monotonic()

    async def _write(self, record: Record) -> None:
        text = record.model_dump_json(indent=1)
        await asyncio.to_thread(self._host.store.save, record.spec.name, text)
        self.trouble = None
