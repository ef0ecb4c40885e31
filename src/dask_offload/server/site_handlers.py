"""Routes for what can be asked for here: the site, the check, profiles, code and the schema.

Runs in the Jupyter server.
"""

import asyncio

from jupyter_server.auth.decorator import authorized
from tornado import web

from .base import Handler


class SiteHandler(Handler):
    """`site`: what can be asked for here."""

    @web.authenticated
    @authorized
    async def get(self) -> None:
        self.reply(await self.catalog.site(refresh=self.flag("refresh", False)))


class CheckHandler(Handler):
    """`check`: check a spec, and submit nothing."""

    @web.authenticated
    @authorized
    async def post(self) -> None:
        ask_slurm, warm = self.flag("ask_slurm", True), self.flag("warm", False)
        check = await self.catalog.check(self.json_body(), ask_slurm=ask_slurm)
        if warm and check.resolved:
            await self.manager.warm(check.resolved)
        self.reply(check)


class ProfileHandler(Handler):
    """`profiles/{name}`: save or delete one of the user's profiles."""

    @web.authenticated
    @authorized
    async def put(self, name: str) -> None:
        self.reply(await self.manager.profiles.save(name, self.json_body()))

    @web.authenticated
    @authorized
    async def delete(self, name: str) -> None:
        await self.manager.profiles.delete(name)
        self.set_status(204)
        await self.finish()


class ExportHandler(Handler):
    """`jobqueue/export`: write a spec as `SLURMCluster` code."""

    @web.authenticated
    @authorized
    async def post(self) -> None:
        self.reply(await self.catalog.export(self.json_body()))


class ImportHandler(Handler):
    """`jobqueue/import`: read `SLURMCluster` code as a spec."""

    @web.authenticated
    @authorized
    async def post(self) -> None:
        self.reply(await self.catalog.read_code(self.json_body()))


class OpenApiHandler(Handler):
    """`openapi.json`: the description of these routes."""

    @web.authenticated
    @authorized
    async def get(self) -> None:
        def build() -> object:
            from .openapi import document  # here, since few servers are ever asked for it

            return document(self.base_url)

        self.reply(await asyncio.to_thread(build))


ROUTES: list[tuple[str, type]] = [
    (r"site", SiteHandler),
    (r"check", CheckHandler),
    (r"profiles/([^/]+)", ProfileHandler),
    (r"jobqueue/export", ExportHandler),
    (r"jobqueue/import", ImportHandler),
    (r"openapi.json", OpenApiHandler),
]
