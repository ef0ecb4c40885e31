"""Proxy a cluster's dashboard from its private socket to users who are logged in.

Runs in the Jupyter server.
"""

import contextlib
import re
from http import HTTPStatus
from typing import Any
from urllib.parse import parse_qsl, urlencode

from jupyter_server.auth.decorator import authorized
from jupyter_server.utils import url_path_join
from jupyter_server_proxy.handlers import ProxyHandler  # type: ignore[import-untyped]
from tornado import web
from tornado.httpclient import HTTPClientError
from tornado.websocket import WebSocketClosedError

from ..model.errors import OffloadError
from .base import AUTH_RESOURCE, LOADER_SETTING

ROUTE = r"dask-offload/dashboard/([^/]+)(/.*)?"

# Opening the hardware page runs benchmarks on every worker, and Dask's API steers the scheduler.
_ACTS = re.compile(r"/*(hardware|api)\b")
# Dask's proxy to workers dials any address that it is given, and our workers serve no HTTP.
_WORKER_PROXY = re.compile(r"/*proxy\b")

_NO_ANSWER = 599  # Tornado's code for a connection that closed or timed out
_TRY_AGAIN_LATER = 1013  # a websocket's close code


def _framed_by_jupyter(policy: str) -> str:
    """Change a content security policy to let Jupyter frame the page.

    JupyterHub forbids all framing, and a portal that frames Jupyter must stay allowed.
    """
    named = re.search(r"frame-ancestors([^;]*)", policy)
    others = (
        [word for word in named[1].split() if word not in ("'none'", "'self'")] if named else []
    )
    return " ".join(["frame-ancestors", "'self'", *others])


class DashboardHandler(ProxyHandler):  # type: ignore[misc]
    """`dashboard/{name}/…`: passes pages and websockets on to the scheduler's dashboard."""

    auth_resource = AUTH_RESOURCE
    SUPPORTED_METHODS = ("GET",)

    async def prepare(self) -> None:
        """Check access. This runs before a websocket is accepted, which `open` does not."""
        await super().prepare()
        if not self._finished:
            await self._find_socket()

    @authorized
    async def _find_socket(self) -> None:
        name, path = self.path_args[0], self.path_args[1] or ""
        if _WORKER_PROXY.match(path):
            raise web.HTTPError(404, "Workers have no dashboards of their own.")
        if _ACTS.match(path):
            await self._may_write()
        parts = await self.settings[LOADER_SETTING].load()
        try:
            self.unix_socket = str(await parts.manager.dashboard_socket(name))
        except OffloadError as error:
            raise web.HTTPError(error.status or 500, "%s", error.message) from None
        self.proxy_base = url_path_join("dask-offload", "dashboard", name)

    @authorized(action="write")  # type: ignore[untyped-decorator]
    async def _may_write(self) -> None:
        pass

    async def http_get(self, name: str, path: str | None) -> None:
        if path in (None, "/"):
            self.redirect(url_path_join(self.base_url, self.proxy_base, "status"))
            return
        silent = web.HTTPError(
            503, "The scheduler of %s does not answer. Its card in the panel says why.", name
        )
        try:
            await self.proxy("localhost", 0, path)
        except OSError:
            raise silent from None
        except web.HTTPError as error:
            raise (silent if error.status_code == _NO_ANSWER else error) from None
        self._allow_panes()

    async def open(self, name: str, path: str | None) -> None:
        try:
            await self.proxy_open("localhost", 0, path or "/")
        except (OSError, HTTPClientError):
            self.close(_TRY_AGAIN_LATER, "The scheduler does not answer.")

    # Plots stream all the time, so one side often closes under a message from the other.

    def write_message(self, message: bytes | str, binary: bool = False) -> None:
        with contextlib.suppress(WebSocketClosedError):
            sending = super().write_message(message, binary)
            sending.add_done_callback(lambda sent: sent.cancelled() or sent.exception())

    def ping(self, data: bytes | str = b"") -> None:
        with contextlib.suppress(WebSocketClosedError):
            super().ping(data)

    def on_message(self, message: bytes | str) -> None:
        with contextlib.suppress(WebSocketClosedError):
            super().on_message(message)

    def write_error(self, status_code: int, **kwargs: Any) -> None:
        """Answer in one sentence, since Jupyter's error page does not fit in a pane."""
        error = kwargs.get("exc_info", (None, None))[1]
        message = HTTPStatus(status_code).phrase + "."
        if isinstance(error, web.HTTPError) and error.log_message:
            message = error.log_message % error.args if error.args else error.log_message
        self.set_header("Content-Type", "text/plain; charset=utf-8")
        self._allow_panes()
        self.finish(message)

    def _allow_panes(self) -> None:
        self.clear_header("X-Frame-Options")
        self.set_header("Content-Security-Policy", _framed_by_jupyter(self.content_security_policy))

    def _record_activity(self) -> None:
        """Do not count as use of Jupyter: a pane streams for as long as its tab is open."""

    # Bokeh copies a request's headers and arguments into the page, so Jupyter's secrets stay here.

    def proxy_request_headers(self) -> Any:
        headers = super().proxy_request_headers()
        for name in ("Authorization", "Cookie", "Referer", "X-XSRFToken"):
            headers.pop(name, None)
        return headers

    def get_client_uri(self, *address: Any) -> str:
        uri, _, query = super().get_client_uri(*address).partition("?")
        kept = [pair for pair in parse_qsl(query) if pair[0] not in ("token", "_xsrf")]
        return f"{uri}?{urlencode(kept)}" if kept else str(uri)
