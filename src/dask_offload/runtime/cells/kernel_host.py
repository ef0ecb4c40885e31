"""A job's remote kernels: start them, pass on orders, and mind their memory. In the launcher."""

from __future__ import annotations

import asyncio
import math
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from ..gpus.devices import Devices
from ..jobs import forking
from ..jobs.link import Handlers, Link
from ..jobs.shares import Share
from ..protocol.cells import (
    GIVEN_BACK,
    KernelEnded,
    KernelReady,
    KernelsChanged,
    OpenKernel,
    RankEnded,
    SaveKernels,
    ended_since,
)
from ..protocol.jobs import ReloadModules
from ..protocol.server import KernelReport, SignalKernel
from ..wording import describe_bytes
from .kernel_process import KernelProcess

_WATCH_SECONDS = 0.2
_LEAVE_SECONDS = 0.5
_STOP_SECONDS = 60  # for a cell to act on the interrupt, once its kernel must end
_MEMORY_STEP = 8 * 2**20  # or every look would be news


@dataclass
class _Kernel:
    process: KernelProcess
    opened: OpenKernel
    follower: asyncio.Task[None] | None = None
    why_ending: str | None = None
    give_up_at: float = math.inf  # on its ending by itself

    @property
    def is_busy(self) -> bool:
        return not self.process.is_connected or self.process.state.cell is not None


class KernelHost:
    """By session. `start` makes a process, and `worker_memory` measures a share's worker."""

    def __init__(
        self,
        job: str,
        link: Link,
        shares: Sequence[Share],
        start: Callable[[dict[str, str]], KernelProcess],
        worker_memory: Callable[[int], int],
    ) -> None:
        self._job, self._link, self._shares = job, link, shares
        self._start, self._worker_memory = start, worker_memory
        self._kernels: dict[str, _Kernel] = {}
        self._told = KernelsChanged([], {})
        self._sizes: dict[int, dict[str, int]] = {}  # when a share last fitted. "" is its worker
        self.handlers: Handlers = {
            OpenKernel: self._open,
            SignalKernel: self._signal,
            SaveKernels: self._save,
            ReloadModules: self._reload,
            RankEnded: self._pass_on,
        }

    def _open(self, opened: OpenKernel) -> KernelReady:
        own = self._shares[opened.share].variables
        cores = sum(self._shares[share].cores for share in opened.shares)
        if opened.devices is not None:
            own = own | Devices.inherited(own).showing(opened.devices)
        process = self._start(forking.variables_for_a_kernel(cores, opened.hash_seed) | own)
        kernel = self._kernels[opened.session] = _Kernel(process, opened)
        kernel.follower = asyncio.create_task(self._follow(kernel))
        return KernelReady("", process.instance, *process.address, process.secret, self._job)

    async def _follow(self, kernel: _Kernel) -> None:
        process, session = kernel.process, kernel.opened.session
        cause, words = await process.follow()
        del self._kernels[session]
        is_blameless = cause == GIVEN_BACK or kernel.why_ending is not None
        self._tell_changes()
        self._link.tell(
            KernelEnded(
                session, process.instance, cause, is_blameless, words, process.state.is_requeued
            )
        )

    def _pass_on(self, ended: RankEnded) -> None:
        if kernel := self._kernels.get(ended.session):
            kernel.process.tell(ended)

    def _signal(self, order: SignalKernel) -> None:
        kernel = self._kernels.get(order.session)
        if kernel is None or order.cell not in (None, kernel.process.state.cell):
            return
        if order.if_unused and kernel.process.is_connected:
            return
        if order.why and not kernel.why_ending:
            _begin_ending(kernel, order.why)
        elif order.cause:
            kernel.process.kill(order.cause)
        else:
            kernel.process.interrupt()

    async def _save(self, order: SaveKernels) -> list[KernelReport]:
        kernels = [
            kernel
            for kernel in self._kernels.values()
            if order.shares is None or {*kernel.opened.shares} & {*order.shares}
            if kernel.opened.session != order.but
        ]
        for kernel in kernels:
            if order.why:
                _begin_ending(kernel, order.why)
            elif kernel.process.is_connected:
                kernel.process.tell(order)
        followers = [each.follower for each in kernels if each.follower]
        if (order.leave or order.why) and followers:
            await asyncio.wait(followers, timeout=_LEAVE_SECONDS)
        return [self._report(each) for each in kernels if each in self._kernels.values()]

    def _reload(self, order: ReloadModules) -> None:
        """Each kernel does so before its next cell."""
        for kernel in self._kernels.values():
            kernel.process.tell(order)
            for name in order.names:
                kernel.process.state.sources.pop(name, None)
        self._tell_changes()

    async def watch(self) -> None:
        while True:
            await asyncio.sleep(_WATCH_SECONDS)
            for kernel in self._kernels.values():
                _mind_ending(kernel)
            for share in {kernel.opened.share for kernel in self._kernels.values()}:
                self._mind_memory(share)
            self._tell_changes()

    def _mind_memory(self, share: int) -> None:
        """Idle kernels save and leave, which loses nothing. If that is too little, who grew pays.

        Where that is the worker, Dask sees to it.
        """
        kernels = {name: k for name, k in self._kernels.items() if k.opened.share == share}
        shares = {each for kernel in kernels.values() for each in kernel.opened.shares}
        limit, earlier = self._shares[share].memory * len(shares), self._sizes.get(share, {})
        sizes = {session: kernel.process.memory() for session, kernel in kernels.items()}
        sizes[""] = self._worker_memory(share)
        if (excess := sum(sizes.values()) - limit) <= 0:
            self._sizes[share] = sizes
            return
        grower = max(sizes, key=lambda session: sizes[session] - earlier.get(session, 0))
        remaining = {}
        for session, kernel in kernels.items():
            if kernel.is_busy or kernel.process.state.hold:
                remaining[session] = kernel.process
            else:
                kernel.process.tell(SaveKernels(leave=True))
                excess -= sizes[session]
        if excess > 0 and grower in remaining:
            each = " per worker" if len(shares) == 1 else ""
            remaining[grower].kill(
                f"ran out of memory (the limit is {describe_bytes(limit)}{each}). "
                "Ask for more memory, or work on smaller pieces"
            )

    def _tell_changes(self) -> None:
        kernels = self._kernels.values()
        sources = {n: s for kernel in kernels for n, s in kernel.process.state.sources.items()}
        if (news := KernelsChanged(list(map(self._report, kernels)), sources)) != self._told:
            self._link.tell(news)
            self._told = news

    def _report(self, kernel: _Kernel) -> KernelReport:
        state = kernel.process.state
        return KernelReport(
            id=kernel.opened.session,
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
            clients=state.clients,
        )


def _begin_ending(kernel: _Kernel, why: str) -> None:
    if not kernel.why_ending:
        kernel.why_ending, kernel.give_up_at = why, time.monotonic() + _STOP_SECONDS
        _mind_ending(kernel)


def _mind_ending(kernel: _Kernel) -> None:
    """Repeat the order to a kernel that must end, and end one that does not obey."""
    process, why = kernel.process, kernel.why_ending
    if process.is_ending or not why:
        return
    if not process.is_connected:
        process.kill(GIVEN_BACK)
    elif time.monotonic() > kernel.give_up_at and not process.state.is_saving:
        process.kill(f"{ended_since(why)} and its cell did not stop")
    else:
        process.tell(SaveKernels(leave=True, why=why))
