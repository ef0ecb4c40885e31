"""The `distributed.Client` that `connect` returns. Each use of Dask's private names is here."""

# mypy: allow-untyped-calls

from __future__ import annotations

import asyncio
import concurrent.futures
import contextlib
from collections.abc import Callable
from typing import Any

import distributed
from dask.utils import parse_timedelta
from distributed.comm.core import CommClosedError
from distributed.core import rpc

from ..model.errors import OffloadError
from ..model.status import Connection
from ..runtime import versions
from ..runtime.launch import mutual_tls
from ..runtime.notebook import pickling
from ..runtime.notebook.origin import RELOADED
from . import notebook, tracebacks
from .handle import Cluster, has_settled, wait_until
from .output import Printer
from .waiting import Watch, until_ended, why_ended

_QUIET_SECONDS = 0.5  # a call that is done sooner shows nothing, and asks the server nothing


def _greet(address: str, security: distributed.Security) -> dict[str, Any]:
    """Before the Client proper, whose first words already differ between versions."""

    async def ask() -> Any:
        arguments = security.get_connection_args("client")
        async with rpc(address, connection_args=arguments) as scheduler:
            return await scheduler.offload_hello()

    with concurrent.futures.ThreadPoolExecutor(1) as pool:  # a kernel's own loop is running
        answer: dict[str, Any] = pool.submit(asyncio.run, ask()).result()
    return answer


class Client(distributed.Client):
    cluster: Any
    _is_watched = False  # from when it has connected until the user closes it
    _is_lost = False

    def __init__(
        self, cluster: Cluster, connection: Connection, *, output: bool = True, **options: Any
    ) -> None:
        # By address: given the cluster or a scheduler file, closing a client would close it too.
        security = mutual_tls(connection.certificate, connection.key)
        theirs = _greet(connection.address, security)
        who = "this kernel" if notebook.shell() else "this script"
        if problem := versions.mismatch(theirs, versions.this_side(), who):
            raise OffloadError(f"Cannot use {cluster.name}. {problem}")
        pickling.keep_file_names()
        self._cells = notebook.cells()
        self._handle, self._address, self._wants_output = cluster, connection.address, output
        self._code_changed: bool = theirs["reloaded"]
        self._shared_folders: object = None
        self._cell_announced: int | None = None
        super().__init__(connection.address, security=security, **options)
        self._stream_handlers["offload-output"] = Printer().receive
        self.subscribe_topic(RELOADED, lambda _: setattr(self, "_code_changed", True))
        self._is_watched = True

    async def _start(self, *args: Any, **kwargs: Any) -> Any:
        started = await super()._start(*args, **kwargs)
        self.cluster = self._handle  # any sooner, and Dask would take it for one of its own
        return started

    def _send_to_scheduler(self, msg: dict[str, Any]) -> None:
        if msg["op"] == "update-graph":
            if self._is_lost and not self.asynchronous:
                raise why_ended(self.cluster, self._address)
            folders = notebook.folders()
            origin = (self._cells.current, self._wants_output, folders["working"])
            msg["offload"] = {"folders": folders, "origin": (*origin, notebook.log_levels())}
        super()._send_to_scheduler(msg)

    async def _close(self, fast: bool = False) -> None:
        self._is_lost = self._is_watched
        await super()._close(fast=fast)

    def close(self, *args: Any, **kwargs: Any) -> Any:
        self._is_watched = self._is_lost = False
        return super().close(*args, **kwargs)

    def sync(
        self, func: Callable[..., Any], *args: Any, asynchronous: bool | None = None, **kwargs: Any
    ) -> Any:
        """Every call that waits for the cluster comes through here."""
        __tracebackhide__ = True
        if not self._is_watched or (self.asynchronous if asynchronous is None else asynchronous):
            return super().sync(func, *args, asynchronous=asynchronous, **kwargs)
        timeout = kwargs.pop("callback_timeout", None)
        watch = Watch(self.cluster, self._has_workers)

        async def watched() -> Any:
            loop = asyncio.get_running_loop()
            timer = loop.call_later(_QUIET_SECONDS, watch.start, self._give_up)
            try:
                await self._share_folders()
                return await func(*args, **kwargs)
            finally:
                timer.cancel()

        try:
            with contextlib.closing(watch):
                return super().sync(watched, asynchronous=False, callback_timeout=timeout)
        except Exception as error:
            if self._is_lost or (isinstance(error, CommClosedError) and self._is_cut_off()):
                raise why_ended(self.cluster, self._address) from None
            tracebacks.restore(error)
            raise error

    async def _share_folders(self) -> None:
        """For `scatter` and `run`. A graph carries them itself."""
        if (folders := notebook.folders()) != self._shared_folders and self.scheduler:
            await self.scheduler.offload_folders(**folders)
            self._shared_folders = folders

    def _is_cut_off(self) -> bool:
        """A call's own connection may break a moment before the client notices."""
        try:
            super().sync(self._count_workers, callback_timeout=2)
        except Exception:
            return True
        return False

    async def _count_workers(self) -> int:
        assert self.scheduler is not None
        return len(await self.scheduler.ncores())

    def _has_workers(self) -> bool:
        with contextlib.suppress(Exception):  # the call that waits will say what is wrong
            return bool(super().sync(self._count_workers))
        return True

    def _give_up(self) -> None:
        """The cluster has ended, but a host that vanishes closes no connection."""
        if self.loop:
            self.loop.add_callback(self._close, fast=True)

    def submit(self, func: Any, *args: Any, **kwargs: Any) -> Any:
        if getattr(func, "__name__", None) == "_joblib_probe_task" and not self.asynchronous:
            self.wait_for_workers(1)  # joblib gives a queue ten seconds, and then raises
        if self._cell_announced != self._cells.current and self.status == "running":
            # A call whose future is still held sends no graph, but its code may be stale too.
            self._cell_announced = self._cells.current
            self._send_to_scheduler({"op": "offload-cell", "cell": self._cell_announced})
        return super().submit(func, *args, **self._afresh(kwargs))

    def map(self, func: Any, *iterables: Any, **kwargs: Any) -> Any:
        return super().map(func, *iterables, **self._afresh(kwargs))

    submit.__doc__, map.__doc__ = distributed.Client.submit.__doc__, distributed.Client.map.__doc__

    def _afresh(self, options: dict[str, Any]) -> dict[str, Any]:
        """Dask knows a module's function by its name, and would hand back the old code's result."""
        changed = self._code_changed or self._handle._has_reloaded
        return {"pure": False, **options} if changed else options

    def wait_for_workers(self, n_workers: int, timeout: float | None = None) -> Any:
        """Waiting counts as work, so an adaptive cluster asks for the jobs."""

        async def wait() -> None:
            assert self.scheduler is not None
            patience = float("inf") if timeout is None else parse_timedelta(timeout)
            if not await self.scheduler.offload_wait_for_workers(n=n_workers, patience=patience):
                arrived = await self._count_workers()
                raise TimeoutError(f"Only {arrived} of {n_workers} workers came within {timeout}.")

        return self.sync(wait)

    def shutdown(self) -> Any:
        """Stop the cluster and close this client."""
        self._is_watched = self._is_lost = False
        cluster, self.cluster = self.cluster, None
        is_connected = self.status == "running"
        try:
            if is_connected:
                super().shutdown()  # through the scheduler, which works without a server too
        finally:
            self.cluster = cluster
        with contextlib.suppress(OffloadError):
            if is_connected:
                until_ended(cluster, self._address)
            else:
                wait_until(cluster, has_settled)
