"""Ask the scheduler for a cell's lease, and wait for it. Runs in the user's kernel."""

from __future__ import annotations

import asyncio
import concurrent.futures
import contextlib
import functools
import os
import re
import sys
import threading
import time
import uuid
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from ...model.errors import OffloadError
from ...runtime.protocol.cells import CellRefused, EndCell, KernelReady, QueueCell
from .. import notebook
from . import interrupts

if TYPE_CHECKING:
    from ..dask_client import Client

_AT_ONCE_SECONDS = 0.02
_LOOK_SECONDS = 0.1
# Under Run All, short cells share a lease, since asking takes a fifth of an empty cell's time.
_NEXT_CELL_SECONDS = 0.02
_SHARED_SECONDS = 0.25


@functools.cache
def _this_notebook() -> tuple[str | None, str | None]:
    """Its path, and Jupyter's id of its kernel."""
    app = getattr(sys.modules.get("ipykernel.kernelapp"), "IPKernelApp", None)
    file = app.instance().connection_file if app and notebook.in_kernel() else ""
    found = re.search(r"kernel-([^/]+)\.json$", file)
    return os.environ.get("JPY_SESSION_NAME") or None, found[1] if found else None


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
    def lease(self, client: Client, pool: str, key: str | None, may_share: bool) -> Iterator[str]:
        """Within this context a cell waits for its lease, or has it.

        It gives the lease's key, which a further try of that cell is to bring.
        """
        __tracebackhide__ = True
        interrupts.allowed_in(client.share_folders)
        with self._telling:
            self._turn, self._is_in_turn = self._turn + 1, True
        try:
            is_granted = self._answer.done() and isinstance(self._answer.result(), KernelReady)
            if key or not (may_share and is_granted and time.monotonic() < self._shared_until):
                self._ask(client, pool, key or uuid.uuid4().hex)
            yield self._key
        finally:
            self._is_in_turn = False
            client.after(_NEXT_CELL_SECONDS, functools.partial(self._follow_up, client, self._turn))

    def _ask(self, client: Client, pool: str, key: str) -> None:
        """This also ends any lease that the session has."""
        self._key, self._answer = key, concurrent.futures.Future()
        self._shared_until = time.monotonic() + _SHARED_SECONDS
        seed = first_environment().get("PYTHONHASHSEED")
        asked = QueueCell(self._session, key, pool, *_this_notebook(), seed)
        client.tell_scheduler(*client.announce_cell(), asked, at_once=True)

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
        try:
            interrupts.allowed_in(lambda: client.sync(self._wait, client, is_queued=True))
        except KeyboardInterrupt:
            raise KeyboardInterrupt(
                f"The cell no longer waits for {client.cluster_name}."
            ) from None

    async def _wait(self, client: Client) -> None:
        """On the client's event loop, which shows why it waits."""
        turn, answer = self._turn, asyncio.wrap_future(self._answer)
        while self._turn == turn and self._is_in_turn and not answer.done():
            if client.status != "running":
                raise OffloadError(f"The connection to {client.cluster_name} was closed.")
            await asyncio.wait([answer], timeout=_LOOK_SECONDS)
