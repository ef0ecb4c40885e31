"""The remote kernel's life: take cells from the notebook, and save between them. Runs there."""

from __future__ import annotations

import asyncio
import contextlib
import faulthandler
import importlib
import importlib.util
import os
import socket
import sys
import threading
import time
import types
from collections.abc import Iterator
from typing import Any

import psutil

from ... import modules
from ...importing import after_each_import, when_imported
from ...protocol.cells import NOTEBOOK_GONE, KernelStart, SaveKernels, ended_since
from ...protocol.jobs import ReloadModules
from ...protocol.wire import decode
from ...store import kept
from ...store.folders import NoRoom
from ...task import REQUEUE_MARK
from ..channel import Channel, Chunk
from ..dialogue import (
    Again,
    Commit,
    Committed,
    Decline,
    End,
    Finished,
    Keep,
    Kept,
    Leave,
    Needed,
    Note,
    Progress,
    Reply,
    Run,
    Traceback,
    Welcome,
    Withdrawn,
)
from ..following import scope
from ..state import module_variables, own_modules, setters
from ..state.settings import Settings
from ..state.table import Environment, table
from ..sync import registries
from ..sync.form import Side
from ..sync.kinds import devices
from ..sync.messages import ERROR, VALUE, Tidy, Trouble
from ..sync.object_table import each_chunk
from ..sync.remote_end import RemoteEnd
from ..sync.survey import Survey
from ..transcript import Writer
from . import comms, setup, spawning, threads
from .alone import Alone
from .dask_client import DaskClient
from .inbox import Inbox, NotebookGone
from .keeping import Keeping
from .leaving import Leaving
from .output import Output
from .ranks.leader import Failure, Leader
from .running import Runner
from .saver import Saver

_SAVE_AFTER_SECONDS = 0.2  # by which a notebook has sent what follows a cell at once
_FLUSH_AFTER_SECONDS = 3
_LOOK_SECONDS = 1
_PROGRESS_SECONDS = 0.25
_INTERRUPTS = ("KeyboardInterrupt", "CancelledError")


class _Stopped(Exception):
    """The user has interrupted a restore."""


def serve(
    inbound: socket.socket,
    outbound: socket.socket,
    link: socket.socket,
    start: dict[str, Any],
    kind: type[Kernel] | None = None,
) -> None:
    """What `kernel_boot.py` hands over to. It never returns."""

    async def live() -> None:
        with contextlib.suppress(NotebookGone):  # before it has said anything
            await (kind or Kernel)(
                Channel(inbound, outbound), link, decode(KernelStart, start)
            ).live()
        os._exit(0)

    faulthandler.enable(all_threads=False)
    # Not `asyncio.run`, which takes over interrupts.
    asyncio.set_event_loop(loop := asyncio.new_event_loop())
    loop.run_until_complete(live())


class Kernel:
    """All of the user's code runs in one asyncio task, so that context variables last."""

    _is_replay = False  # of a setup cell, from which nothing goes home
    _only_leads = False

    def __init__(self, channel: Channel, link: socket.socket, start: KernelStart) -> None:
        self._channel = channel
        self._inbox = inbox = Inbox(channel, link)
        self._output = Output(channel, start)
        sys.path.append(start.lib)
        kind = "shell" if importlib.util.find_spec("IPython") else "plain"
        main = types.ModuleType("__main__")
        self._shell = importlib.import_module(f"..{kind}", __name__).Shell(main, self._show)
        self._runner = Runner(self._shell, inbox, self._output)
        dask = DaskClient(start, lambda clients: inbox.tell_launcher(clients=clients))
        side = Side(vars(main), dask.future, dask.get, adopt_comm=self._shell.adopt_comm)
        side.module_containers = own_modules.containers
        side.module_variables = module_variables
        when_imported("multiprocessing.reduction", spawning.explain)
        self._remote_end = RemoteEnd(side, self._read_saved)
        welcome: Welcome = inbox.from_notebook.get()
        self._keeping = Keeping(welcome, inbox, channel)
        self._saver = Saver(self._remote_end, self._keeping, inbox)
        self._leaving = Leaving(inbox, self._output, self._runner, self._saver)
        self._alone = Alone(self._remote_end, self._saver, self._keeping, inbox)
        self._alone.inventory.instance = welcome.instance
        self._leaving.keep_alone = lambda: self._alone.keep(self._settings.changes)
        inbox.on_alone = threading.Thread(target=self._keeping.keep_showing_life, daemon=True).start
        environment = Environment(os.environ, welcome.withheld, welcome.kept)  # last, as it is now
        self._settings = Settings(settings := table(environment, sys.path, is_remote=True))
        self._leader = leader = Leader(side, settings, inbox, self._show, start, welcome)
        self._runner.run_ranks = lambda code: leader.run(code, self._remote_end.provided)
        self._only_leads = welcome.only_leads
        self._start_seconds = 0.0
        self._imported = modules.Imported()
        after_each_import(self._imported.note)  # also of a reload that the notebook asks for
        self._extras: dict[str, Any] = {}  # the latest cell's value and error, until they are home
        self._marks: dict[str, str] = {}
        self._named_setters: set[str] = set()

    async def live(self) -> None:
        with contextlib.suppress(NotebookGone):
            await self._serve()
        self._leaving.leave(ended_since(NOTEBOOK_GONE))

    async def _serve(self) -> None:
        inbox, saver = self._inbox, self._saver
        while True:
            with contextlib.suppress(asyncio.CancelledError):  # an interrupt that came too late
                await inbox.wait(_SAVE_AFTER_SECONDS if saver.is_saving else _LOOK_SECONDS)
            for _ in range(inbox.orders.qsize()):  # and no more, since some are repeated
                self._obey(inbox.orders.get())
            if inbox.has_message:
                await self._take(inbox.from_notebook.get())
            elif (idle := time.monotonic() - saver.last_cell) > _SAVE_AFTER_SECONDS:
                saver.save()
                if idle > _FLUSH_AFTER_SECONDS:
                    saver.flush_files()
            self._report()

    async def _take(self, message: object) -> None:
        if isinstance(message, Tidy):
            self._remote_end.tidy(message)
        elif isinstance(message, Leave):
            self._leaving.restart(force=message.force)
        elif isinstance(message, Run):
            self._inbox.tell_launcher(cell=message.key or "")
            if not await self._run(message):
                return  # it comes again under the same lease, or is given up
        elif isinstance(message, Again):
            self._inbox.tell_launcher(cell="")
            self._reply(self._remote_end.survey(self._extras, most=0), message.most)
        self._inbox.tell_launcher(cell=None)
        if not isinstance(message, Tidy):
            self._saver.last_cell = time.monotonic()
        with contextlib.suppress(RuntimeError):  # the cell that broke it has said so
            devices.empty_cache()

    async def _run(self, run: Run) -> bool:
        """Returns whether the cell is over."""
        saver, leaving = self._saver, self._leaving
        if run.key:
            leaving.before_loading(run)
        try:
            if trouble := self._load(run):
                self._settings.forget()
                self._output.send(trouble)
                return False
        except _Stopped:
            self._remote_end.withdraw()
            self._output.send(Withdrawn())
            return True
        saver.in_use, self._alone.code = run.request.remote, run.code
        if run.code and run.code.is_background:
            self._begin_transcript()
        if run.key:
            leaving.before_running()
        began = time.monotonic()
        leaving.ending.begin_cell()
        self._inbox.tell_launcher(is_saving=False)
        is_own = run.code is not None and not (run.code.ranks or self._only_leads)
        lacks_gpu = is_own and scope.is_needed_in_job(self._remote_end.side.namespace)
        with scope.followed() if lacks_gpu else contextlib.nullcontext():
            value, error, left_running = await self._run_or_replay(run)
        with saver.lock:  # for a save beside the cell to end
            saver.budget.note_cell(time.monotonic() - began)
        why = leaving.ending.interrupted
        failure = why and f"The cell was interrupted, since {why}. What it had done is kept."
        if isinstance(error, Failure):
            error, failure = None, failure or str(error)
        if error is None and not failure:
            failure = threads.why_wrong(left_running, self._remote_end.side.namespace)
        if error is not None and repr(error).startswith(REQUEUE_MARK):
            why = leaving.try_requeue()
            failure = f"The cell cannot go to another job, since {why}. What it had done is kept."
        notes = list(scope.note_for_job(self._remote_end.side) if lacks_gpu else ())
        notes += setters.warnings(self._named_setters, "this remote kernel")
        callbacks = comms.callbacks(self._remote_end.side.namespace)
        saver.has_callbacks = callbacks is not None
        raised = None if error is None else (type(error).__name__, _text_of(error))
        self._alone.inventory.error = ["OffloadError", failure] if failure else [*(raised or ())]
        self._output.send(Finished(raised, notes, callbacks, failure, self._marks))
        if transcript := self._output.transcript:
            self._output.transcript = None
            transcript.close()
        self._extras = {n: v for n, v in ((VALUE, value), (ERROR, error)) if v is not None}
        leaving.has_unsent = True
        del value, error
        try:
            devices.finish_work()
        except RuntimeError as broken:
            print(broken, file=sys.stderr)
            leaving.leave("ended, since an error broke its CUDA context")
        if self._inbox.is_alone:
            raise NotebookGone
        self._answer()
        return True

    def _take_marks(self) -> dict[str, str]:
        return self._leader.take_uneven()

    def _answer(self) -> None:
        self._reply(self._remote_end.survey(self._extras))

    def _begin_transcript(self) -> None:
        try:
            self._output.transcript = Writer(self._keeping.folder() / kept.OUTPUT)
        except NoRoom as why:
            self._output.send(
                Note(f"If this notebook's kernel ends, the cell's work is lost: {why}.")
            )

    async def _run_or_replay(self, run: Run) -> tuple[object, BaseException | None, list[Any]]:
        code, namespace = run.code, self._remote_end.side.namespace
        replay = code and code.replay
        if code and replay:
            self._leader.note_setup(code)
        with setup.replaying(replay, namespace) if replay else contextlib.nullcontext():
            outcome = await self._runner.run(code, run.event)
            self._marks = self._take_marks()  # while a setup cell's variables are there
        if replay:
            run.request.decline()
        if replay and self._only_leads and isinstance(outcome[1], Exception):
            return None, None, []  # it may need a GPU, and the ranks run it again
        return outcome

    def _show(self, message: object) -> None:
        """An interrupt that is ours has an error of its own."""
        is_interrupt = isinstance(message, Traceback) and message.name in _INTERRUPTS
        if not (is_interrupt and self._leaving.ending.interrupted):
            self._output.send(message)

    def _load(self, run: Run) -> Trouble | None:
        began = time.time() if self._start_seconds else psutil.Process().create_time()
        self._keeping.room_at_home = run.request.room
        self._is_replay = bool(replay := run.code and run.code.replay)
        registries.left_out = replay.registers if replay else set()
        self._remote_end.provide(
            threads.needed_code() | setup.devices(run.code.devices if run.code else None)
        )
        loader = self._remote_end.receive(run.request)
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
        self._restoring = Progress("Restoring", 0, sum(sizes.values()))
        trouble = self._remote_end.begin(loader)
        self._settings.after_loading(run.settings)
        if run.request.saved or not self._start_seconds:
            self._start_seconds += time.time() - began
            self._inbox.tell_launcher(start_seconds=round(self._start_seconds, 1))
        return trouble

    def _read_saved(self, stamp: str) -> Iterator[Any]:
        told = 0.0
        for piece in self._keeping.read(stamp):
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
        changes = {} if self._is_replay else settings.changes()
        is_whole = survey.answer.shipment.size <= most
        unsent = [Reply(survey.answer, changes, settings.take_notes())] if is_whole else []
        if is_whole and survey.chunks:
            channel.send(unsent.pop())
            for token, number, data in each_chunk(survey.chunks):
                if not (is_whole := not self._inbox.is_stopped):
                    break
                channel.send_bytes(data, token, number)
        channel.send(*unsent, End(is_whole))
        if not is_whole:
            return
        while isinstance(message := self._inbox.from_notebook.get(), Keep):
            channel.send(Kept(survey.keep(message.names, message.tokens)))
        if isinstance(message, Needed):
            self._remote_end.note_needed(message.tokens)
            room = survey.most
            del survey  # or the next would count its references
            self._reply(self._remote_end.survey(self._extras, room), most)
            return
        if isinstance(message, Decline):
            self._reply(self._remote_end.survey_declined())
            return
        assert isinstance(message, Commit)
        self._report(cell=None, is_saving=bool(survey.answer.remote or self._inbox.why_ending))
        self._remote_end.commit(survey)
        self._alone.note_commit()
        settings.agree(changes)
        self._extras, self._saver.in_use, self._leaving.has_unsent = {}, (), False
        if message.room is not None:
            self._keeping.room_at_home = message.room
            self._keeping.note_outdated(message.outdated)
            self._saver.foretell()
            channel.send(Committed())

    def _obey(self, order: object) -> None:
        if isinstance(order, ReloadModules):
            loads = dict(own_modules.loads)
            self._imported.reload(order.names)  # the scheduler has reported any failure
            dict.update(own_modules.loads, loads)  # so the notebook is not told to do the same
            self._remote_end.held.copies.clear()  # so that values arrive again, with their new code
        elif isinstance(order, SaveKernels):
            self._leaving.obey(order)

    def _report(self, **known: Any) -> None:
        self._imported.look()
        state, leaving = {"sources": dict(self._imported.sources), **known}, self._leaving
        if not known:
            state["variables"] = len(self._remote_end.held.own)
            state["is_saving"] = bool(self._saver.is_saving or self._inbox.why_ending)
            state["hold"], state["unsavable"] = leaving.hold(), leaving.unsavable()
            state["processes"] = leaving.children.at_work()
            state["gpu_memory"] = devices.memory_in_use()
        self._inbox.tell_launcher(**state)


def _text_of(error: BaseException) -> str:
    try:
        return str(error)
    except Exception:
        return "<exception str() failed>"
