"""A worker's remote kernels, and the tasks that stand for their running cells. Runs on a worker."""

from __future__ import annotations

import asyncio
import math
import os
import queue
import time
from dataclasses import dataclass, field
from typing import Any

import psutil
from distributed import WorkerPlugin, secede

from ..compat.cells import hurry_worker
from ..compat.helpers import sync
from ..compat.messaging import on_request
from ..compat.worker import HookedWorker
from ..jobs.shares import CORES_VARIABLE
from ..protocol.cells import (
    GIVEN_BACK,
    KernelEnded,
    KernelReady,
    KernelsChanged,
    OpenCell,
    SaveKernels,
    ended_since,
    session_of,
)
from ..protocol.jobs import ReloadModules, Source
from ..protocol.server import KernelReport, SignalKernel
from ..task import Requeue
from ..wording import describe_bytes
from .kernel_process import KernelProcess

_WATCH_MILLISECONDS = 200
_ORPHAN_SECONDS = 5
_LEAVE_SECONDS = 0.5
_STOP_SECONDS = 60  # for a cell to act on the interrupt, once its kernel must end
_MEMORY_STEP = 8 * 2**20  # or every look would be news

_DONE, _REQUEUE, _SECEDE = "done", "requeue", "secede"  # what a cell's task is told


@dataclass
class _Kernel:
    process: KernelProcess
    opened: OpenCell
    key: str | None = None  # of the task that waits for it
    turn: queue.SimpleQueue[str] = field(default_factory=queue.SimpleQueue)
    turn_ended: float = 0
    has_begun: bool = False
    has_seceded: bool = False
    why_ending: str | None = None
    give_up_at: float = math.inf  # on its ending by itself
    sources: dict[str, Source] = field(default_factory=dict)
    follower: asyncio.Task[None] | None = None

    @property
    def is_busy(self) -> bool:
        return self.key is not None or self.process.state.cell is not None


class Kernels(WorkerPlugin):
    """By session. Only `stand_for_cell` runs outside the worker's event loop."""

    def __init__(self, worker: HookedWorker) -> None:
        self._worker = worker
        self._job = str(worker.name).rpartition("-")[0]
        self._kernels: dict[str, _Kernel] = {}
        self._told: list[KernelReport] = []
        self._sizes: dict[str, int] = {}  # when they last fitted the limit, with the worker's as ""
        on_request(worker, SignalKernel, self._signal)
        on_request(worker, SaveKernels, self._save)
        worker.watch_tasks(self)
        worker.call_every(_WATCH_MILLISECONDS, self._watch_kernels)

    def stand_for_cell(self, key: str, opened: OpenCell) -> None:
        """The cell's task, on its own thread. It lasts as long as the cell does."""
        turn = sync(self._worker.loop, self._open, key, opened)
        while (word := turn.get()) == _SECEDE:
            secede()
        if word == _REQUEUE:
            raise Requeue

    async def _open(self, key: str, opened: OpenCell) -> queue.SimpleQueue[str]:
        session = str(session_of(key))
        kernel = self._kernels.get(session)
        if kernel and kernel.follower and kernel.process.is_ending:
            await asyncio.shield(kernel.follower)
        if not self._worker.is_task_wanted(key):
            (turn := queue.SimpleQueue[str]()).put(_DONE)
            return turn
        if (kernel := self._kernels.get(session)) is None:
            kernel = self._kernels[session] = _Kernel(self._start(), opened)
            kernel.follower = asyncio.create_task(self._follow(session, kernel))
        _end_turn(kernel, _DONE)
        kernel.key, kernel.turn = key, queue.SimpleQueue()
        kernel.has_begun = kernel.has_seceded = False
        process, host = kernel.process, self._worker.ip
        ready = KernelReady(key, process.instance, host, process.port, process.secret, self._job)
        self._worker.tell_scheduler(ready)
        hurry_worker(self._worker)
        return kernel.turn

    def _start(self) -> KernelProcess:
        worker = self._worker
        tls: Any = worker.security
        files = (
            (tls.tls_worker_cert, tls.tls_worker_key) if tls.require_encryption else (None, None)
        )
        return KernelProcess(worker.ip, _cores(worker), worker.scheduler.address, *files)

    async def _follow(self, session: str, kernel: _Kernel) -> None:
        cause, words = await kernel.process.follow(lambda: _note_state(kernel))
        del self._kernels[session]
        is_blameless = cause == GIVEN_BACK or kernel.why_ending is not None
        ended = KernelEnded(session, kernel.process.instance, cause, is_blameless, words)
        self._worker.tell_scheduler(ended)
        _end_turn(kernel, _DONE)

    def transition(self, key: Any, start: str, finish: str, **kwargs: Any) -> None:
        """Sooner than the next look. Releases of Dask differ in what they call a cancelled task."""
        if kernel := self._kernels.get(session_of(key) or ""):
            self._end_withdrawn_turn(kernel)

    def _end_withdrawn_turn(self, kernel: _Kernel) -> None:
        """However a notebook's cell ends, and if the notebook dies, its task is cancelled."""
        if kernel.key and not self._worker.is_task_wanted(kernel.key):
            _end_turn(kernel, _DONE)

    def _signal(self, order: SignalKernel) -> None:
        kernel = self._kernels.get(order.session)
        if kernel is None or order.cell not in (None, kernel.process.state.cell):
            return
        if order.why and not kernel.why_ending:
            _begin_ending(kernel, order.why)
        elif order.cause:
            kernel.process.kill(order.cause)
        else:
            kernel.process.interrupt()

    async def _save(self, order: SaveKernels) -> list[KernelReport]:
        for kernel in self._kernels.values():
            if order.why:
                _begin_ending(kernel, order.why)
            elif kernel.process.is_connected:
                kernel.process.tell(order)
            elif order.leave and kernel.key is None:
                kernel.process.kill(GIVEN_BACK)
        followers = [each.follower for each in self._kernels.values() if each.follower]
        if (order.leave or order.why) and followers:
            await asyncio.wait(followers, timeout=_LEAVE_SECONDS)
        return self._reports()

    def reload(self, order: ReloadModules) -> None:
        """Each kernel does so before its next cell."""
        for kernel in self._kernels.values():
            kernel.process.tell(order)
            kernel.sources = {n: s for n, s in kernel.sources.items() if n not in order.names}

    def sources(self) -> dict[str, Source]:
        """The user's modules that the kernels have imported."""
        return {n: s for kernel in self._kernels.values() for n, s in kernel.sources.items()}

    def _mind_memory(self, limit: int) -> None:
        """Idle kernels save and leave, which loses nothing. If that is too little, who grew pays.

        Where that is the worker itself, Dask sees to it.
        """
        sizes = {session: kernel.process.memory() for session, kernel in self._kernels.items()}
        sizes[""] = psutil.Process().memory_info().rss
        if (excess := sum(sizes.values()) - limit) <= 0:
            self._sizes = sizes
            return
        grower = max(sizes, key=lambda session: sizes[session] - self._sizes.get(session, 0))
        staying = {}
        for session, kernel in self._kernels.items():
            if kernel.is_busy or kernel.process.state.hold:
                staying[session] = kernel.process
            else:
                kernel.process.tell(SaveKernels(leave=True))
                excess -= sizes[session]
        if excess > 0 and grower in staying:
            staying[grower].kill(
                f"ran out of memory (the limit is {describe_bytes(limit)} per worker). "
                "Ask for more memory, or work on smaller pieces"
            )

    def _watch_kernels(self) -> None:
        for kernel in self._kernels.values():
            self._end_withdrawn_turn(kernel)
            _mind_ending(kernel)
        if self._kernels and (limit := self._worker.memory_limit_bytes):
            self._mind_memory(limit)
        if (reports := self._reports()) != self._told:
            self._worker.tell_scheduler(KernelsChanged(reports))
            self._told = reports

    def _reports(self) -> list[KernelReport]:
        return [
            KernelReport(
                id=session,
                job=self._job,
                notebook=kernel.opened.notebook,
                kernel_id=kernel.opened.kernel_id,
                busy=kernel.is_busy,
                memory_bytes=round(kernel.process.memory() / _MEMORY_STEP) * _MEMORY_STEP,
                gpu_memory_bytes=state.gpu_memory,
                variables=state.variables,
                is_saving=state.is_saving,
                hold=state.hold,
                unsavable=state.unsavable,
                processes=state.processes,
                start_seconds=state.start_seconds,
            )
            for session, kernel in self._kernels.items()
            if (state := kernel.process.state)
        ]


def _cores(worker: HookedWorker) -> int:
    return int(os.environ.get(CORES_VARIABLE) or worker.state.nthreads)


def _note_state(kernel: _Kernel) -> None:
    state = kernel.process.state
    kernel.sources = dict(state.sources)
    if kernel.key and state.cell == kernel.key:
        kernel.has_begun = True
        if state.uses_dask and not kernel.has_seceded:
            kernel.has_seceded = True  # or the cell's own tasks could wait for its thread for ever
            kernel.turn.put(_SECEDE)
    elif kernel.has_begun:
        _end_turn(kernel, _REQUEUE if state.requeued == kernel.key else _DONE)


def _end_turn(kernel: _Kernel, word: str) -> None:
    if kernel.key:
        kernel.key, kernel.turn_ended = None, time.monotonic()
        kernel.turn.put(word)


def _begin_ending(kernel: _Kernel, why: str) -> None:
    if not kernel.why_ending:
        kernel.why_ending, kernel.give_up_at = why, time.monotonic() + _STOP_SECONDS
        _mind_ending(kernel)


def _mind_ending(kernel: _Kernel) -> None:
    """End a kernel that no notebook has come to, or that must end and does not."""
    process, why, now = kernel.process, kernel.why_ending, time.monotonic()
    if process.is_ending:
        return
    if not process.is_connected:
        if why or (kernel.key is None and now > kernel.turn_ended + _ORPHAN_SECONDS):
            process.kill(GIVEN_BACK)
    elif why and now > kernel.give_up_at and not process.state.is_saving:
        process.kill(f"{ended_since(why)} and its cell did not stop")
    elif why:
        process.tell(SaveKernels(leave=True, why=why))
