"""The extension's entry point, which adds the routes and the socket to Jupyter."""

import asyncio
import os
from pathlib import Path

from jupyter_server.extension.application import ExtensionApp
from tornado.ioloop import IOLoop
from traitlets import Undefined

from ..locations import default_state_directory
from . import dashboard, hash_seeds, routes
from .api_socket import ApiSocket
from .base import LOADER_SETTING
from .loader import Loader
from .traits import SettingTraits

API_ROUTES = routes.api.handlers()


def _state_directory(setting: object) -> Path:
    """The configured folder, or the default if that is broken, which `read_settings` reports."""
    if isinstance(setting, str) and setting.strip() and setting.isprintable():
        return Path(os.path.expandvars(setting.strip())).expanduser().absolute()
    return default_state_directory()


class DaskOffload(ExtensionApp, SettingTraits):
    """The Jupyter server extension. Its settings are `c.DaskOffload.*`."""

    name = "dask_offload"
    is_private = False

    def initialize_settings(self) -> None:
        names = {*SettingTraits.class_traits(), *self.config.DaskOffload}
        names -= {*ExtensionApp.class_traits()}
        values = {name: getattr(self, name, Undefined) for name in sorted(names)}
        given = {name: value for name, value in values.items() if value is not None}
        state = _state_directory(self.state_directory)
        self._loader = Loader(self, given, state, self.is_private)
        self._socket = ApiSocket(state)
        self.settings[LOADER_SETTING] = self._loader
        hash_seeds.give_to_kernels(self.settings["kernel_manager"])
        IOLoop.current().add_callback(self._open)

    def initialize_handlers(self) -> None:
        self.handlers = [*API_ROUTES, (dashboard.ROUTE, dashboard.DashboardHandler)]

    async def _open(self) -> None:
        assert self.serverapp is not None
        self._socket.serve(API_ROUTES, self.serverapp.web_app.settings)
        self._loader.open()
        try:
            await asyncio.to_thread(self._socket.announce)
        except OSError as error:
            self.log.warning("Shells outside Jupyter will not find this server: %s", error)

    async def stop_extension(self) -> None:
        await self._loader.close()
        self._socket.close()
