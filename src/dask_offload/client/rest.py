"""Find a Jupyter server's private socket, and call the REST API. Runs in a kernel or the CLI."""

from __future__ import annotations

import contextlib
import http.client
import json
import os
import socket
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any
from urllib.parse import quote, urlencode

from ..locations import (
    SOCKET_VARIABLE,
    STATE_VARIABLE,
    VERSION_HEADER,
    default_state_directory,
    server_notes,
)
from ..model.errors import OffloadError, Problem, refuse_large_body
from ..runtime.launch import is_private
from ..runtime.protocol.wire import VERSION, mismatch

_HEADERS = {"User-Agent": "dask-offload"}
_TIMEOUT = 300  # a change waits for Slurm, which may be slow


class NoServer(OffloadError):
    """Nothing listens on any socket that we know of."""

    status = 503


def _notes() -> Iterator[dict[str, str]]:
    """Newest first. Some are of servers that were killed, or that run on other hosts."""
    with contextlib.suppress(OSError):
        for path in sorted(server_notes().glob("*.json"), key=lambda p: -p.stat().st_mtime):
            with contextlib.suppress(OSError, ValueError):
                yield json.loads(path.read_text())


def state_directories() -> Iterator[Path]:
    """The folders that may hold the user's clusters, likeliest first."""
    if STATE_VARIABLE in os.environ:
        yield Path(os.environ[STATE_VARIABLE])
    yield from (Path(note["state"]) for note in _notes())
    yield default_state_directory()


def _socket_paths() -> Iterator[str]:
    if SOCKET_VARIABLE in os.environ:
        yield os.environ[SOCKET_VARIABLE]
    yield from (note["socket"] for note in _notes())


def _open() -> socket.socket:
    for path in _socket_paths():
        connection = socket.socket(socket.AF_UNIX)
        with contextlib.suppress(OSError):
            # Once a server has gone, anyone could make a socket at its path in /tmp.
            if is_private(Path(path).parent):
                connection.settimeout(_TIMEOUT)
                connection.connect(path)
                return connection
        connection.close()
    raise NoServer(
        "No Jupyter server with dask-offload is running for you on this host. "
        "Start one with `jupyter lab`, or without a browser with `dask offload serve`."
    )


def server_note() -> dict[str, str] | None:
    """The note of the server that requests go to, where there is one and it has left one."""
    with contextlib.suppress(NoServer), _open() as connection:
        return next((note for note in _notes() if note["socket"] == connection.getpeername()), None)
    return None


def _plain(value: object) -> object:
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if hasattr(value, "item"):  # a NumPy scalar
        return value.item()
    raise OffloadError(f"{value!r} is not text, a number, a list or a dict.")


def as_json(body: object) -> str:
    """A request's body as JSON, with paths and NumPy's scalars as plain values."""
    return json.dumps(body, default=_plain)


def request(
    method: str, *path: str, body: object = None, query: Mapping[str, object] | None = None
) -> Any:
    """Call a route, and return its answer. A None in `query` is left out.

    Raises NoServer, or OffloadError with the server's message.
    """
    data = None if body is None else as_json(body)
    refuse_large_body(len(data or ""))  # the server would hang up before it has all been sent
    connection = http.client.HTTPConnection("localhost")
    connection.sock = _open()
    try:
        route = "/".join(quote(str(part), safe="") for part in path)
        if arguments := {key: value for key, value in (query or {}).items() if value is not None}:
            route += f"?{urlencode(arguments)}"
        connection.request(method, f"/dask-offload/api/{route}", data, _HEADERS)
        response = connection.getresponse()
        answer = json.loads(response.read() or "null")
    except (OSError, ValueError, http.client.HTTPException) as error:
        raise OffloadError(f"The Jupyter server did not answer: {error!r}.", status=503) from None
    finally:
        connection.close()
    if response.status >= 400:
        problems = [Problem(p["field"], p["message"]) for p in answer["problems"]]
        # The routes are public and stay, so another version matters only once something fails.
        advice = mismatch(kernel=VERSION, server=int(response.getheader(VERSION_HEADER, "0")))
        message = f"{answer['message']} {advice}" if advice else answer["message"]
        raise OffloadError(message, problems, response.status)
    return answer
