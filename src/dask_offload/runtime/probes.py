"""What `dask offload doctor` tries from inside its job. Runs on a worker, as tasks."""

from __future__ import annotations

import contextlib
import os
import socket
import ssl
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from distributed import get_worker

from . import locks


def answer_letter(letter: str) -> tuple[bool, str | None]:
    """Whether this node reads a file that another host wrote, and why it cannot write beside it."""
    path = Path(letter)
    try:
        # Listing the folder makes NFS forget that the file was missing.
        if path not in path.parent.iterdir() or path.read_text() != path.name:
            return False, None
    except OSError:
        return False, None
    try:
        path.with_suffix(".answer").touch(mode=0o600)
    except OSError as error:
        return True, error.strerror
    return True, None


def write_to_log(text: str) -> None:
    os.write(2, f"{text}\n".encode())


def can_lock(path: str) -> bool | None:
    """Whether this node gets a lock. None where it cannot write there."""
    try:
        lock = locks.take(Path(path))
    except OSError:
        return None
    if lock:
        lock.release()
    return lock is not None


def cores() -> tuple[int, int]:
    """How many cores this process may use, and how many its node has."""
    there = os.cpu_count() or 1
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else there, there


def break_a_connection() -> tuple[str, str | None]:
    """OpenSSL's version, and what a healthy connection raises once another one has failed."""
    security = get_worker().security
    dialling = security.get_connection_args("worker")["ssl_context"]
    listening = security.get_listen_args("worker")["ssl_context"]
    with contextlib.ExitStack() as stack:
        other_end = stack.enter_context(ThreadPoolExecutor(1))

        def connection() -> list[ssl.SSLSocket]:
            near, far = map(stack.enter_context, socket.socketpair())
            accepted = other_end.submit(listening.wrap_socket, far, server_side=True)
            return list(map(stack.enter_context, (dialling.wrap_socket(near), accepted.result())))

        # The listening end has nothing left to read, which would hide the fault.
        (_, healthy), (peer, broken) = connection(), connection()
        healthy.setblocking(False)
        peer.close()
        with contextlib.suppress(OSError):
            broken.send(b"x")
        try:
            with contextlib.suppress(ssl.SSLWantReadError):
                healthy.recv(1)
        except OSError as error:
            return ssl.OPENSSL_VERSION, repr(error)
    return ssl.OPENSSL_VERSION, None
