"""All that reaches the remote kernel, from its notebook and from its launcher. Runs there."""

from __future__ import annotations

import asyncio
import contextlib
import gc
import io
import json
import os
import queue
import signal
import socket
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable
from typing import Any, NoReturn

from ...protocol.cells import NOTEBOOK_GONE, Interrupted, KernelState, RankEnded, SaveKernels
from ...protocol.jobs import ReloadModules
from ...protocol.server import json_line
from ...protocol.wire import Message, decode, encode
from ..channel import Channel, Closed
from ..dialogue import Again, Go, Interrupt, Piece, Run, Stop, Typed

_ORDERS: dict[str, type[Message]] = {kind.op: kind for kind in (SaveKernels, ReloadModules)}
_CLOSING_SECONDS = 2


def _files() -> list[Any]:
    """Those that write through others, as a gzip file does, come first."""
    found = [each for each in gc.get_objects() if issubclass(type(each), io.IOBase)]
    return sorted(found, key=lambda each: type(each).__module__ == "_io")


def flush_files() -> None:
    for file in _files():
        with contextlib.suppress(Exception):
            if file.writable():
                file.flush()


def _close_files() -> None:
    """As Python does when it exits."""
    flush_files()
    for file in _files():
        with contextlib.suppress(Exception):
            if file.writable() and type(file).__module__ != "_io":
                file.close()
    flush_files()


class NotebookGone(BaseException):
    """Raised by a wait for the notebook's next message."""


class Messages(queue.SimpleQueue[Any]):
    """From the notebook. Once `Closed` has come, nothing waits for more."""

    def get(self, block: bool = True, timeout: float | None = None) -> Any:
        if isinstance(message := super().get(block, timeout), Closed):
            self.put(message)
            raise NotebookGone("The notebook's kernel ended before the cell had begun.")
        return message


class Inbox:
    """Threads fill its queues, so it notices the end of either side whatever a cell does."""

    def __init__(self, channel: Channel, link: socket.socket) -> None:
        self._link, self._loop = link, asyncio.get_running_loop()
        self._arrival = asyncio.Event()
        self._telling = threading.Lock()
        self._state = encode(KernelState())
        self.from_notebook, self.pieces, self.go = Messages(), Messages(), Messages()
        self.orders: queue.SimpleQueue[Message] = queue.SimpleQueue()
        self.typed: queue.SimpleQueue[Typed] = queue.SimpleQueue()
        self.is_alone = False  # its notebook has gone
        self.on_alone: Callable[[], object] = lambda: None
        self.on_interrupt: Callable[[], object] = lambda: None
        self.ranks_ended: deque[RankEnded] = deque(maxlen=1000)
        self._is_background = False  # the latest cell
        self.is_stopped = False  # the user has interrupted the transfer that is under way
        self.cell_came: float | None = None  # when, until it has had its wait for saves
        self.why_ending: str | None = None  # once the launcher has said that it must
        link.set_inheritable(False)
        link.sendall(json_line(self._state))
        channel.listen(self._take)
        lines = link.makefile("rb")
        threading.Thread(
            target=self._take_orders, args=(lines,), daemon=True, name="offload"
        ).start()

    def _take(self, message: object) -> None:
        if isinstance(message, Closed):
            self.is_alone = True
            if not self._is_background:
                self.why_ending = self.why_ending or NOTEBOOK_GONE
            for each in (self.from_notebook, self.pieces, self.go):
                each.put(message)
            self.typed.put(Typed(error=("EOFError", "The notebook has gone.")))
            self.wake()
            self.on_alone()
        elif isinstance(message, Typed):
            self.typed.put(message)
        elif isinstance(message, Piece):
            self.pieces.put(message)
        elif isinstance(message, Go):
            self.go.put(message)
        elif isinstance(message, Interrupt):
            self.on_interrupt()
        elif isinstance(message, Stop):
            self.is_stopped = True
        else:
            if isinstance(message, Run | Again):
                self.is_stopped, self.go = False, Messages()
            if isinstance(message, Run):
                self._is_background = bool(message.code and message.code.is_background)
            if isinstance(message, Run) and message.key:
                self.cell_came = time.monotonic()
            self.from_notebook.put(message)
            self.wake()

    def _take_orders(self, lines: Iterable[bytes]) -> None:
        with contextlib.suppress(OSError):
            for fields in map(json.loads, lines):
                if fields["op"] == Interrupted.op:  # this wakes the main thread to act on it
                    signal.pthread_kill(threading.main_thread().ident or 0, signal.SIGURG)
                elif fields["op"] == RankEnded.op:
                    self.ranks_ended.append(decode(RankEnded, fields))
                elif kind := _ORDERS.get(fields["op"]):
                    order = decode(kind, fields)
                    if isinstance(order, SaveKernels):
                        self.why_ending = self.why_ending or order.why
                    self.orders.put(order)
                    self.wake()
        self.leave("lost its launcher")

    @property
    def has_message(self) -> bool:
        return not self.from_notebook.empty()

    def wake(self) -> None:
        if not self._arrival.is_set():
            self._loop.call_soon_threadsafe(self._arrival.set)

    async def wait(self, seconds: float) -> None:
        """For something to arrive. The user's own asyncio tasks run meanwhile."""
        self._arrival.clear()
        if self.from_notebook.empty() and self.orders.empty():
            timer = self._loop.call_later(seconds, self._arrival.set)
            await self._arrival.wait()
            timer.cancel()

    def tell_launcher(self, **changes: Any) -> None:
        """`changes` are fields of `KernelState`."""
        with self._telling, contextlib.suppress(OSError):
            if any(self._state[name] != value for name, value in changes.items()):
                self._state.update(changes)
                self._link.sendall(json_line(self._state))

    def leave(self, farewell: str) -> NoReturn:
        """End this process and its children, whatever a cell is doing."""
        self.tell_launcher(farewell=farewell)
        closing = threading.Thread(target=_close_files, daemon=True)
        closing.start()
        closing.join(_CLOSING_SECONDS)
        os.killpg(0, signal.SIGKILL)
        os._exit(1)
