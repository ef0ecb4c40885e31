"""The notebook's connection to one remote kernel. Runs in the user's kernel."""

from __future__ import annotations

import os
import queue
import socket
import ssl
import threading
import weakref
from collections.abc import Callable
from typing import Any

from ...runtime.notebook import carried
from ...runtime.notebook.channel import Channel, Chunk
from ...runtime.notebook.dialogue import Saved
from ...runtime.protocol.cells import KernelEnded, KernelReady

_DIAL_SECONDS = 10
_GREETING_SECONDS = 300  # Python can take minutes to start from a cold network file system

_sockets: weakref.WeakSet[socket.socket] = weakref.WeakSet()


def _let_go_in_child() -> None:
    """A fork that outlives this kernel must not keep the remote one alive."""
    for each in _sockets:
        socket.socket.close(each)


os.register_at_fork(after_in_child=_let_go_in_child)


def _dial(ready: KernelReady, context: ssl.SSLContext | None, role: str) -> socket.socket:
    connection = socket.create_connection((ready.host, ready.port), _DIAL_SECONDS)
    connection.settimeout(_GREETING_SECONDS)
    if context:
        connection = context.wrap_socket(connection)
    connection.sendall(f"{ready.secret}{role}".encode())
    _sockets.add(connection)
    return connection


class Link:
    """While a cell attends, messages wait in `events`. At other times `show` gets them at once."""

    def __init__(
        self, ready: KernelReady, context: ssl.SSLContext | None, show: Callable[[Any], object]
    ) -> None:
        """Raises OSError."""
        self.instance, self.job, self.gpus = ready.instance, ready.job, ready.gpus
        self.events: queue.SimpleQueue[Any] = queue.SimpleQueue()
        self.saved: set[str] = set()  # stamps. This host may see their files only later
        self.ended: KernelEnded | None = None
        self._show, self._is_attended, self._lock = show, False, threading.Lock()
        self._heard_why = threading.Event()
        outbound = _dial(ready, context, ">")
        self.channel = Channel(_dial(ready, context, "<"), outbound)
        self.channel.send_bytes(carried.pickled_entry("notebook.remote.main", "serve"))
        self.channel.listen(self._deliver)

    def _deliver(self, message: object) -> None:
        with self._lock:
            if isinstance(message, Saved):
                self.saved.add(message.stamp)
            elif self._is_attended:
                self.events.put(message)
            else:
                self._dispose(message)

    def _dispose(self, message: object) -> None:
        if isinstance(message, Chunk):
            self.channel.took_chunk()
        else:
            self._show(message)

    def attend(self, is_attended: bool) -> None:
        with self._lock:
            self._is_attended = is_attended
            while not self.events.empty():
                self._dispose(self.events.get())

    def note_end(self, ended: KernelEnded) -> None:
        """From any thread. A host that has vanished closes no connection, so this does."""
        self.ended = self.ended or ended
        self._heard_why.set()
        if ended.went_with_job:
            threading.Timer(1, self.channel.close).start()

    def wait_for_cause(self, seconds: float) -> bool:
        return self._heard_why.wait(seconds)
