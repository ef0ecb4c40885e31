"""The first code of a remote kernel. A launcher runs it by path, so it imports nothing of ours.

It waits for the notebook's two connections, and runs the code that comes on the first of them.
This greeting, and the arguments that the code is given, are part of the protocol.
"""

from __future__ import annotations

import contextlib
import ctypes
import hmac
import json
import pickle
import queue
import signal
import socket
import ssl
import struct
import sys
import threading
from typing import Any

_PR_SET_PDEATHSIG = 1
_GREETING_SECONDS = 30
_HEADER = struct.Struct("!QqQ")


def _take(connection: socket.socket, length: int) -> bytes:
    data = b""
    while len(data) < length:
        if not (more := connection.recv(length - len(data))):
            raise ConnectionError
        data += more
    return data


def _accept_two(start: dict[str, Any]) -> dict[bytes, socket.socket]:
    """By role: the greeting is the secret, then `>` for the way here or `<` for the way home."""
    secret, context = start["secret"].encode(), None
    if start["certificate"]:
        context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH, cafile=start["certificate"])
        context.verify_mode, context.num_tickets = ssl.CERT_REQUIRED, 0
        context.verify_flags &= ~ssl.VERIFY_X509_STRICT
        context.load_cert_chain(start["certificate"], start["key"])
    greeted: queue.SimpleQueue[tuple[bytes, socket.socket]] = queue.SimpleQueue()

    def greet(connection: socket.socket) -> None:
        with contextlib.suppress(OSError):
            connection.settimeout(_GREETING_SECONDS)
            if context:
                connection = context.wrap_socket(connection, server_side=True)
            greeting = _take(connection, len(secret) + 1)
            if hmac.compare_digest(greeting[:-1], secret):
                greeted.put((greeting[-1:], connection))

    def accept() -> None:  # a thread each, so that a stranger who connects holds nobody up
        with contextlib.suppress(OSError):
            while True:
                threading.Thread(target=greet, args=listener.accept()[:1], daemon=True).start()

    with socket.socket(fileno=start["listener"]) as listener:
        threading.Thread(target=accept, daemon=True).start()
        found: dict[bytes, socket.socket] = {}
        while len(found) < 2:
            found.update([greeted.get()])
        with contextlib.suppress(OSError):
            listener.shutdown(socket.SHUT_RDWR)
    return found


def main() -> None:
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL, 0, 0, 0)
    signal.signal(signal.SIGINT, lambda *_: None)
    link = socket.socket(fileno=int(sys.argv.pop()))
    with link.makefile("rb", buffering=0) as lines:
        start = json.loads(lines.readline())
    connections = _accept_two(start)
    inbound, outbound = connections[b">"], connections[b"<"]
    length, _, _ = _HEADER.unpack(_take(inbound, _HEADER.size))
    pickle.loads(_take(inbound, length))(inbound, outbound, link, start)


if __name__ == "__main__":
    sys.path[:] = [each for each in sys.path if each != __file__.rpartition("/")[0]]
    main()
