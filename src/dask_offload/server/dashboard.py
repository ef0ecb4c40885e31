"""A cluster's dashboard, passed on from its private socket to those who are logged in."""

from typing import Any

from jupyter_server.auth.decorator import authorized
from jupyter_server.utils import url_path_join
from jupyter_server_proxy.handlers import ProxyHandler  # type: ignore[import-untyped]
from tornado import web

from ..model.errors import OffloadError
from .base import AUTH_RESOURCE, MANAGER_SETTING

ROUTE = r"dask-offload/dashboard/([^/]+)(/.*)?"


class DashboardHandler(ProxyHandler):  # type: ignore[misc]
    auth_resource = AUTH_RESOURCE
    SUPPORTED_METHODS = ("GET",)

    async def prepare(self) -> None:
        """Runs before a websocket is accepted too, which a check in `open` would not."""
        await super().prepare()
        if not self._finished:
            await self._find_socket()

    @authorized
    async def _find_socket(self) -> None:
        name = self.path_args[0]
        try:
            self.unix_socket = str(await self.settings[MANAGER_SETTING].dashboard_socket(name))
        except OffloadError as error:
            raise web.HTTPError(error.status or 500, "%s", error.message) from None
        self.proxy_base = url_path_join("dask-offload", "dashboard", name)

    async def http_get(self, name: str, path: str | None) -> None:
        if path in (None, "/"):
            self.redirect(url_path_join(self.base_url, self.proxy_base, "status"))
        else:
            await self.proxy("localhost", 0, path)

    async def open(self, name: str, path: str) -> None:
        await self.proxy_open("localhost", 0, path)

    def proxy_request_headers(self) -> Any:
        """Bokeh copies a request's headers into the page, so Jupyter's secrets stay here."""
        headers = super().proxy_request_headers()
        for name in ("Authorization", "Cookie"):
            headers.pop(name, None)
        return headers
