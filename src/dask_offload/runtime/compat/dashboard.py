"""Dask's dashboard, on a private Unix socket and fitted to a pane. Runs in the scheduler."""

from __future__ import annotations

import logging
from functools import partial
from typing import Any

import dask
from distributed import Scheduler
from distributed.http.routing import RoutingApplication
from distributed.http.utils import get_handlers
from tornado import web
from tornado.httpserver import HTTPServer
from tornado.httputil import HTTPServerRequest

logger = logging.getLogger("distributed.offload")

_ROUTES = "distributed.scheduler.http.routes"
_FONT = ".slick-cell, .slick-header-column { font-size: 11px !important }"
_PIXELS_A_LETTER = 6.2
_PADDING = 8
# The letters of a column's longest usual value, where that is not a size such as "128.4 MiB".
_LETTERS = {"address": 21, "cpu": 6, "nthreads": 4, "num_fds": 4}


def routes_deferred() -> dask.config.set:
    """Make the scheduler within this, or it imports the modules of its routes at once."""
    return dask.config.set({_ROUTES: []})


def draw_on_task_stream(
    scheduler: Scheduler, name: str, row: str, start: float, stop: float
) -> None:
    """Add a bar, if that plot has ever been opened. It names a bar up to the first lone hyphen."""
    if stream := scheduler.plugins.get("task-stream"):
        key = name.replace("-", "\N{NON-BREAKING HYPHEN}")
        spans = [{"action": "compute", "start": start, "stop": stop}]
        bar = {"worker": row, "thread": name, "status": "OK", "startstops": spans}
        stream.transition(key, "processing", "memory", stimulus_id="offload-lease", **bar)


def _fit_progress(document: Any) -> None:
    """Its title holds seven counts, of which the last are cut off at Dask's size."""
    for root in document.roots:
        root.title.update(text_font_size="11px", text_font_style="normal")


def _fit_workers(document: Any) -> None:
    """Dask gives sixteen columns equal widths, and in a low pane draws two charts over them."""
    from bokeh.models.widgets.tables import DataTable

    for root in document.roots:
        tables = [child for child in root.children if isinstance(child, DataTable)]
        charts = [child for child in root.children if child not in tables]
        root.children = [*tables, *charts]
        for chart in charts:
            chart.sizing_mode = "stretch_width"
        for table in tables:
            table.update(autosize_mode="none", stylesheets=[*table.stylesheets, _FONT])
            for column in table.columns:
                letters = max(len(str(column.title)) + 0.5, _LETTERS.get(str(column.field), 9))
                column.width = round(letters * _PIXELS_A_LETTER) + _PADDING


#: Dask makes these plots for a whole page.
_FITTED = {"progress": _fit_progress, "workers": _fit_workers}


def _draw_and_fit(plot: str, draw: Any, scheduler: Scheduler, extra: Any, document: Any) -> None:
    draw(scheduler, extra, document)
    _FITTED[plot](document)


class _NoBokeh(web.RequestHandler):
    def initialize(self, cause: str) -> None:
        self._cause = cause

    def get(self) -> None:
        self.set_header("Content-Type", "text/plain; charset=utf-8")
        self.write(
            f"The dashboard needs Bokeh in the cluster's Python ({self._cause}). "
            "Install it with: pip install 'dask[diagnostics]'"
        )


class LazyApplication(RoutingApplication):
    """Loads its routes at the first request: that takes a second, and few starts need them."""

    def __init__(self, routes: list[Any], scheduler: Scheduler) -> None:
        super().__init__(routes)  # type: ignore[no-untyped-call]
        self._scheduler = scheduler
        self.server = HTTPServer(self)  # `sockets.py` gives it its socket
        # Bokeh wants a port, for its list of allowed origins.
        self.server.port = 80  # type: ignore[attr-defined]
        scheduler.http_application, scheduler.http_server = self, self.server

    def without_bokeh(self, error: ImportError) -> web.Application:
        logger.warning("No dashboard: %s", error)
        return web.Application([(".*", _NoBokeh, {"cause": str(error)})])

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
                applications[route] = partial(_draw_and_fit, plot, applications[route])
            connect(self, self.server, self._scheduler)
