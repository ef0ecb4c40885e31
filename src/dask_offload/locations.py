"""The paths and variables by which a client finds the server and the clusters' files.

Runs in the Jupyter server, in kernels and in the command line.
"""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

from .runtime.launch import CERTIFICATE_FILE, KEY_FILE

if TYPE_CHECKING:
    from .model.status import Connection

SOCKET_VARIABLE = "DASK_OFFLOAD_SOCKET"
STATE_VARIABLE = "DASK_OFFLOAD_STATE"

#: In this header of each answer, the server says which version of the protocol it has.
VERSION_HEADER = "Dask-Offload-Version"

#: A link to the folder of the running start: the stable path to its address and keys.
CURRENT = "current"


def default_state_directory() -> Path:
    from jupyter_core.paths import jupyter_data_dir

    return Path(jupyter_data_dir(), "dask-offload")


def server_notes() -> Path:
    """The folder in which each running server leaves a file that names its socket.

    It stays the same when a site moves the state directory.
    """
    return default_state_directory() / "servers"


def clusters_folder(state_directory: Path) -> Path:
    return state_directory / "clusters"


def connection_in(address: str, start_folder: Path) -> Connection:
    """How to reach a scheduler, given its address and the folder that holds its keys."""
    from .model.status import Connection  # Jupyter starts without pydantic

    if not address.startswith("tls://"):
        return Connection(address=address, certificate=None, key=None)
    certificate, key = start_folder / CERTIFICATE_FILE, start_folder / KEY_FILE
    return Connection(address=address, certificate=str(certificate), key=str(key))
