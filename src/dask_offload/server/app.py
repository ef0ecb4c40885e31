"""The extension: it only wires the parts to each other and to Jupyter."""

import ast
import asyncio
import contextlib
import json
import os
import socket
from pathlib import Path
from typing import Any

from jupyter_server.extension.application import ExtensionApp
from tornado.ioloop import IOLoop
from traitlets import Any as AnyTrait
from traitlets import Undefined

from ..catalog import Catalog
from ..locations import CURRENT, default_state_directory
from ..manager.host import Host
from ..manager.manager import ClusterManager
from ..manager.script import job_script
from ..manager.store import Store
from ..model.settings import Settings
from ..slurm.commands import Slurm
from ..slurm.queue import Queue
from . import cluster_handlers, dashboard, run_handlers, site_handlers
from .api_socket import ApiSocket
from .base import CATALOG_SETTING, MANAGER_SETTING
from .config import read_settings
from .defined import DefinedClusters

API_ROUTES: list[tuple[str, type]] = [
    (f"/dask-offload/api/{pattern}", handler)
    for pattern, handler in (
        *site_handlers.ROUTES,
        *cluster_handlers.ROUTES,
        *run_handlers.ROUTES,
        (".*", cluster_handlers.UnknownHandler),
    )
]


class _Setting(AnyTrait):
    """Takes any value, since a trait that refused one would keep the extension from loading."""

    def from_string(self, text: str) -> Any:
        for read in (json.loads, ast.literal_eval):
            with contextlib.suppress(ValueError, SyntaxError):
                return read(text)
        return text


_WithSettings: Any = type(
    "DaskOffloadSettings",
    (ExtensionApp,),
    {
        name: _Setting(None, help=field.description).tag(config=True)
        for name, field in Settings.model_fields.items()
    },
)


class DaskOffload(_WithSettings):  # type: ignore[misc]
    name = "dask_offload"

    def initialize_settings(self) -> None:
        server = self.serverapp
        names = {*Settings.model_fields, *self.config.DaskOffload} - {*ExtensionApp.class_traits()}
        given = {name: getattr(self, name, Undefined) for name in sorted(names)}
        settings, problems = read_settings({k: v for k, v in given.items() if v is not None})
        for problem in problems:
            self.log.warning("Ignoring a broken setting. %s", problem)

        state = default_state_directory()
        if settings.state_directory:
            state = Path(os.path.expandvars(settings.state_directory)).expanduser().absolute()
        slurm, store, hostname = Slurm(settings), Store(state), socket.gethostname()
        catalog = Catalog(
            settings,
            problems,
            slurm,
            server.kernel_spec_manager,
            state,
            lambda resolved, interpreter: job_script(
                resolved, interpreter, settings, store.folder(resolved.name) / CURRENT
            ),
        )
        holder = f"the Jupyter server on {hostname} (pid {os.getpid()})"
        host = Host(
            hostname, holder, Path(server.root_dir), settings, store, Queue(slurm), self.log
        )
        self._manager = ClusterManager(host, catalog, server.base_url)
        self._defined = DefinedClusters(host, catalog, self._manager, state)
        self._defining: asyncio.Task[None] | None = None
        self._socket = ApiSocket(state)
        self.settings.update({MANAGER_SETTING: self._manager, CATALOG_SETTING: catalog})
        IOLoop.current().add_callback(self._open)

    def initialize_handlers(self) -> None:
        self.handlers = [*API_ROUTES, (dashboard.ROUTE, dashboard.DashboardHandler)]

    async def _open(self) -> None:
        self._socket.serve(API_ROUTES, self.serverapp.web_app.settings)
        self._manager.open()
        rival = self.serverapp.jpserver_extensions.get("dask_labextension", False)
        self._defining = asyncio.create_task(self._defined.apply(beside_labextension=rival))
        try:
            await asyncio.to_thread(self._socket.announce)
        except OSError as error:
            self.log.warning("Shells outside Jupyter will not find this server: %s", error)

    async def stop_extension(self) -> None:
        if self._defining:
            self._defining.cancel()
        await self._manager.close()
        self._socket.close()
