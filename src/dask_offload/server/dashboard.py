"""Proxy a cluster's dashboard from its private socket to users who are logged in.

None of the browser's headers go along: Bokeh would copy them, with Jupyter's secrets, into a page.
"""

import asyncio
import contextlib
import re
import socket
from pathlib import Path
from typing import Any
from urllib.parse import parse_qsl, quote, urlencode

from jupyter_server.auth.decorator import authorized
from jupyter_server.base.handlers import JupyterHandler
from tornado import web
from tornado.httpclient import HTTPClientError, HTTPResponse
from tornado.ioloop import PeriodicCallback
from tornado.netutil import Resolver
from tornado.simple_httpclient import SimpleAsyncHTTPClient
from tornado.websocket import (
    WebSocketClientConnection,
    WebSocketClosedError,
    WebSocketError,
    WebSocketHandler,
    websocket_connect,
)

from ..model.errors import OffloadError
from .base import AUTH_RESOURCE, LOADER_SETTING, error_sentence

ROUTE = r"dask-offload/dashboard/([^/]+)(/.*)?"

# Opening the hardware page runs benchmarks on every worker, and Dask's API steers the scheduler.
_ACTS = re.compile(r"/*(hardware|api)\b")
# Dask's proxy to workers dials any address that it is given, and our workers serve no HTTP.
_WORKER_PROXY = re.compile(r"/*proxy\b")

_PAGE_HEADERS = ("Content-Type", "Content-Disposition", "Cache-Control")
_OWN_ANCESTORS = ("'none'", "'self'")
_PING_SECONDS = 20  # a portal drops a websocket that is silent for long, as an idle plot's is
_TRY_AGAIN_LATER = 1013  # a websocket's close code
# A scheduler imports Bokeh at the first request, and answers none while it takes in a large graph.
_PATIENCE_SECONDS = 300


class _AlwaysAt(Resolver):
    def initialize(self, path: Path) -> None:
        self._path = path

    async def resolve(self, *_: Any, **__: Any) -> list[tuple[int, Any]]:
        return [(socket.AF_UNIX, str(self._path))]


async def _fetch(path: Path, target: str) -> HTTPResponse:
    """The answer, whatever its status. Raises `OSError` or `HTTPClientError` if none comes."""
    client = SimpleAsyncHTTPClient(force_instance=True, resolver=_AlwaysAt(path))
    with contextlib.closing(client):
        return await client.fetch(
            f"http://localhost{target}",
            raise_error=False,
            follow_redirects=False,
            request_timeout=_PATIENCE_SECONDS,
        )


def _target(path: str, query: str) -> str:
    """What to ask the scheduler for. Bokeh copies arguments into a page, so secrets stay here."""
    kept = [pair for pair in parse_qsl(query) if pair[0] not in ("token", "_xsrf")]
    return quote(path) + (f"?{urlencode(kept)}" if kept else "")


def _framed_by_jupyter(policy: str) -> str:
    """Change a content security policy to let Jupyter frame the page.

    JupyterHub forbids all framing, and a portal that frames Jupyter must stay allowed.
    """
    named = re.search(r"frame-ancestors([^;]*)", policy)
    others = [word for word in named[1].split() if word not in _OWN_ANCESTORS] if named else []
    return " ".join(["frame-ancestors", "'self'", *others])


class DashboardHandler(JupyterHandler, WebSocketHandler):
    """`dashboard/{name}/…`: passes pages and websockets on to the scheduler's dashboard.

    That does not count as use of Jupyter, since a pane streams for as long as its tab is open.
    """

    auth_resource = AUTH_RESOURCE
    SUPPORTED_METHODS = ("GET",)

    def initialize(self) -> None:
        self._protocols: list[str] = []
        self._scheduler: WebSocketClientConnection | None = None

    @property
    def _is_websocket(self) -> bool:
        return self.request.headers.get("Upgrade", "").lower() == "websocket"

    def get_login_url(self) -> str:
        if self._is_websocket:  # which cannot follow a redirect
            raise web.HTTPError(403)
        return super().get_login_url()

    @web.authenticated
    @authorized
    async def get(self, name: str, path: str | None) -> None:  # type: ignore[override]
        path = path or "/"
        if _WORKER_PROXY.match(path):
            raise web.HTTPError(404, "Workers have no dashboards of their own.")
        if _ACTS.match(path):
            await self._may_write()
        parts = await self.settings[LOADER_SETTING].load()
        try:
            self._socket = await parts.manager.dashboard_socket(name)
        except OffloadError as error:
            raise web.HTTPError(error.status or 500, "%s", error.message) from None
        target = _target(path, self.request.query)
        if self._is_websocket:
            await super().get(target)
        elif path == "/":
            self.redirect(self._address_of(name, "/status"))
        else:
            await self._pass_page(name, target)

    @authorized(action="write")  # type: ignore[untyped-decorator]
    async def _may_write(self) -> None:
        pass

    def _address_of(self, name: str, path: str) -> str:
        return f"{self.base_url}dask-offload/dashboard/{name}{path}"

    async def _pass_page(self, name: str, target: str) -> None:
        try:
            page = await _fetch(self._socket, target)
        except (OSError, HTTPClientError):
            raise web.HTTPError(
                503, "The scheduler of %s does not answer. Its card in the panel says why.", name
            ) from None
        self.set_status(page.code, page.reason)
        for header in _PAGE_HEADERS:
            if header in page.headers:
                self.set_header(header, page.headers[header])
        if place := page.headers.get("Location"):
            self.set_header("Location", self._address_of(name, place) if place[0] == "/" else place)
        self._allow_panes()
        self.finish(page.body or None)

    def select_subprotocol(self, subprotocols: list[str]) -> str | None:
        """Bokeh offers its name and then a session's token, and takes the first."""
        self._protocols = subprotocols
        return subprotocols[0] if subprotocols else None

    async def open(self, target: str) -> None:
        try:
            scheduler = await websocket_connect(
                f"ws://localhost{target}",
                subprotocols=self._protocols or None,
                resolver=_AlwaysAt(self._socket),
            )
        except (OSError, HTTPClientError, WebSocketError):
            self.close(_TRY_AGAIN_LATER, "The scheduler does not answer.")
            return
        self._scheduler = scheduler
        self._passing = asyncio.create_task(self._pass_messages(scheduler))
        if self.ws_connection is None:  # the browser has left meanwhile
            scheduler.close()

    # Plots stream all the time, so one side often closes under a message from the other.

    async def _pass_messages(self, scheduler: WebSocketClientConnection) -> None:
        pings = PeriodicCallback(self._keep_alive, _PING_SECONDS * 1000)
        pings.start()
        try:
            while (message := await scheduler.read_message()) is not None:
                with contextlib.suppress(WebSocketClosedError):
                    await self.write_message(message, binary=isinstance(message, bytes))
        finally:
            pings.stop()
            scheduler.close()
            self.close()

    def _keep_alive(self) -> None:
        with contextlib.suppress(WebSocketClosedError):
            self.ping()

    async def on_message(self, message: bytes | str) -> None:
        if self._scheduler:
            with contextlib.suppress(WebSocketClosedError):
                await self._scheduler.write_message(message, binary=isinstance(message, bytes))

    def on_close(self) -> None:
        if self._scheduler:
            self._scheduler.close()

    def write_error(self, status_code: int, **kwargs: Any) -> None:
        """Answer in one sentence, since Jupyter's error page does not fit in a pane."""
        error = kwargs.get("exc_info", (None, None))[1]
        self.set_header("Content-Type", "text/plain; charset=utf-8")
        self._allow_panes()
        self.finish(error_sentence(status_code, error))

    def _allow_panes(self) -> None:
        self.clear_header("X-Frame-Options")
        self.set_header("Content-Security-Policy", _framed_by_jupyter(self.content_security_policy))
