"""Find or start the user's server, and call its REST API. Runs in a kernel or the CLI."""

from __future__ import annotations

import errno
import http.client
import json
import os
import socket
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any
from urllib.parse import quote, urlencode

from ..locations import (
    PRIVATE,
    SOCKET_VARIABLE,
    STATE_VARIABLE,
    VERSION_HEADER,
    Server,
    default_state_directory,
    dial,
    noted_servers,
)
from ..model.errors import OffloadError, Problem, refuse_large_body
from ..runtime.protocol.wire import VERSION, mismatch
from . import private_server
from .private_server import NoServer as NoServer

_HEADERS = {"User-Agent": "dask-offload"}
_TIMEOUT = 300  # a change waits for Slurm, which may be slow
_ATTEMPTS = 3


def state_directories() -> Iterator[Path]:
    """The folders that may hold the user's clusters, likeliest first."""
    if STATE_VARIABLE in os.environ:
        yield Path(os.environ[STATE_VARIABLE])
    yield from (Path(server.state) for server in noted_servers())
    yield default_state_directory()


def _socket_paths() -> Iterator[str]:
    if SOCKET_VARIABLE in os.environ:
        yield os.environ[SOCKET_VARIABLE]
    yield from (server.socket for server in noted_servers())


def _open() -> socket.socket | None:
    return next(filter(None, (dial(path, _TIMEOUT) for path in _socket_paths())), None)


def server_note() -> dict[str, str] | None:
    """The note of the server that requests go to, where there is one and it has left one."""
    server = _server()
    return server._asdict() if server else None


def private_origin() -> str | None:
    """The address for a browser, where requests go to a private server."""
    server = _server()
    return server.origin if server and server.has_mark(PRIVATE) else None


def _server() -> Server | None:
    if connection := _open():
        with connection:
            path = connection.getpeername()
        return next((server for server in noted_servers() if server.socket == path), None)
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


def _exchange(method: str, url: str, data: str | None) -> tuple[http.client.HTTPResponse, Any]:
    """A request is sent again only where a server that was leaving has not acted on it."""
    for _ in range(_ATTEMPTS):
        connection = http.client.HTTPConnection("localhost")
        if not (opened := _open()):
            private_server.start()
            if not (opened := _open()):
                continue
        connection.sock = opened
        try:
            connection.request(method, url, data, _HEADERS)
            response = connection.getresponse()
            if response.status != http.client.MISDIRECTED_REQUEST:
                return response, json.loads(response.read() or "null")
        except (OSError, ValueError, http.client.HTTPException) as error:
            # A Unix socket gives these two only where the other side has not read all.
            if getattr(error, "errno", None) not in (errno.EPIPE, errno.ECONNRESET):
                message = f"The Jupyter server did not answer: {error!r}."
                raise OffloadError(message, status=503) from None
        finally:
            connection.close()
    raise OffloadError("The Jupyter server did not answer: it keeps hanging up.", status=503)


def request(
    method: str, *path: str, body: object = None, query: Mapping[str, object] | None = None
) -> Any:
    """Call a route, and return its answer. A None in `query` is left out.

    Where no server runs, a private one is started. Raises NoServer, or
    OffloadError with the server's message.
    """
    data = None if body is None else as_json(body)
    refuse_large_body(len(data or ""))  # the server would hang up before it has all been sent
    route = "/".join(quote(str(part), safe="") for part in path)
    if arguments := {key: value for key, value in (query or {}).items() if value is not None}:
        route += f"?{urlencode(arguments)}"
    response, answer = _exchange(method, f"/dask-offload/api/{route}", data)
    if response.status >= 400:
        problems = [Problem(p["field"], p["message"]) for p in answer["problems"]]
        # The routes are public and stay, so another version matters only once something fails.
        advice = mismatch(kernel=VERSION, server=int(response.getheader(VERSION_HEADER, "0")))
        message = f"{answer['message']} {advice}" if advice else answer["message"]
        raise OffloadError(message, problems, response.status)
    return answer
