"""The extension as it runs in a private server, which a client has started for want of any other.

It ends by itself: once it has no cluster, or once another server can take its clusters over.
"""

import asyncio
import contextlib
import os
import time
from http import HTTPStatus
from typing import Any

from ..locations import FOR_A_COMMAND, PRIVATE, SOCKET_VARIABLE, STATE_VARIABLE, live_servers, mark
from ..manager.manager import ClusterManager
from . import dashboard
from .app import API_ROUTES, DaskOffload
from .base import Handler

_LOOK_SECONDS = 1
_IDLE_SECONDS = 10  # so that calls which follow each other share one server


class _Requests:
    """Knows whether any request is being answered, and turns them away once the server leaves."""

    def __init__(self) -> None:
        self.open = 0
        self.last_ended = time.monotonic()
        self.are_refused = False

    def _note_end(self, _: object) -> None:
        self.open, self.last_ended = self.open - 1, time.monotonic()

    def counted(self, route: type) -> type:
        async def prepare(request: Handler) -> None:
            if self.are_refused:
                request.send_error(HTTPStatus.MISDIRECTED_REQUEST)
                return
            task = asyncio.current_task()  # it ends also where the client hangs up
            assert task is not None
            self.open += 1
            task.add_done_callback(self._note_end)
            await Handler.prepare(request)

        return type("Route", (route,), {"prepare": prepare})


def _has_successor() -> bool:
    """Whether another server on this host has the same clusters, and is here to stay. It blocks."""
    with contextlib.suppress(OSError):  # again at each look, since the socket's folder may move
        mark(PRIVATE)
    state, is_newer = os.path.realpath(os.environ[STATE_VARIABLE]), True
    for server in live_servers():
        if server.socket == os.environ[SOCKET_VARIABLE]:
            is_newer = False
            continue
        stays = is_newer if server.has_mark(PRIVATE) else not server.has_mark(FOR_A_COMMAND)
        if stays and os.path.realpath(server.state) == state:
            return True
    return False


class PrivateOffload(DaskOffload):
    """`c.DaskOffload.*` applies to it too."""

    is_private = True

    def initialize_settings(self) -> None:
        assert self.serverapp is not None
        # Whoever started us may have had a server with other config, and means the same clusters.
        self.state_directory = os.environ.get(STATE_VARIABLE) or self.state_directory
        # Config's clusters are made, and not started, or a mere listing would submit jobs.
        if isinstance(self.clusters, dict):
            self.clusters = {
                name: {**fields, "start": False} if isinstance(fields, dict) else fields
                for name, fields in self.clusters.items()
            }
        self.serverapp.jpserver_extensions["dask_labextension"] = True  # which starts its own
        super().initialize_settings()
        mark(PRIVATE)
        self._requests = _Requests()
        self._routes = [(path, self._requests.counted(route)) for path, route in API_ROUTES]

    def initialize_handlers(self) -> None:
        self.handlers = [*self._routes, (dashboard.ROUTE, dashboard.DashboardHandler)]

    async def _open(self) -> None:
        """Nobody can reach a server that has not announced itself, so any failure ends it."""
        assert self.serverapp is not None
        try:
            parts = await self._loader.load()
            await parts.until_defined()  # the first request may be about one of config's clusters
            self._socket.serve(self._routes, self.serverapp.web_app.settings)
            await asyncio.to_thread(self._socket.announce)
            os.dup2(2, 1)  # the client waits for this pipe to close
            await self._serve(parts.manager)
        except Exception:
            self.log.exception("The private server has failed")
        self.serverapp.stop()

    async def _serve(self, manager: ClusterManager) -> None:
        requests = self._requests
        requests.last_ended = time.monotonic()
        while True:
            await asyncio.sleep(_LOOK_SECONDS)
            has_successor = await asyncio.to_thread(_has_successor)
            states = manager.own_states()
            if requests.open or states - {"running"}:
                continue
            is_idle = not states and time.monotonic() > requests.last_ended + _IDLE_SECONDS
            if is_idle or has_successor:
                break
        requests.are_refused = True
        self._socket.close()
        await manager.hand_over()


def _jupyter_server_extension_points() -> list[dict[str, Any]]:
    return [{"module": __name__, "app": PrivateOffload}]
