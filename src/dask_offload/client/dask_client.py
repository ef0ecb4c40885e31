"""The `distributed.Client` that `connect` returns. Runs in the user's kernel or script."""

# mypy: allow-untyped-calls

from __future__ import annotations

import asyncio
import contextlib
import logging
import sys
from collections.abc import Callable
from typing import Any, TypeVar

import distributed
from dask.utils import parse_timedelta
from distributed import Future
from distributed.comm.core import CommClosedError

from ..model.errors import OffloadError
from ..model.status import Connection
from ..runtime import versions
from ..runtime.cells import carried
from ..runtime.compat import layers, messaging
from ..runtime.compat.cells import leave_random_alone
from ..runtime.compat.client import HookedClient, ask_once
from ..runtime.launch import mutual_tls
from ..runtime.log_levels import log_levels
from ..runtime.protocol.kernel import (
    CellBegan,
    GraphNote,
    Hello,
    ModulesReloaded,
    Output,
    ShareCode,
    WaitForWorkers,
)
from ..runtime.protocol.wire import VERSION, Request, mismatch
from ..runtime.tasks import pickling
from . import notebook, tracebacks
from .futures import Repeats, explain_cancelled, refuse_foreign
from .handle import Handle, has_settled, wait_until
from .output import Printer, say
from .waiting import Watch, until_ended, why_ended

T = TypeVar("T")

_QUIET_SECONDS = 0.5  # a call that is done sooner shows nothing, and asks the server nothing


def _is_called_by_a_library() -> bool:
    """For `submit` and `map`. A library's calls are not the user's to change."""
    return "-packages/" in sys._getframe(4).f_code.co_filename


@tracebacks.all_without_our_frames
class Client(HookedClient):
    """Dask's client, which also shows tasks' output, and says why it waits or has failed."""

    cluster: Any
    _is_watched = False  # from when it has connected until the user closes it
    _is_lost = False
    _has_shared_code = False

    def __init__(
        self, cluster: Handle, connection: Connection, *, output: bool = True, **options: Any
    ) -> None:
        # By address: given the cluster or a scheduler file, closing a client would close it too.
        leave_random_alone()
        security = mutual_tls(connection.certificate, connection.key)
        hello = Hello(version=VERSION)  # first, since Dask's Client needs the versions to match
        theirs = ask_once(connection.address, security, lambda remote: messaging.ask(remote, hello))
        who = "this kernel" if notebook.shell() else "this script"
        problem = mismatch(kernel=VERSION, cluster=theirs.version)
        if problem := problem or versions.mismatch(vars(theirs), versions.this_side(), who):
            raise OffloadError(f"Cannot use {cluster.name}. {problem}")
        pickling.keep_file_names()
        pickling.use_each_workers_generators()
        self._cells = notebook.cells()
        self._handle, self.dialled, self.wants_output = cluster, connection.address, output
        self._code_changed = theirs.reloaded
        self.has_gpus, self.pools = theirs.has_gpus, theirs.pools
        self._cell_told_of_annotations: int | None = None
        self.cluster_name, self._repeats = cluster.name, Repeats()
        self._shared_folders: object = None
        self._cell_announced: int | None = None
        super().__init__(connection.address, security=security, **options)
        if self.pools:  # some graphs are optimized here
            layers.keep_annotations(self.id, watch=True)
        self.listen_for(Output, Printer().receive)
        self.subscribe_topic(ModulesReloaded.op, lambda _: setattr(self, "_code_changed", True))
        self._is_watched = True

    async def ask(self, request: Request[T]) -> T:
        """Send a request to the scheduler, and wait for its answer."""
        return await messaging.ask(self.scheduler, request)

    def share_code(self) -> None:
        """Leave our copy of the runtime with the scheduler, where each worker fetches it once."""
        if not self._has_shared_code:
            self.sync(self.ask, ShareCode(*carried.package_and_code()))
            self._has_shared_code = True

    def on_connected(self) -> None:
        self.cluster = self._handle  # any sooner, and Dask would take it for one of its own

    def graph_note(self) -> GraphNote:
        if self._is_lost and not self.asynchronous:
            raise why_ended(self.cluster, self.dialled)
        folders = notebook.folders()
        origin = (self._cells.current, self.wants_output, folders.working, log_levels(logging))
        return GraphNote(folders, origin)

    def on_graph(self, graph: Any, resources: object) -> None:
        kind = layers.who_drops_annotations(graph) if self.pools else None
        if kind and not resources and self._cell_told_of_annotations != self._cells.current:
            self._cell_told_of_annotations = self._cells.current
            say(
                f"Dask drops the annotations of {kind}, so its tasks ask for no GPU or pool. "
                "Persist its input, and give that step resources= in client.persist or "
                "client.compute."
            )

    def on_closing(self) -> None:
        self._is_lost = self._is_watched
        layers.release(self.id)

    def close(self, *args: Any, **kwargs: Any) -> Any:
        self._is_watched = self._is_lost = False
        return super().close(*args, **kwargs)

    def sync(
        self, func: Callable[..., Any], *args: Any, asynchronous: bool | None = None, **kwargs: Any
    ) -> Any:
        """Every call that waits for the cluster comes through here."""
        __tracebackhide__ = True
        if self.status == "closed" and isinstance(getattr(func, "__self__", None), Future):
            raise self._why_closed()
        if not self._is_watched or (self.asynchronous if asynchronous is None else asynchronous):
            return super().sync(func, *args, asynchronous=asynchronous, **kwargs)
        timeout = kwargs.pop("callback_timeout", None)
        watch = Watch(self.cluster, self._has_workers, is_queued=kwargs.pop("is_queued", False))

        async def watched() -> Any:
            loop = asyncio.get_running_loop()
            # A host that vanishes closes no connection, so only the server can tell of its end.
            timer = loop.call_later(_QUIET_SECONDS, watch.start, self.abandon)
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
                raise why_ended(self.cluster, self.dialled) from None
            if missing := explain_cancelled(error, self.cluster_name):
                raise missing from None
            tracebacks.restore(error)
            raise

    def _why_closed(self) -> OffloadError:
        if self._is_lost:
            return why_ended(self._handle, self.dialled)
        name = self.cluster_name
        return OffloadError(
            f"This future is of a client of {name} that has been closed, so its result is gone. "
            f"Run client = connect({name!r}), and submit it again."
        )

    async def _share_folders(self) -> None:
        """For `scatter` and `run`. A graph carries them itself."""
        if (folders := notebook.folders()) != self._shared_folders and self.scheduler:
            await self.ask(folders)
            self._shared_folders = folders

    def share_folders(self) -> None:
        if notebook.folders() != self._shared_folders:
            self.sync(self._share_folders)

    def announce_cell(self) -> list[CellBegan]:
        """What to tell the scheduler at a cell's first call, and at no other."""
        was, self._cell_announced = self._cell_announced, self._cells.current
        return [CellBegan(self._cell_announced)] if was != self._cell_announced else []

    def _is_cut_off(self) -> bool:
        """A call's own connection may break a moment before the client notices."""
        try:
            super().sync(self.count_workers, callback_timeout=2)
        except Exception:
            return True
        return False

    def _has_workers(self) -> bool:
        with contextlib.suppress(Exception):  # the call that waits will say what is wrong
            return bool(super().sync(self.count_workers))
        return True

    def submit(self, func: Any, *args: Any, **kwargs: Any) -> Any:
        if getattr(func, "__name__", None) == "_joblib_probe_task" and not self.asynchronous:
            # joblib gives a queue ten seconds, and then raises
            self.sync(self.ask, WaitForWorkers(1, float("inf"), plain=True))
        # A call whose future is still held sends no graph, but its code may be stale too.
        self.tell_scheduler(*self.announce_cell())
        refuse_foreign([*args, *kwargs.values()], self)
        future = super().submit(func, *args, **(options := self._afresh(kwargs)))
        self._check_repeats(func, [future], options)
        return future

    def map(self, func: Any, *iterables: Any, **kwargs: Any) -> Any:
        refuse_foreign([*iterables, *kwargs.values()], self)
        made = super().map(func, *iterables, **(options := self._afresh(kwargs)))
        self._check_repeats(func, made, options)
        return made

    def gather(self, futures: Any, *args: Any, **kwargs: Any) -> Any:
        refuse_foreign([futures], self)
        return super().gather(futures, *args, **kwargs)

    submit.__doc__, map.__doc__ = distributed.Client.submit.__doc__, distributed.Client.map.__doc__
    gather.__doc__ = distributed.Client.gather.__doc__

    def _check_repeats(self, func: Any, made: list[Any], options: dict[str, Any]) -> None:
        chosen = options.keys() & {"pure", "key", "actor", "actors"}
        if not chosen and not _is_called_by_a_library():
            self._repeats.check(func, made, self._cells.current)

    def _afresh(self, options: dict[str, Any]) -> dict[str, Any]:
        """Dask knows a module's function by its name, and would hand back the old code's result."""
        changed = self._code_changed or self._handle._has_reloaded
        return {"pure": False, **options} if changed else options

    def wait_for_workers(self, n_workers: int, timeout: float | None = None) -> Any:
        """Waiting counts as work, so an adaptive cluster asks for the jobs."""

        async def wait() -> None:
            patience = float("inf") if timeout is None else parse_timedelta(timeout)
            if not await self.ask(WaitForWorkers(n_workers, patience)):
                arrived = await self.count_workers()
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
                until_ended(cluster, self.dialled)
            else:
                wait_until(cluster, has_settled)
