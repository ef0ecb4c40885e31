"""The server's side of its link to a scheduler, from the start of that process to its end."""

import asyncio
import contextlib
import json
from collections.abc import Callable

from pydantic import TypeAdapter

from ..batch import process
from ..batch.jobs import explain_exit
from ..model.errors import Conflict, Unavailable
from ..model.units import format_duration
from ..runtime.launch import CALL_SOCKET, CONTROL_SOCKET
from ..runtime.protocol.server import (
    CallError,
    CallResult,
    Orders,
    Report,
    SaveVariables,
    json_line,
)
from ..runtime.protocol.wire import Message, decode, encode
from . import logs, prologue, start_folder
from .context import ServerContext
from .record import Outcome, Record

_REPORT_BYTES = 2**24
_CALL_SECONDS = 240
_LONGEST_PAUSE = 0.2
_START_SECONDS = 300  # importing from a cold network file system can take minutes
_REPORT = TypeAdapter(Report)


async def call_scheduler(context: ServerContext, record: Record, call: Message) -> object:
    """One request and its answer, on a connection of its own. Raises OffloadError."""
    if record.version_mismatch and not isinstance(call, SaveVariables):
        raise Conflict(record.version_mismatch)
    try:
        path = await asyncio.to_thread(start_folder.socket_path, context, record, CALL_SOCKET)
        reader, writer = await asyncio.open_unix_connection(path, limit=_REPORT_BYTES)
        with contextlib.closing(writer):
            writer.write(json_line([call.op, encode(call)]))
            answer = json.loads(await asyncio.wait_for(reader.readline(), _CALL_SECONDS))
    except (OSError, ValueError, asyncio.TimeoutError):
        raise Unavailable(f"The scheduler of {record.spec.name} does not answer.") from None
    if "error" in answer:
        raise Conflict(decode(CallError, answer).error)
    return decode(CallResult, answer).result


class SchedulerLink:
    """Sends one scheduler its orders and takes its reports, reconnecting while it lives."""

    def __init__(
        self, context: ServerContext, record: Record, on_report: Callable[[Report], None]
    ) -> None:
        self._context, self._record, self._on_report = context, record, on_report
        self._writer: asyncio.StreamWriter | None = None
        self._sent: Orders | None = None

    def send(self, orders: Orders) -> None:
        if self._writer and orders != self._sent:
            self._writer.write(json_line(encode(orders)))
            self._sent = orders

    async def follow(self) -> Outcome:
        """Pass on reports until the scheduler ends, and say why it did."""
        start, loop = self._record.start, asyncio.get_running_loop()
        give_up, pause = loop.time() + _START_SECONDS, 0.01
        while start.host == self._context.name and start.scheduler:
            if not process.is_alive(start.scheduler):
                break
            if await self._listen() and await self._exit_reason():
                break
            start.out_of_touch = start.report is not None
            if start.report is None and loop.time() > give_up:
                return await self._failure(f"It was not up after {_START_SECONDS // 60} minutes.")
            pause = min(pause * 1.02, _LONGEST_PAUSE)
            await asyncio.sleep(pause if start.report is None else _LONGEST_PAUSE)
        return await self._outcome()

    async def _listen(self) -> bool:
        """Until the connection closes. False where there was none."""
        place = (self._context, self._record, CONTROL_SOCKET)
        try:
            path = await asyncio.to_thread(start_folder.socket_path, *place)
            reader, self._writer = await asyncio.open_unix_connection(path, limit=_REPORT_BYTES)
        except OSError:
            return False
        try:
            with contextlib.suppress(OSError):
                async for line in reader:
                    if line.endswith(b"\n"):
                        self._on_report(_REPORT.validate_json(line))
        finally:
            self._writer.close()
            self._writer = self._sent = None
        return True

    async def _exit_reason(self) -> str | None:
        return await asyncio.to_thread(start_folder.exit_reason, self._context, self._record)

    async def _outcome(self) -> Outcome:
        start, resolved = self._record.start, self._record.resolved
        match await self._exit_reason():
            case "idle":
                limit = format_duration(resolved.stop_after or 0)
                return Outcome(message=f"Stopped after {limit} without a task (stop_after).")
            case "shutdown":
                return Outcome(message="Stopped by a client's shutdown().")
            case str():
                return Outcome(message="Stopped: the scheduler was told to end from outside.")
        code = None
        if start.host == self._context.name and start.scheduler:
            code = await asyncio.to_thread(process.reap, start.scheduler)
        if code is None:
            return await self._failure(f"Its process on {start.host} is gone.")
        cause = explain_exit(max(code, 0), max(-code, 0))
        return await self._failure(cause.text)

    async def _failure(self, cause: str) -> Outcome:
        start = self._record.start
        tail = await asyncio.to_thread(logs.tail, logs.path_of(start.logs, logs.SCHEDULER))
        if start.report:
            return Outcome.failure(f"The scheduler died. {cause}", tail, quote=False)
        if blame := prologue.failure_in(tail):
            return Outcome.failure(blame, tail)
        return Outcome.failure(f"The scheduler did not start. {cause}", tail)
