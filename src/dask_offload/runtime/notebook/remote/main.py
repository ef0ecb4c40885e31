"""The remote kernel's life: take cells from the notebook, and save between them. Runs there."""

from __future__ import annotations

import asyncio
import contextlib
import faulthandler
import functools
import importlib
import importlib.util
import os
import socket
import sys
import time
import types
from collections.abc import Iterator
from typing import Any

import psutil

from ...launch import mutual_tls
from ...protocol.cells import GIVEN_BACK, KernelStart, SaveKernels
from ...protocol.jobs import ReloadModules
from ...protocol.wire import decode
from ...task import REQUEUE_MARK
from .. import modules
from ..channel import Channel, Chunk
from ..dialogue import (
    Again,
    Commit,
    Decline,
    End,
    Finished,
    Keep,
    Kept,
    Leave,
    Reply,
    Requeued,
    Restoring,
    Run,
    Saved,
    Welcome,
    Withdrawn,
)
from ..importing import when_imported
from ..state import own_modules
from ..state.settings import Settings
from ..state.table import Environment, table
from ..sync.exchange import ERROR, VALUE, Tidy, Trouble
from ..sync.far import Far
from ..sync.form import Side
from ..sync.kinds import devices
from ..sync.survey import Survey
from ..sync.twins import each_chunk
from . import comms
from .inbox import Inbox, flush_files
from .output import Output
from .running import Runner
from .saver import Saver, read_saved

_SAVE_AFTER_SECONDS = 3
_LOOK_SECONDS = 1
_PROGRESS_SECONDS = 0.25
_ON_THEIR_WAY = "a cell's results are still to be sent to its notebook. Run any cell there"


class _Stopped(Exception):
    """The user has interrupted a restore."""


def serve(
    inbound: socket.socket, outbound: socket.socket, link: socket.socket, start: dict[str, Any]
) -> None:
    """What `worker/kernel_boot.py` hands over to. It never returns."""

    async def live() -> None:
        await Kernel(Channel(inbound, outbound), link, decode(KernelStart, start)).live()

    faulthandler.enable(all_threads=False)
    # Not `asyncio.run`, which takes over interrupts.
    asyncio.set_event_loop(loop := asyncio.new_event_loop())
    loop.run_until_complete(live())


class Kernel:
    """All of the user's code runs in one asyncio task, so that context variables last."""

    def __init__(self, channel: Channel, link: socket.socket, start: KernelStart) -> None:
        self._channel, self._start = channel, start
        self._inbox, self._output = Inbox(channel, link), Output(channel, start)
        sys.path.append(start.lib)
        kind = "shell" if importlib.util.find_spec("IPython") else "plain"
        main = types.ModuleType("__main__")
        self._shell = importlib.import_module(f"..{kind}", __name__).Shell(main, self._output.send)
        self._runner = Runner(self._shell, self._inbox, self._output)
        side = Side(vars(main), self._future, self._client, adopt_comm=self._shell.adopt_comm)
        side.module_containers = own_modules.containers
        own_modules.watch()
        self._far = Far(side, self._read_saved)
        welcome: Welcome = self._inbox.from_notebook.get()
        self._places = welcome.places
        self._settings = Settings(
            table(Environment(os.environ, welcome.withheld, welcome.kept), sys.path)
        )
        self._saver = Saver(self._far, welcome.places, self._is_wanted, self._note_saved)
        self._start_seconds = self._flushed = 0.0
        self._imported = modules.Imported()
        self._extras: dict[str, Any] | None = None  # set until the notebook has a cell's results
        when_imported("distributed", lambda: _compat().provide_client(self._client))

    async def live(self) -> None:
        inbox = self._inbox
        while True:
            with contextlib.suppress(asyncio.CancelledError):  # an interrupt that came too late
                await inbox.wait(_LOOK_SECONDS)
            while not inbox.orders.empty():
                self._obey(inbox.orders.get())
            if self._is_wanted():
                await self._take(inbox.from_notebook.get())
            elif time.monotonic() > self._saver.last_cell + _SAVE_AFTER_SECONDS:
                self._save()
            self._report()

    def _is_wanted(self) -> bool:
        return not self._inbox.from_notebook.empty()

    async def _take(self, message: object) -> None:
        if isinstance(message, Tidy):
            self._far.tidy(message)
        elif isinstance(message, Leave):
            if self._extras is None:
                self._saver.save(to_the_end=True)
            self._leave("was restarted")
        elif isinstance(message, Run):
            self._inbox.tell_worker(cell=message.key or "")
            if not await self._run(message):
                return  # it comes again, in the same turn
        elif isinstance(message, Again):
            self._inbox.tell_worker(cell="")
            self._reply(self._far.survey(self._extras, most=0), message.most)
        self._inbox.tell_worker(cell=None)
        if not isinstance(message, Tidy):
            self._saver.last_cell = time.monotonic()
        with contextlib.suppress(RuntimeError):  # the cell that broke it has said so
            devices.empty_cache()

    async def _run(self, run: Run) -> bool:
        """Returns whether the cell's turn is over."""
        if run.save_first:
            self._saver.save(to_the_end=True)
        try:
            if trouble := self._load(run):
                self._settings.forget()
                self._output.send(trouble)
                return False
        except _Stopped:
            self._far.withdraw()
            self._output.send(Withdrawn())
            return True
        value, error, threads = await self._runner.run(run.code, run.event)
        if repr(error).startswith(REQUEUE_MARK):
            self._far.abandon()
            self._output.send(Requeued())
            self._inbox.tell_worker(requeued=run.key)
            return True
        notes = [
            f"The thread {name} goes on in the remote kernel. The notebook does not see what it "
            "changes from now on, and other cells may hide variables from it."
            for name in threads
        ]
        callbacks = comms.callbacks(self._far.side.namespace)
        self._saver.has_callbacks = callbacks is not None
        raised = None if error is None else (type(error).__name__, _text_of(error))
        self._output.send(Finished(raised, notes, callbacks))
        self._extras = {n: v for n, v in ((VALUE, value), (ERROR, error)) if v is not None}
        del value, error
        try:
            devices.finish_work()
        except RuntimeError as broken:
            print(broken, file=sys.stderr)
            self._leave("ended, since an error broke its CUDA context")
        self._reply(self._far.survey(self._extras))
        return True

    def _load(self, run: Run) -> Trouble | None:
        began = time.time() if self._start_seconds else psutil.Process().create_time()
        loader = self._far.receive(run.request)
        self._settings.before_loading(run.settings)
        self._shell.refresh_modules()
        while isinstance(message := self._inbox.from_notebook.get(), Chunk):
            if not isinstance(loader, Trouble):
                loader.take(*message)
            self._channel.took_chunk()
        if not message.is_whole:
            raise _Stopped
        if isinstance(loader, Trouble):
            return loader
        sizes = {each.stamp: 0 for each in run.request.saved.values()}
        for each in run.request.saved.values():
            sizes[each.stamp] = max(sizes[each.stamp], each.size)
        self._restoring = Restoring(0, sum(sizes.values()))
        trouble = self._far.begin(loader)
        self._settings.after_loading(run.settings)
        if run.request.saved or not self._start_seconds:
            self._start_seconds += time.time() - began
            self._inbox.tell_worker(start_seconds=round(self._start_seconds, 1))
        return trouble

    def _read_saved(self, stamp: str) -> Iterator[Any]:
        told = 0.0
        for piece in read_saved(self._places, stamp):
            if self._inbox.is_stopped:
                raise _Stopped
            self._restoring.done += len(piece)
            if time.monotonic() > told + _PROGRESS_SECONDS:
                told = time.monotonic()
                self._output.send(self._restoring, wait=False)
            yield piece

    def _reply(self, survey: Survey, most: int = 2**62) -> None:
        """Unless the notebook commits, the results wait here for its `Again`."""
        channel, settings = self._channel, self._settings
        changes, is_whole = settings.changes(), survey.answer.shipment.size <= most
        if is_whole:
            channel.send(Reply(survey.answer, changes, settings.take_notes()))
            for token, number, data in each_chunk(survey.chunks):
                if not (is_whole := not self._inbox.is_stopped):
                    break
                channel.send_bytes(data, token, number)
        channel.send(End(is_whole))
        if not is_whole:
            return
        while isinstance(message := self._inbox.from_notebook.get(), Keep):
            channel.send(Kept(survey.keep(message.names, message.tokens)))
        if isinstance(message, Decline):
            self._reply(self._far.survey_declined())
            return
        assert isinstance(message, Commit)
        self._report(cell=None, is_saving=bool(survey.answer.remote))
        self._far.commit(survey)
        settings.agree(changes)
        self._extras = None

    def _obey(self, order: object) -> None:
        if isinstance(order, ReloadModules):
            self._imported.reload(order.names)  # the scheduler has reported any failure
            self._far.held.copies.clear()  # so that values arrive again, with their new code
        elif isinstance(order, SaveKernels):
            self._save()
            is_safe = not (self._saver.is_saving or self._is_wanted())
            if order.leave and is_safe and (order.force or not self._hold()):
                self._leave(GIVEN_BACK)

    def _leave(self, farewell: str) -> None:
        self._output.flush()
        self._inbox.leave(farewell)

    def _save(self) -> None:
        held = self._far.held
        if self._flushed != self._saver.last_cell and (held.own or held.stand_ins):
            self._flushed = self._saver.last_cell  # a file that is still open may go with the job
            flush_files()
        if self._extras is None:
            self._saver.save()

    def _note_saved(self, stamp: str | None) -> None:
        if stamp:
            self._output.send(Saved(stamp), wait=False)
        self._inbox.wake()

    def _hold(self) -> str | None:
        return self._saver.hold() if self._extras is None else _ON_THEIR_WAY

    def _report(self, **known: Any) -> None:
        self._imported.look()
        state = {"sources": dict(self._imported.sources), **known}
        if not known:
            state["variables"], state["hold"] = len(self._far.held.own), self._hold()
            state["is_saving"] = self._extras is None and self._saver.is_saving
            state["unsavable"] = self._saver.unsavable()
            state["gpu_memory"] = devices.memory_in_use()
        self._inbox.tell_worker(**state)

    @functools.cache  # noqa: B019 (there is one kernel a process)
    def _client(self) -> Any:
        self._inbox.tell_worker(uses_dask=True)
        _compat().leave_random_alone()
        security = mutual_tls(self._start.certificate, self._start.key)
        return importlib.import_module("distributed").Client(
            self._start.scheduler, security=security
        )

    def _future(self, key: Any) -> Any:
        return _compat().future_of(self._client(), key)


def _compat() -> Any:
    """Imported late, since distributed takes a second and most cells do without it."""
    importlib.import_module("distributed")  # first, as that calls this function too
    return importlib.import_module("....compat.cells", __name__)


def _text_of(error: BaseException) -> str:
    try:
        return str(error)
    except Exception:
        return "<exception str() failed>"
