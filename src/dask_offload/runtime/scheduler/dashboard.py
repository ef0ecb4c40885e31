"""Serve the scheduler's HTTP routes on a private Unix socket in place of a TCP port."""

from __future__ import annotations

import logging
from pathlib import Path
from typing import Any

import dask
from distributed import Scheduler
from distributed.http.routing import RoutingApplication
from distributed.http.utils import get_handlers
from tornado import web
from tornado.httpserver import HTTPServer
from tornado.httputil import HTTPServerRequest
from tornado.netutil import bind_unix_socket

logger = logging.getLogger("distributed.offload")

_ROUTES = "distributed.scheduler.http.routes"


class _NoBokeh(web.RequestHandler):
    def initialize(self, cause: str) -> None:
        self._cause = cause

    def get(self) -> None:
        self.set_header("Content-Type", "text/plain; charset=utf-8")
        self.write(
            f"The dashboard needs Bokeh in the cluster's Python ({self._cause}). "
            "Install it with: pip install 'dask[diagnostics]'"
        )


class _Application(RoutingApplication):
    """Loads its routes at the first request: that takes a second, and few starts need them."""

    def __init__(self, routes: list[Any], scheduler: Scheduler) -> None:
        super().__init__(routes)  # type: ignore[no-untyped-call]
        self._scheduler = scheduler

    def find_handler(self, request: HTTPServerRequest, **kwargs: Any) -> Any:
        if not self.applications:
            self._attach_routes()
            self._attach_plots()
        return super().find_handler(request, **kwargs)

    def _attach_routes(self) -> None:
        # Not the proxy to the workers' dashboards: they have none.
        modules = [m for m in dask.config.get(_ROUTES) if m != "distributed.http.proxy"]
        self.add_handlers(".*$", get_handlers(self._scheduler, modules, prefix="/"))

    def _attach_plots(self) -> None:
        try:
            from distributed.dashboard.scheduler import connect
        except ImportError as error:
            logger.warning("No dashboard: %s", error)
            self.add_application(web.Application([(".*", _NoBokeh, {"cause": str(error)})]))
        else:
            connect(self, self._scheduler.http_server, self._scheduler)


def routes_deferred() -> dask.config.set:
    """Make the scheduler within this, or it imports the modules of its routes at once."""
    return dask.config.set({_ROUTES: []})


def serve(scheduler: Scheduler, routes: list[Any], path: Path) -> None:
    scheduler.http_application = _Application(routes, scheduler)
    scheduler.http_server = HTTPServer(scheduler.http_application)
    scheduler.http_server.add_socket(bind_unix_socket(str(path)))
    # Bokeh wants a port, for its list of allowed origins.
    scheduler.http_server.port = 80  # type: ignore[attr-defined]
