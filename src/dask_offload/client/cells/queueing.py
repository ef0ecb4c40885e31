"""Ask the scheduler for a cell's lease, and wait for it. Runs in the user's kernel."""

from __future__ import annotations

import asyncio
import concurrent.futures
import contextlib
import functools
import os
import threading
import time
import uuid
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from ...model.errors import OffloadError
from ...runtime.protocol.cells import CellRefused, EndCell, KernelReady, QueueCell
from . import interrupts, turns

if TYPE_CHECKING:
    from ..dask_client import Client

_AT_ONCE_SECONDS = 0.02
_LOOK_SECONDS = 0.1
# Under Run All, short cells share a lease, since asking takes a fifth of an empty cell's time.
_NEXT_CELL_SECONDS = 0.02
_SHARED_SECONDS = 0.25


@functools.cache
def first_environment() -> dict[str, str]:
    """As the kernel began. Without /proc, as it was when the extension was loaded."""
    with contextlib.suppress(OSError):
        lines = os.fsdecode(Path("/proc/self/environ").read_bytes()).split("\0")
        return dict(line.split("=", 1) for line in lines if "=" in line)
    return dict(os.environ)


class Queueing:
    """For one session. `hear` must be given the scheduler's answers."""

    def __init__(self, session: str) -> None:
        self._session, self._key = session, ""
        self._answer = concurrent.futures.Future[KernelReady | CellRefused]()
        self._shared_until = 0.0
        self._turn, self._is_in_turn = 0, False  # one for each try of a cell
        self._telling = threading.Lock()

    def hear(self, answer: KernelReady | CellRefused) -> None:
        if answer.key == self._key and not self._answer.done():
            self._answer.set_result(answer)

    @contextlib.contextmanager
    def lease(self, client: Client, asked: QueueCell, may_share: bool) -> Iterator[str]:
        """Within this context a cell waits for its lease, or has it.

        It gives the lease's key. `asked` has that for a further try of the cell, and else none.
        """
        __tracebackhide__ = True
        interrupts.allowed_in(client.share_folders)
        with self._telling:
            self._turn, self._is_in_turn = self._turn + 1, True
        try:
            is_granted = self._answer.done() and isinstance(self._answer.result(), KernelReady)
            if asked.key or not (
                may_share and is_granted and time.monotonic() < self._shared_until
            ):
                self._ask(client, asked)
            yield self._key
        finally:
            self._is_in_turn = False
            client.after(_NEXT_CELL_SECONDS, functools.partial(self._follow_up, client, self._turn))

    def _ask(self, client: Client, asked: QueueCell) -> None:
        """This also ends any lease that the session has."""
        self._key, self._answer = asked.key or uuid.uuid4().hex, concurrent.futures.Future()
        is_special = asked.is_background or asked.ranks
        self._shared_until = time.monotonic() + _SHARED_SECONDS * (not is_special)
        client.tell_scheduler(*client.announce_cell(), replace(asked, key=self._key), at_once=True)

    def _follow_up(self, client: Client, turn: int) -> None:
        """End the lease, or else announce the cell that has come to share it."""
        with self._telling:
            if self._turn == turn:
                self._shared_until = 0
                client.tell_scheduler(EndCell(self._session))
            elif self._turn == turn + 1:
                client.tell_scheduler(*client.announce_cell())

    def wait(self, client: Client) -> KernelReady:
        """Until that lease is granted. Returns the kernel to run the cell in."""
        __tracebackhide__ = True
        if not concurrent.futures.wait([self._answer], _AT_ONCE_SECONDS).done:
            self._wait_in_queue(client)
        if isinstance(answer := self._answer.result(), CellRefused):
            raise OffloadError(answer.why)
        return answer

    def _wait_in_queue(self, client: Client) -> None:
        __tracebackhide__ = True
        wait = functools.partial(self._wait, client, threading.current_thread())
        try:
            with turns.resting(), turns.given_up():
                interrupts.allowed_in(lambda: client.sync(wait, is_queued=True))
            if interrupts.take_pending():
                raise KeyboardInterrupt
        except KeyboardInterrupt:
            raise KeyboardInterrupt(
                f"The cell no longer waits for {client.cluster_name}."
            ) from None

    async def _wait(self, client: Client, thread: threading.Thread) -> None:
        """On the client's event loop, which shows why it waits."""
        turn, answer = self._turn, asyncio.wrap_future(self._answer)
        while self._turn == turn and self._is_in_turn and not answer.done():
            if thread is not threading.main_thread() and interrupts.is_pending(thread):
                return
            if client.status != "running":
                raise OffloadError(f"The connection to {client.cluster_name} was closed.")
            await asyncio.wait([answer], timeout=_LOOK_SECONDS)
