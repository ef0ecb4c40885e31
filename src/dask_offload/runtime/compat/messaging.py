"""Dask's connections: their TLS, and our messages in its tables of handlers. For any process."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from typing import Any, TypeVar

from distributed import Nanny, Scheduler, Worker
from distributed.comm.core import Comm
from distributed.core import Server, Status
from distributed.scheduler import WorkerState
from distributed.security import Security

from ..protocol.wire import Message, Request, decode, encode, to_plain, with_op
from ..tls import guard

M = TypeVar("M", bound=Message)
T = TypeVar("T")

#: A handler returns this where the other side has gone, or expects no answer.
NO_ANSWER = Status.dont_reply


def _guarded(arguments: dict[str, Any]) -> dict[str, Any]:
    if arguments["ssl_context"]:
        guard(arguments["ssl_context"])
    return arguments


class GuardedSecurity(Security):
    """Gives schedulers, nannies, workers and clients a context with `tls.guard` on it."""

    def get_connection_args(self, role: str) -> dict[str, Any]:
        return _guarded(Security.get_connection_args(self, role))

    def get_listen_args(self, role: str) -> dict[str, Any]:
        return _guarded(Security.get_listen_args(self, role))


def on_request(server: Server, kind: type[M], handler: Callable[[M], object]) -> None:
    """Answer such messages with what `handler` returns. It may be a coroutine function."""
    on_connection(server, kind, lambda _, message: handler(message))


def on_connection(server: Server, kind: type[M], handler: Callable[[Comm, M], object]) -> None:
    """`on_request`, for a handler that also watches the connection."""

    async def handle(comm: Comm, **fields: Any) -> Any:  # Dask looks at the first name
        answer = handler(comm, decode(kind, fields))
        return to_plain(await answer if inspect.isawaitable(answer) else answer)

    server.handlers[kind.op] = handle


def on_stream(scheduler: Scheduler, kind: type[M], handler: Callable[[str, M], Any]) -> None:
    """Take messages that get no answer, in order. `handler` is told which worker or client sent."""

    def handle(**fields: Any) -> Any:
        return handler(fields.get("worker") or fields["client"], decode(kind, fields))

    async def handle_and_wait(**fields: Any) -> None:
        await handle(**fields)

    waits = inspect.iscoroutinefunction(handler)
    scheduler.stream_handlers[kind.op] = handle_and_wait if waits else handle


def on_order(worker: Worker, kind: type[M], handler: Callable[[M], object]) -> None:
    """On a worker: take what `tell_worker` sends."""
    worker.stream_handlers[kind.op] = lambda **fields: handler(decode(kind, fields))


def tell_worker(
    scheduler: Scheduler, worker: WorkerState, message: Message, *, at_once: bool
) -> None:
    """In order with the tasks that it is given."""
    scheduler.worker_send(worker.address, with_op(message))
    if at_once:
        hurry(scheduler.stream_comms.get(worker.address))


def tell_client(scheduler: Scheduler, client: str, message: Message, at_once: bool = False) -> None:
    scheduler.client_send(client, with_op(message))
    if at_once:
        hurry(scheduler.client_comms.get(client))


def hurry(stream: Any) -> None:
    """Dask gathers messages for up to 10 ms on each hop, which a cell would wait for."""
    if stream is not None:
        stream.next_deadline = None
        stream.waker.set()


async def ask(remote: Any, request: Request[T]) -> T:
    """Send a request through one of Dask's `rpc` objects, and wait for the answer."""
    return request.read_answer(await getattr(remote, request.op)(**encode(request)))


async def ask_worker(scheduler: Scheduler, address: str, request: Request[T]) -> T:
    """From the scheduler, ask the worker at that address."""
    return await ask(scheduler.rpc(address), request)


async def ask_scheduler(node: Worker | Nanny, request: Request[T]) -> T:
    """From a worker or a nanny, ask its scheduler."""
    return await ask(node.scheduler, request)
