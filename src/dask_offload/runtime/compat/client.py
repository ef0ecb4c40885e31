"""The internals of Dask's client that ours uses. Runs in the user's kernel or script."""

# mypy: allow-untyped-calls

from __future__ import annotations

import asyncio
from collections.abc import Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from types import FrameType
from typing import Any, TypeVar

import distributed
from dask.base import get_annotations
from distributed.core import rpc
from distributed.objects import SchedulerInfo

from ..protocol.kernel import GraphNote
from ..protocol.wire import Message, decode, encode, with_op
from .messaging import hurry

M = TypeVar("M", bound=Message)
T = TypeVar("T")

#: The key under which a `GraphNote` stands in Dask's message.
GRAPH_NOTE = "offload"


def is_clients_upkeep(frame: FrameType) -> bool:
    """Whether this is a client's own heartbeat, or its code that finds its scheduler gone."""
    ours = frame.f_globals.get("__name__") == distributed.Client.__module__
    return ours and frame.f_code.co_name in ("_heartbeat", "_handle_report")


def ask_once(address: str, security: distributed.Security, ask: Callable[[Any], Awaitable[T]]) -> T:
    """Ask a scheduler something without a client. `ask` is given Dask's `rpc` object."""

    async def connect_and_ask() -> T:
        async with rpc(address, connection_args=security.get_connection_args("client")) as remote:
            return await ask(remote)

    with ThreadPoolExecutor(1) as pool:  # a kernel's own loop is running
        return pool.submit(asyncio.run, connect_and_ask()).result()


def identity(address: str, security: distributed.Security) -> dict[str, Any]:
    """What `Client.scheduler_info` gives."""
    return SchedulerInfo(ask_once(address, security, lambda remote: remote.identity()))


class HookedClient(distributed.Client):
    """Dask's client, with hooks to override in place of its private methods."""

    def on_connected(self) -> None:
        """Hook: the client has reached its scheduler."""

    def on_closing(self) -> None:
        """Hook: the client closes, because it was told to or because it has lost its scheduler."""

    def graph_note(self) -> GraphNote | None:
        """Hook: what to send with the graph that is being submitted."""
        return None

    def on_graph(self, graph: Any, resources: object) -> None:
        """Hook: this is about to be submitted, with these resources for all of its tasks."""

    def _graph_to_futures(self, *args: Any, **kwargs: Any) -> Any:
        graph = args[0] if args else kwargs.get("expr")
        self.on_graph(graph, kwargs.get("resources") or get_annotations().get("resources"))
        return super()._graph_to_futures(*args, **kwargs)

    async def _start(self, *args: Any, **kwargs: Any) -> Any:
        started = await super()._start(*args, **kwargs)
        self.on_connected()
        return started

    def _send_to_scheduler(self, msg: dict[str, Any]) -> None:
        if msg["op"] == "update-graph" and (note := self.graph_note()):
            msg[GRAPH_NOTE] = encode(note)
        super()._send_to_scheduler(msg)

    async def _close(self, fast: bool = False) -> None:
        self.on_closing()
        await super()._close(fast=fast)

    def listen_for(self, kind: type[M], handler: Callable[[M], None]) -> None:
        """Call `handler`, on the event loop, with each such message. Earlier handlers stay."""
        earlier: Any = self._stream_handlers.get(kind.op)

        def hear(**fields: Any) -> None:
            if earlier:
                earlier(**fields)
            handler(decode(kind, fields))

        self._stream_handlers[kind.op] = hear

    def tell_scheduler(self, *messages: Message, at_once: bool = False) -> None:
        """In order with the graphs that are submitted. No answer comes, nor any error."""

        def send() -> None:
            for message in messages:
                self._send_to_scheduler_safe(with_op(message))
            if at_once:
                hurry(self.scheduler_comm)

        if messages and self.loop and self.status == "running":
            self.loop.add_callback(send)

    def after(self, seconds: float, callback: Callable[[], object]) -> None:
        """Call it on the client's thread, unless that has ended."""
        if self.loop and self.status == "running":
            self.loop.add_callback(self.loop.call_later, seconds, callback)

    def abandon(self) -> None:
        """Close soon, without waiting for the scheduler. Safe to call from any thread."""
        if self.loop:
            self.loop.add_callback(self._close, fast=True)

    async def count_workers(self) -> int:
        assert self.scheduler is not None
        return len(await self.scheduler.ncores())
