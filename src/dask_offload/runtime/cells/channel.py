"""The connection between a notebook and its remote kernel. Runs in both.

It is two sockets, one for each direction, because a TLS socket must not be read and written by two
threads at once. Bulk bytes go as they lie in memory, with no pickle around them.
"""

from __future__ import annotations

import contextlib
import os
import pickle
import socket
import ssl
import struct
import threading
import traceback
import weakref
from collections.abc import Callable
from typing import Any, NamedTuple

from .sync.loading import loads

#: A frame's length, and for a chunk its token and number. `kernel_boot.py` reads it too.
HEADER = struct.Struct("!QqQ")

_CHUNKS_AHEAD = 4
_SMALL = 2**14
_DIAL_SECONDS = 10
_GREETING_SECONDS = 300  # Python can take minutes to start from a cold network file system
# A host that vanishes closes nothing. This notices within about two minutes.
_KEEPALIVE = {"TCP_KEEPIDLE": 60, "TCP_KEEPINTVL": 10, "TCP_KEEPCNT": 6}


class Chunk(NamedTuple):
    """A part of an object's memory."""

    token: int
    number: int
    data: Any


class Closed(NamedTuple):
    """The last thing that a channel delivers."""


def pickled(message: object) -> bytes:
    return pickle.dumps(message, 5)


class Channel:
    """Sends from any thread. A send on a broken connection is dropped, and `Closed` follows."""

    def __init__(self, inbound: socket.socket, outbound: socket.socket) -> None:
        self._inbound, self._outbound = inbound, outbound
        self._sending = threading.Lock()
        self._room = threading.Semaphore(_CHUNKS_AHEAD)
        self.is_closed = False
        outbound.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        for each in (inbound, outbound):
            each.settimeout(None)
            each.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
            for name, value in _KEEPALIVE.items():
                if hasattr(socket, name):
                    each.setsockopt(socket.IPPROTO_TCP, getattr(socket, name), value)

    def send(self, *messages: object) -> None:
        """Several go in one write, so that the other side wakes once."""
        parts = [p for data in map(pickled, messages) for p in (HEADER.pack(len(data), 0, 0), data)]
        self._write([b"".join(parts)] if sum(map(len, parts)) < _SMALL else parts)

    def send_bytes(self, data: Any, token: int = 0, number: int = 0) -> None:
        """A message that is pickled already or, with a token, a chunk."""
        header = HEADER.pack(length := memoryview(data).nbytes, token, number)
        self._write([header + bytes(data)] if length < _SMALL else [header, data])

    def _write(self, parts: list[Any]) -> None:
        try:
            with self._sending:
                for part in parts:
                    self._outbound.sendall(part)
        except OSError:
            self.close()

    def listen(self, deliver: Callable[[Any], object]) -> None:
        """`deliver` is called on a thread. After each `Chunk` is dealt with, call `took_chunk`."""
        threading.Thread(target=self._read, args=(deliver,), daemon=True, name="offload").start()

    def took_chunk(self) -> None:
        self._room.release()

    def close(self) -> None:
        self.is_closed = True
        self._room.release()
        for each in (self._inbound, self._outbound):
            with contextlib.suppress(OSError):  # not TLS's own, which would go on in plain text
                socket.socket.shutdown(each, socket.SHUT_RDWR)

    def _read(self, deliver: Callable[[Any], object]) -> None:
        try:
            while True:
                length, token, number = HEADER.unpack(self._take(HEADER.size))
                if token:
                    self._room.acquire()
                    deliver(Chunk(token, number, self._take(length)))
                else:
                    deliver(loads(self._take(length)))
        except (OSError, EOFError):
            pass
        except Exception:
            traceback.print_exc()  # now, since the process may end as it hears of this
        finally:
            self.close()
            deliver(Closed())

    def _take(self, length: int) -> bytearray:
        data = bytearray(length)
        with memoryview(data) as view:
            start = 0
            while start < length:
                if not (count := self._inbound.recv_into(view[start:])):
                    raise EOFError
                start += count
        return data


_dialled: weakref.WeakSet[socket.socket] = weakref.WeakSet()


def _let_go_in_child() -> None:
    """A fork that outlives this process must not keep the other side alive."""
    for each in _dialled:
        socket.socket.close(each)


os.register_at_fork(after_in_child=_let_go_in_child)


def dial(
    host: str, port: int, secret: str, context: ssl.SSLContext | None, entry: bytes
) -> Channel:
    """To `kernel_boot.py`, which then runs `entry`. Raises OSError."""
    with contextlib.ExitStack() as on_failure:
        found = []
        for role in "><":
            connection = socket.create_connection((host, port), _DIAL_SECONDS)
            on_failure.enter_context(connection).settimeout(_GREETING_SECONDS)
            if context:
                connection = on_failure.enter_context(context.wrap_socket(connection))
            connection.sendall(f"{secret}{role}".encode())
            _dialled.add(connection)
            found.append(connection)
        channel = Channel(*reversed(found))
        channel.send_bytes(entry)
        on_failure.pop_all()
    return channel
