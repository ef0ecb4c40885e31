"""The `clusters` routes.

Runs in the Jupyter server.
"""

import re

from jupyter_server.auth.decorator import authorized
from tornado import web

from ..model.errors import NotFound, OffloadError, Problem
from ..runtime.protocol.server import Reload
from .base import Handler


def whole_argument(handler: Handler, name: str) -> int | None:
    """Read a query argument that must be a whole number. None if it is left out."""
    given = handler.get_query_argument(name, None)
    if given is not None and not re.fullmatch(r"[0-9]{1,18}", given):
        problem = Problem(name, "It must be a whole number.")
        raise OffloadError(str(problem), [problem], 400)
    return None if given is None else int(given)


class ClustersHandler(Handler):
    """`clusters`: list them, or create one."""

    async def load_parts(self) -> None:
        """Load nothing for a list that would be empty.

        Every JupyterLab tab polls it, also for users who never make a cluster.
        """
        if self.request.method == "GET":
            await self.loader.load_for_stored_clusters()
        else:
            await self.loader.load()

    @web.authenticated
    @authorized
    async def get(self) -> None:
        if self.loader.parts:
            self.reply(await self.manager.list())
        else:
            self.finish("[]")

    @web.authenticated
    @authorized
    async def post(self) -> None:
        self.reply(await self.manager.create(self.json_body()), 201)


class ClusterHandler(Handler):
    """`clusters/{name}`: read, change or delete one."""

    @web.authenticated
    @authorized
    async def get(self, name: str) -> None:
        self.reply(await self.manager.get(name))

    @web.authenticated
    @authorized
    async def patch(self, name: str) -> None:
        self.reply(await self.manager.update(name, self.json_body()))

    @web.authenticated
    @authorized
    async def delete(self, name: str) -> None:
        await self.manager.delete(name)
        self.reply(None, 204)


class StartHandler(Handler):
    """`clusters/{name}/start`: start a cluster."""

    @web.authenticated
    @authorized
    async def post(self, name: str) -> None:
        body = self.json_body() if self.has_body else None
        self.reply(await self.manager.start(name, {} if body is None else body), 202)


class StopHandler(Handler):
    """`clusters/{name}/stop`: stop a cluster."""

    @web.authenticated
    @authorized
    async def post(self, name: str) -> None:
        self.reply(await self.manager.stop(name), 202)


class ReloadHandler(Handler):
    """`clusters/{name}/reload`: have the workers import edited modules anew."""

    @web.authenticated
    @authorized
    async def post(self, name: str) -> None:
        await self.manager.call(name, Reload())
        self.reply(await self.manager.get(name))


class ReleaseHandler(Handler):
    """`clusters/{name}/jobs/{id}/release`: end one job."""

    @web.authenticated
    @authorized
    async def post(self, name: str, job_id: str) -> None:
        self.reply(await self.manager.release(name, job_id), 202)


class ReleaseIdleHandler(Handler):
    """`clusters/{name}/release`: give every idle job back."""

    @web.authenticated
    @authorized
    async def post(self, name: str) -> None:
        self.reply(await self.manager.release_idle(name), 202)


class KernelHandler(Handler):
    """`clusters/{name}/kernels/{id}/interrupt`, and `restart`: signal a remote kernel."""

    @web.authenticated
    @authorized
    async def post(self, name: str, kernel: str) -> None:
        restart = self.request.path.endswith("/restart")
        self.reply(await self.manager.signal_kernel(name, kernel, restart=restart))


class LogHandler(Handler):
    """`clusters/{name}/logs/{id}`: read the log of a job or of the scheduler."""

    @web.authenticated
    @authorized
    async def get(self, name: str, job_id: str) -> None:
        self.reply(await self.manager.log(name, job_id, whole_argument(self, "offset")))


class UnknownHandler(Handler):
    """Any other path: answers 404 as JSON, where Jupyter would send a page."""

    @web.authenticated
    @authorized
    async def get(self) -> None:
        raise NotFound(f"There is no route {self.request.path[:200]}.")

    post = put = patch = delete = get


ROUTES: list[tuple[str, type]] = [
    (r"clusters/?", ClustersHandler),
    (r"clusters/([^/]+)", ClusterHandler),
    (r"clusters/([^/]+)/start", StartHandler),
    (r"clusters/([^/]+)/stop", StopHandler),
    (r"clusters/([^/]+)/reload", ReloadHandler),
    (r"clusters/([^/]+)/jobs/([^/]+)/release", ReleaseHandler),
    (r"clusters/([^/]+)/release", ReleaseIdleHandler),
    (r"clusters/([^/]+)/kernels/([^/]+)/interrupt", KernelHandler),
    (r"clusters/([^/]+)/kernels/([^/]+)/restart", KernelHandler),
    (r"clusters/([^/]+)/logs/([^/]+)", LogHandler),
]
