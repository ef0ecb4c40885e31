"""The `runs` routes.

Runs in the Jupyter server.
"""

from __future__ import annotations

import asyncio
import time
from typing import TYPE_CHECKING, get_args

from jupyter_server.auth.decorator import authorized
from tornado import web

from ..model.errors import OffloadError, Problem
from .base import Handler
from .cluster_handlers import whole_argument

if TYPE_CHECKING:
    from ..model.runs import Run

_STOP_PATIENCE = 15  # a run has 5 s to end by itself before it is killed


class _RunsHandler(Handler):
    async def stop_run(self, name: str, run_id: str) -> Run:
        """Answers once the run has ended, where that takes no more than a moment."""
        await self.manager.with_runs(name, lambda book, _: book.stop(run_id))
        give_up = time.monotonic() + _STOP_PATIENCE
        while True:
            run = await self.manager.with_runs(name, lambda book, record: book.get(record, run_id))
            if run.state != "running" or time.monotonic() > give_up:
                return run
            await asyncio.sleep(0.1)


class RunsHandler(_RunsHandler):
    """`clusters/{name}/runs`: list runs, or stage some."""

    @web.authenticated
    @authorized
    async def get(self, name: str) -> None:
        from ..model.runs import DEFAULT_PAGE, MAX_PAGE

        offset, limit = whole_argument(self, "offset") or 0, whole_argument(self, "limit")
        size, states = min(DEFAULT_PAGE if limit is None else limit, MAX_PAGE), self._states()
        self.reply(await self.manager.with_runs(name, lambda b, r: b.page(r, offset, size, states)))

    @web.authenticated
    @authorized
    async def post(self, name: str) -> None:
        body = await asyncio.to_thread(self.json_body)
        runs = await self.manager.with_runs(name, lambda book, record: book.stage(record, body))
        self.reply(runs if isinstance(body, list) else runs[0], 201)

    def _states(self) -> list[str]:
        from ..model.runs import RunState

        known = get_args(RunState)
        given = self.get_query_argument("state", "")
        if given and not set(given.split(",")) <= set(known):
            problem = Problem("state", f"It must be one of {', '.join(known)}.")
            raise OffloadError(str(problem), [problem], 400)
        return given.split(",") if given else list(known)


class RunHandler(_RunsHandler):
    """`clusters/{name}/runs/{id}`: read or delete a run."""

    @web.authenticated
    @authorized
    async def get(self, name: str, run_id: str) -> None:
        self.reply(await self.manager.with_runs(name, lambda book, r: book.get(r, run_id)))

    @web.authenticated
    @authorized
    async def delete(self, name: str, run_id: str) -> None:
        await self.stop_run(name, run_id)
        await self.manager.with_runs(name, lambda book, _: book.delete(run_id))
        self.reply(None, 204)


class StopHandler(_RunsHandler):
    """`clusters/{name}/runs/{id}/stop`: stop a run."""

    @web.authenticated
    @authorized
    async def post(self, name: str, run_id: str) -> None:
        self.reply(await self.stop_run(name, run_id), 202)


class LogHandler(_RunsHandler):
    """`clusters/{name}/runs/{id}/log`: read a run's output."""

    @web.authenticated
    @authorized
    async def get(self, name: str, run_id: str) -> None:
        offset = whole_argument(self, "offset")
        self.reply(await self.manager.with_runs(name, lambda book, _: book.log(run_id, offset)))


class AgainHandler(_RunsHandler):
    """`clusters/{name}/runs/{id}/again`: stage a copy of a run."""

    @web.authenticated
    @authorized
    async def post(self, name: str, run_id: str) -> None:
        self.reply(await self.manager.with_runs(name, lambda book, r: book.again(r, run_id)), 201)


class MetricsHandler(_RunsHandler):
    """`clusters/{name}/runs/{id}/metrics`: the series of a run's metrics."""

    @web.authenticated
    @authorized
    async def get(self, name: str, run_id: str) -> None:
        self.reply(await self.manager.with_runs(name, lambda book, r: book.metrics(r, run_id)))


class SweepHandler(_RunsHandler):
    """`clusters/{name}/sweep`: stage a file's trials."""

    @web.authenticated
    @authorized
    async def post(self, name: str) -> None:
        body = self.json_body()
        self.reply(await self.manager.with_runs(name, lambda book, r: book.sweep(r, body)), 201)


class CompareHandler(_RunsHandler):
    """`clusters/{name}/compare`: all runs side by side."""

    @web.authenticated
    @authorized
    async def get(self, name: str) -> None:
        sort, reverse = self.get_query_argument("sort", None), self.flag("reverse", False)
        self.reply(await self.manager.with_runs(name, lambda b, r: b.compare(r, sort, reverse)))


ROUTES: list[tuple[str, type]] = [
    (r"clusters/([^/]+)/runs/?", RunsHandler),
    (r"clusters/([^/]+)/runs/([^/]+)", RunHandler),
    (r"clusters/([^/]+)/runs/([^/]+)/stop", StopHandler),
    (r"clusters/([^/]+)/runs/([^/]+)/log", LogHandler),
    (r"clusters/([^/]+)/runs/([^/]+)/again", AgainHandler),
    (r"clusters/([^/]+)/runs/([^/]+)/metrics", MetricsHandler),
    (r"clusters/([^/]+)/sweep", SweepHandler),
    (r"clusters/([^/]+)/compare", CompareHandler),
]
