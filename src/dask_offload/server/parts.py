"""The catalog and the manager, wired to each other. Importing this takes a while."""

import asyncio
import os
import socket
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from jupyter_server.extension.application import ExtensionApp

from ..batch.kinds import Connections
from ..catalog import Catalog
from ..locations import CURRENT
from ..manager.context import ServerContext
from ..manager.manager import ClusterManager
from ..manager.script import job_script
from ..manager.store import Store
from ..model.settings import read_settings
from .defined import DefinedClusters


class Parts:
    """This server's catalog and manager. Making it also applies the clusters from config."""

    def __init__(
        self, app: ExtensionApp, given: Mapping[str, Any], state: Path, is_private: bool
    ) -> None:
        server, log = app.serverapp, app.log
        assert server is not None and server.kernel_spec_manager is not None
        settings, problems = read_settings(given)
        for problem in problems:
            log.warning("Ignoring a broken setting. %s", problem)
        store, hostname = Store(state), socket.gethostname()
        self._connections = Connections(settings, hostname)
        self.catalog = Catalog(
            settings,
            problems,
            self._connections,
            server.kernel_spec_manager,
            state,
            lambda resolved, interpreter, pool: job_script(
                resolved, interpreter, settings, store.folder(resolved.name) / CURRENT, pool=pool
            ),
        )
        holder = f"the Jupyter server on {hostname} (pid {os.getpid()})"
        root = Path(server.root_dir)
        context = ServerContext(
            hostname, holder, root, settings, store, self._connections, log, is_private
        )
        self.manager = ClusterManager(context, self.catalog, server.base_url)
        defined = DefinedClusters(context, self.catalog, self.manager)
        rival = server.jpserver_extensions.get("dask_labextension", False)
        self._defining = asyncio.create_task(defined.apply(beside_labextension=rival))

    async def until_defined(self) -> None:
        """Wait until the clusters from config are listed."""
        await self._defining

    async def close(self) -> None:
        self._defining.cancel()
        await self.manager.close()
        await self._connections.close()
