"""Serve the dashboard on a private Unix socket in place of a TCP port. Runs in the scheduler."""

from __future__ import annotations

import logging
from typing import Any

from distributed import Scheduler
from tornado import web
from tornado.httpserver import HTTPServer

from ..compat.dashboard import LazyApplication

logger = logging.getLogger("distributed.offload")


class _NoBokeh(web.RequestHandler):
    def initialize(self, cause: str) -> None:
        self._cause = cause

    def get(self) -> None:
        self.set_header("Content-Type", "text/plain; charset=utf-8")
        self.write(
            f"The dashboard needs Bokeh in the cluster's Python ({self._cause}). "
            "Install it with: pip install 'dask[diagnostics]'"
        )


class _Application(LazyApplication):
    def without_bokeh(self, error: ImportError) -> web.Application:
        logger.warning("No dashboard: %s", error)
        return web.Application([(".*", _NoBokeh, {"cause": str(error)})])

    def plot_drawn(self, plot: str, document: Any) -> None:
        from .plot_layout import fit_progress, fit_workers

        {"progress": fit_progress, "workers": fit_workers}[plot](document)


def server(scheduler: Scheduler, routes: list[Any]) -> HTTPServer:
    """A server that listens nowhere yet. `sockets.py` gives it its socket."""
    return _Application(routes, scheduler).server
