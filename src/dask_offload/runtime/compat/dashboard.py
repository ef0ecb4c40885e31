"""The internals with which Dask builds its HTTP routes and plots. Runs in the scheduler."""

from __future__ import annotations

from functools import partial
from typing import Any

import dask
from distributed import Scheduler
from distributed.http.routing import RoutingApplication
from distributed.http.utils import get_handlers
from tornado import web
from tornado.httpserver import HTTPServer
from tornado.httputil import HTTPServerRequest

_ROUTES = "distributed.scheduler.http.routes"
_FITTED = ("progress", "workers")


def routes_deferred() -> dask.config.set:
    """Make the scheduler within this, or it imports the modules of its routes at once."""
    return dask.config.set({_ROUTES: []})


class LazyApplication(RoutingApplication):
    """Loads its routes at the first request: that takes a second, and few starts need them."""

    def __init__(self, routes: list[Any], scheduler: Scheduler) -> None:
        super().__init__(routes)  # type: ignore[no-untyped-call]
        self._scheduler = scheduler
        self.server = HTTPServer(self)
        # Bokeh wants a port, for its list of allowed origins.
        self.server.port = 80  # type: ignore[attr-defined]
        scheduler.http_application, scheduler.http_server = self, self.server

    def without_bokeh(self, error: ImportError) -> web.Application:
        """Hook: what to serve in place of the plots."""
        return web.Application()

    def plot_drawn(self, plot: str, document: Any) -> None:
        """Hook: `progress` or `workers` has been put into this Bokeh document."""

    def _draw(self, plot: str, draw: Any, scheduler: Scheduler, extra: Any, document: Any) -> None:
        draw(scheduler, extra, document)
        self.plot_drawn(plot, document)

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
            from distributed.dashboard.scheduler import applications, connect
        except ImportError as error:
            self.add_application(self.without_bokeh(error))
        else:
            for plot in _FITTED:
                route = f"/individual-{plot}"
                applications[route] = partial(self._draw, plot, applications[route])
            connect(self, self.server, self._scheduler)
