"""The connection between a launcher and the scheduler. Runs in both.

It lasts as long as the job does. Messages arrive in the order in which they were sent.
"""

from __future__ import annotations

import asyncio
import contextlib
import inspect
import itertools
import logging
from collections.abc import Callable, Mapping
from typing import Any, TypeVar

from distributed.comm.core import Comm

from ..protocol.wire import Message, Request, decode, to_plain, with_op

logger = logging.getLogger("distributed.offload")

T = TypeVar("T")

#: What takes each kind of message. One for a request may be a coroutine function.
Handlers = Mapping[type[Message], Callable[..., Any]]


class Link:
    """Nothing is sent or taken until `serve` runs."""

    def __init__(self, comm: Comm) -> None:
        self._comm = comm
        self._outbox: asyncio.Queue[dict[str, Any]] = asyncio.Queue()
        self._awaited: dict[int, asyncio.Future[dict[str, Any]]] = {}
        self._numbers = itertools.count()
        self._answering: set[asyncio.Task[None]] = set()

    def tell(self, message: Message) -> None:
        self._outbox.put_nowait(with_op(message))

    async def ask(self, request: Request[T]) -> T:
        """Raises OSError where the other side has failed at it, or has gone."""
        if self._comm.closed():
            raise ConnectionError("its job has ended")
        number = next(self._numbers)
        coming = self._awaited[number] = asyncio.get_running_loop().create_future()
        self._outbox.put_nowait({**with_op(request), "asks": number})
        try:
            answer = await coming
        finally:
            del self._awaited[number]
        if "error" in answer:
            raise ConnectionError(answer["error"])
        return request.read_answer(answer["result"])

    def close(self) -> None:
        self._comm.abort()

    async def serve(self, handlers: Handlers, *context: object) -> None:
        """Until the connection closes. A handler gets `context`, and then the message."""
        kinds = {kind.op: kind for kind in handlers}
        sender = asyncio.create_task(self._send())
        try:
            with contextlib.suppress(OSError):
                while True:
                    fields = await self._comm.read()
                    if "op" in fields:
                        kind = kinds[fields["op"]]
                        call = handlers[kind], *context, decode(kind, fields)
                        task = asyncio.create_task(self._answer(fields.get("asks"), *call))
                        self._answering.add(task)
                        task.add_done_callback(self._answering.discard)
                    elif (coming := self._awaited.get(fields["answers"])) and not coming.done():
                        coming.set_result(fields)
        finally:
            sender.cancel()
            self.close()
            for coming in self._awaited.values():
                if not coming.done():
                    coming.set_result({"error": "its job has ended"})

    async def _answer(self, number: int | None, handler: Any, *arguments: object) -> None:
        try:
            result = handler(*arguments)
            answer = {"result": to_plain(await result if inspect.isawaitable(result) else result)}
        except Exception as error:
            logger.exception("%s failed", type(arguments[-1]).__name__)
            answer = {"error": str(error) or repr(error)}
        if number is not None:
            self._outbox.put_nowait({"answers": number, **answer})

    async def _send(self) -> None:
        try:
            with contextlib.suppress(OSError):
                while True:
                    await self._comm.write(await self._outbox.get())
        finally:
            self.close()
