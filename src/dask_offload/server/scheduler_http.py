"""Fetch pages and open websockets on a scheduler's Unix socket. Runs in the Jupyter server.

None of the browser's headers go along: Bokeh would copy them, with Jupyter's secrets, into a page.
"""

import contextlib
import socket
from pathlib import Path
from typing import Any

from tornado.httpclient import HTTPResponse
from tornado.netutil import Resolver
from tornado.simple_httpclient import SimpleAsyncHTTPClient
from tornado.websocket import WebSocketClientConnection, websocket_connect

# A scheduler imports Bokeh at the first request, and answers none while it takes in a large graph.
_PATIENCE_SECONDS = 300


class _AlwaysAt(Resolver):
    def initialize(self, path: Path) -> None:
        self._path = path

    async def resolve(self, *_: Any, **__: Any) -> list[tuple[int, Any]]:
        return [(socket.AF_UNIX, str(self._path))]


async def fetch(path: Path, target: str) -> HTTPResponse:
    """The answer, whatever its status. Raises `OSError` or `HTTPClientError` if none comes."""
    client = SimpleAsyncHTTPClient(force_instance=True, resolver=_AlwaysAt(path))
    with contextlib.closing(client):
        return await client.fetch(
            f"http://localhost{target}",
            raise_error=False,
            follow_redirects=False,
            request_timeout=_PATIENCE_SECONDS,
        )


async def open_websocket(
    path: Path, target: str, protocols: list[str]
) -> WebSocketClientConnection:
    """Raises as `fetch` does, or `WebSocketError` where the target is a page."""
    return await websocket_connect(
        f"ws://localhost{target}", subprotocols=protocols or None, resolver=_AlwaysAt(path)
    )
