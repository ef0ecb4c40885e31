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
from typing import Any, NoReturn

import psutil

from ... import modules
from ...protocol.cells import GIVEN_BACK, KernelStart, SaveKernels, ended_since
from ...protocol.jobs import ReloadModules
from ...protocol.wire import decode
from ...task import REQUEUE_MARK
from ...wording import names_in_words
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
    Note,
    NotRestarted,
    Progress,
    Reply,
    Requeued,
    Run,
    Traceback,
    Welcome,
    Withdrawn,
)
from ..state import own_modules
from ..state.settings import Settings
from ..state.table import Environment, table
from ..sync.form import Side
from ..sync.kinds import devices
from ..sync.messages import ERROR, VALUE, Tidy, Trouble
from ..sync.object_table import each_chunk
from ..sync.remote_end import RemoteEnd
from ..sync.survey import Survey
from . import comms
from .children import Children
from .dask_client import DaskClient
from .ending import LAST_CHANCE, Ending
from .inbox import Inbox, flush_files
from .keeping import Keeping
from .output import Output
from .running import Runner
from .saver import Saver

_SAVE_AFTER_SECONDS = 0.2  # by which a notebook has sent what follows a cell at once
_FLUSH_AFTER_SECONDS = 3
_LOOK_SECONDS = 1
_PROGRESS_SECONDS = 0.25
_INTERRUPTS = ("KeyboardInterrupt", "CancelledError")
_UNSENT = "the results of an interrupted cell"


class _Stopped(Exception):
    """The user has interrupted a restore."""


def serve(
    inbound: socket.socket, outbound: socket.socket, link: socket.socket, start: dict[str, Any]
) -> None:
    """What `kernel_boot.py` hands over to. It never returns."""

    async def live() -> None:
        await Kernel(Channel(inbound, outbound), link, decode(KernelStart, start)).live()

    faulthandler.enable(all_threads=False)
    # Not `asyncio.run`, which takes over interrupts.
    asyncio.set_event_loop(loop := asyncio.new_event_loop())
    loop.run_until_complete(live())


class Kernel:
    """All of the user's code runs in one asyncio task, so that context variables last."""

    def __init__(self, channel: Channel, link: socket.socket, start: KernelStart) -> None:
        self._channel = channel
        self._inbox = inbox = Inbox(channel, link)
        self._output = Output(channel, start)
        sys.path.append(start.lib)
        kind = "shell" if importlib.util.find_spec("IPython") else "plain"
        main = types.ModuleType("__main__")
        self._shell = importlib.import_module(f"..{kind}", __name__).Shell(main, self._show)
        self._runner = Runner(self._shell, inbox, self._output)
        self._ending = Ending(inbox, lambda: self._runner.is_running, self._save_beside_cell)
        self._children = Children()
        dask = DaskClient(start, lambda: inbox.tell_worker(uses_dask=True))
        side = Side(vars(main), dask.future, dask.get, adopt_comm=self._shell.adopt_comm)
        side.module_containers = own_modules.containers
        own_modules.watch()
        self._remote_end = RemoteEnd(side, self._read_saved)
        welcome: Welcome = inbox.from_notebook.get()
        self._settings = Settings(
            table(Environment(os.environ, welcome.withheld, welcome.kept), sys.path)
        )
        self._keeping = Keeping(welcome, inbox, channel)
        self._saver = Saver(self._remote_end, self._keeping, inbox)
        self._start_seconds = self._flushed = 0.0
        self._imported = modules.Imported()
        self._extras: dict[str, Any] | None = None  # set until the notebook has a cell's results

    async def live(self) -> None:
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
                    self._flush_files()
            self._report()

    async def _take(self, message: object) -> None:
        if isinstance(message, Tidy):
            self._remote_end.tidy(message)
        elif isinstance(message, Leave):
            self._restart(force=message.force)
        elif isinstance(message, Run):
            self._inbox.tell_worker(cell=message.key or "")
            if not await self._run(message):
                return  # it comes again in the same turn, or is given up
        elif isinstance(message, Again):
            self._inbox.tell_worker(cell="")
            self._reply(self._remote_end.survey(self._extras, most=0), message.most)
        self._inbox.tell_worker(cell=None)
        if not isinstance(message, Tidy):
            self._saver.last_cell = time.monotonic()
        with contextlib.suppress(RuntimeError):  # the cell that broke it has said so
            devices.empty_cache()

    async def _run(self, run: Run) -> bool:
        """Returns whether the cell's turn is over."""
        saver = self._saver
        if run.key:
            self._before_cell(run)
        try:
            if trouble := self._load(run):
                self._settings.forget()
                self._output.send(trouble)
                return False
        except _Stopped:
            self._remote_end.withdraw()
            self._output.send(Withdrawn())
            return True
        saver.in_use = run.request.remote
        if run.key and self._waits_for_next_job():
            self._requeue(run)
        began = time.monotonic()
        self._ending.begin_cell()
        self._inbox.tell_worker(is_saving=False)
        value, error, threads = await self._runner.run(run.code, run.event)
        with saver.lock:  # for a save beside the cell to end
            saver.budget.note_cell(time.monotonic() - began)
        why = self._ending.interrupted
        failure = why and f"The cell was interrupted, since {why}. What it had done is kept."
        if error is not None and repr(error).startswith(REQUEUE_MARK):
            if not (why := self._why_not_requeue() or self._wait_out_hold()):
                self._requeue(run)
            failure = f"The cell cannot go to another job, since {why}. What it had done is kept."
        notes = [
            f"The thread {name} goes on in the remote kernel. The notebook does not see what it "
            "changes from now on, and other cells may hide variables from it."
            for name in threads
        ]
        callbacks = comms.callbacks(self._remote_end.side.namespace)
        saver.has_callbacks = callbacks is not None
        raised = None if error is None else (type(error).__name__, _text_of(error))
        self._output.send(Finished(raised, notes, callbacks, failure))
        self._extras = {n: v for n, v in ((VALUE, value), (ERROR, error)) if v is not None}
        del value, error
        try:
            devices.finish_work()
        except RuntimeError as broken:
            print(broken, file=sys.stderr)
            self._leave("ended, since an error broke its CUDA context")
        self._reply(self._remote_end.survey(self._extras))
        return True

    def _before_cell(self, run: Run) -> None:
        inbox, saver = self._inbox, self._saver
        if saver.is_saving:
            self._output.send(Progress("Saving variables"), wait=False)
        if run.save_first or self._ending.is_late():
            saver.save_all()
        elif inbox.cell_came:
            saver.before_cell(inbox.cell_came)
        inbox.cell_came = None
        if inbox.why_ending or (self._ending.is_late() and not self._hold()):
            self._requeue(run)

    def _waits_for_next_job(self) -> bool:
        """For a cell that is loaded. It neither ends a hold, nor begins on a job with no time."""
        inbox, is_last_chance = self._inbox, bool(self._unsaved_inputs())
        is_late = functools.partial(self._ending.is_late, LAST_CHANCE if is_last_chance else 1)
        while is_late() and self._hold() and not (inbox.is_stopped or inbox.why_ending):
            self._output.send(Progress("Waiting for the next job, as this one is about to end"))
            time.sleep(_PROGRESS_SECONDS)
        return bool(inbox.why_ending or is_late()) and not (is_last_chance or inbox.is_stopped)

    def _show(self, message: object) -> None:
        """An interrupt that is ours has an error of its own."""
        is_interrupt = isinstance(message, Traceback) and message.name in _INTERRUPTS
        if not (is_interrupt and self._ending.interrupted):
            self._output.send(message)

    def _save_beside_cell(self) -> None:
        with self._saver.lock:
            if self._runner.is_running:
                self._inbox.tell_worker(is_saving=True)
                self._saver.save_all()
                self._inbox.tell_worker(is_saving=False)

    def _unsaved_inputs(self) -> list[str]:
        own, saved = self._remote_end.held.own, self._remote_end.held.saved
        inputs = {name: own[name].remote for name in self._saver.in_use if name in own}
        return [name for name, each in inputs.items() if each.broken or each.stamp not in saved]

    def _why_not_requeue(self) -> str | None:
        """A cell starts over from its inputs as they were saved, and ends this process."""
        self._saver.save_all()
        if lost := self._unsaved_inputs():
            return f"{names_in_words(lost)}, which it uses, would be lost"
        return self._saver.lack_of_room() or self._work_left(afresh=True)

    def _wait_out_hold(self) -> str | None:
        """What cannot be pickled has its minutes, unless the job ends first. Returns why not."""

        def is_held() -> bool:
            return bool(self._saver.hold()) and not (
                self._ending.is_late() or self._inbox.why_ending
            )

        if is_held():
            self._output.send(Note(f"The cell waits to go to another job: {self._saver.hold()}."))
            try:
                self._runner.wait_while(is_held)
            except KeyboardInterrupt:
                return "it was interrupted"
        return None

    def _requeue(self, run: Run) -> NoReturn:
        """Leave the cell to the next job. Its task raises Requeue, which gives this one back."""
        self._saver.save_all()
        self._output.send(Requeued())
        if why := self._inbox.why_ending:
            self._leave(ended_since(why))
        self._inbox.tell_worker(cell=None, requeued=run.key)
        self._leave(GIVEN_BACK)

    def _load(self, run: Run) -> Trouble | None:
        began = time.time() if self._start_seconds else psutil.Process().create_time()
        self._keeping.room_at_home = run.request.room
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
            self._inbox.tell_worker(start_seconds=round(self._start_seconds, 1))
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
            self._reply(self._remote_end.survey_declined())
            return
        assert isinstance(message, Commit)
        self._report(cell=None, is_saving=bool(survey.answer.remote or self._inbox.why_ending))
        self._remote_end.commit(survey)
        settings.agree(changes)
        self._extras, self._saver.in_use = None, ()
        if message.room is not None:
            self._keeping.room_at_home = message.room
            self._saver.foretell()
            channel.send(Committed())

    def _obey(self, order: object) -> None:
        inbox, saver = self._inbox, self._saver
        if isinstance(order, ReloadModules):
            self._imported.reload(order.names)  # the scheduler has reported any failure
            self._remote_end.held.copies.clear()  # so that values arrive again, with their new code
        elif inbox.why_ending:
            if not inbox.has_message:  # such as a fetch, which goes first. The order is repeated
                saver.save_all()
            if not inbox.has_message:
                self._leave(ended_since(inbox.why_ending))
        elif isinstance(order, SaveKernels):
            self._flush_files()
            saver.save()
            may_leave = order.leave and not (saver.is_saving or self._hold(afresh=True))
            if may_leave and not inbox.has_message:
                self._leave(GIVEN_BACK)

    def _restart(self, *, force: bool) -> None:
        self._saver.save_all()
        losses = [*self._saver.unsavable(), *[_UNSENT] * (self._extras is not None)]
        losses += [f"the process `{each}`" for each in self._children.at_work(afresh=True)]
        if force or not losses:
            self._leave("was restarted")
        self._output.send(NotRestarted(losses))

    def _leave(self, farewell: str) -> NoReturn:
        self._output.flush()
        self._inbox.leave(farewell)

    def _flush_files(self) -> None:
        """A file that is still open may go with the job."""
        held = self._remote_end.held
        if self._flushed != self._saver.last_cell and (held.own or held.stand_ins):
            self._flushed = self._saver.last_cell
            flush_files()

    def _work_left(self, *, afresh: bool) -> str | None:
        commands = [f"`{each}`" for each in self._children.at_work(afresh=afresh)]
        return f"a cell has left {names_in_words(commands)} running" if commands else None

    def _hold(self, *, afresh: bool = False) -> str | None:
        """Why this process keeps its job, in words for the card."""
        if self._extras is not None:
            return f"{_UNSENT} are still to be sent to its notebook. Run any cell there"
        return self._saver.hold() or self._work_left(afresh=afresh)

    def _report(self, **known: Any) -> None:
        self._imported.look()
        state = {"sources": dict(self._imported.sources), **known}
        if not known:
            state["variables"], state["hold"] = len(self._remote_end.held.own), self._hold()
            state["is_saving"] = bool(self._saver.is_saving or self._inbox.why_ending)
            state["unsavable"] = self._saver.unsavable() + [_UNSENT] * (self._extras is not None)
            state["processes"] = self._children.at_work()
            state["gpu_memory"] = devices.memory_in_use()
        self._inbox.tell_worker(**state)


def _text_of(error: BaseException) -> str:
    try:
        return str(error)
    except Exception:
        return "<exception str() failed>"
