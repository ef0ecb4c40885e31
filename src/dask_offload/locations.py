"""The paths and variables by which a client finds the server and the clusters' files.

Runs in the Jupyter server, in kernels and in the command line.
"""

from __future__ import annotations

import contextlib
import json
import os
import socket
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from .runtime.launch import CERTIFICATE_FILE, KEY_FILE, is_private

if TYPE_CHECKING:
    from .model.status import Connection

SOCKET_VARIABLE = "DASK_OFFLOAD_SOCKET"
STATE_VARIABLE = "DASK_OFFLOAD_STATE"

#: In this header of each answer, the server says which version of the protocol it has.
VERSION_HEADER = "Dask-Offload-Version"

#: A link to the folder of the running start: the stable path to its address and keys.
CURRENT = "current"

#: Marks, which are empty files beside a server's socket: a client has started it, or it ends with
#: the command of `dask offload serve -- COMMAND`.
PRIVATE, FOR_A_COMMAND = "private", "for-a-command"

#: The exit code by which a private server declines to start inside a batch job.
IN_A_JOB_CODE = 75


class Server(NamedTuple):
    """What a server's note says."""

    socket: str
    state: str
    origin: str

    def has_mark(self, name: str) -> bool:
        return Path(self.socket).with_name(name).exists()


def mark(name: str) -> None:
    """Give this process's own server a mark."""
    folder = Path(os.environ[SOCKET_VARIABLE]).parent
    if is_private(folder):
        (folder / name).touch()


def default_state_directory() -> Path:
    from jupyter_core.paths import jupyter_data_dir

    return Path(jupyter_data_dir(), "dask-offload")


def server_notes() -> Path:
    """The folder in which each running server leaves a file that names its socket.

    It stays the same when a site moves the state directory.
    """
    return default_state_directory() / "servers"


def noted_servers() -> list[Server]:
    """Newest first. Some were killed, or run on other hosts."""
    found = []
    with contextlib.suppress(OSError):
        for path in server_notes().glob("*.json"):
            with contextlib.suppress(OSError, ValueError, KeyError):
                note = json.loads(path.read_text())
                server = Server(note["socket"], note["state"], note.get("origin", ""))
                found.append((path.stat().st_mtime, server))
    return [server for _, server in sorted(found, reverse=True)]


def dial(path: str, timeout: float) -> socket.socket | None:
    """A connection to the user's own server at that socket, if one listens there."""
    connection = socket.socket(socket.AF_UNIX)
    with contextlib.suppress(OSError):
        # Once a server has gone, anyone could make a socket at its path in /tmp.
        if is_private(Path(path).parent):
            connection.settimeout(timeout)
            connection.connect(path)
            return connection
    connection.close()
    return None


def live_servers() -> Iterator[Server]:
    """Those that listen on this host, newest first."""
    for server in noted_servers():
        if connection := dial(server.socket, 1):
            connection.close()
            yield server


def clusters_folder(state_directory: Path) -> Path:
    return state_directory / "clusters"


def connection_in(address: str, start_folder: Path) -> Connection:
    """How to reach a scheduler, given its address and the folder that holds its keys."""
    from .model.status import Connection  # Jupyter starts without pydantic

    if not address.startswith("tls://"):
        return Connection(address=address, certificate=None, key=None)
    certificate, key = start_folder / CERTIFICATE_FILE, start_folder / KEY_FILE
    return Connection(address=address, certificate=str(certificate), key=str(key))
