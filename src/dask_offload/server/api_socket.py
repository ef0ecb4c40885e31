"""The same API on a private Unix socket, so that kernels and terminals need no credentials.

Only the user can enter the socket's folder, and that is the whole of its authentication: this way
in works beside any kind of login, and does not ask the site's authorizer.
"""

import asyncio
import contextlib
import json
import os
import socket
from collections.abc import Sequence
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from jupyter_server.auth.authorizer import AllowAllAuthorizer
from jupyter_server.auth.identity import IdentityProvider, User
from tornado import web
from tornado.httpserver import HTTPServer
from tornado.ioloop import PeriodicCallback
from tornado.netutil import bind_unix_socket

from ..files import make_private_folder, remove_private_folder, socket_folder, write_atomically
from ..locations import SOCKET_VARIABLE, STATE_VARIABLE, server_notes
from ..runtime.launch import make_again

_LOOK_MILLISECONDS = 1000


class _SocketOwner(IdentityProvider):
    def get_user(self, handler: web.RequestHandler) -> User:
        return User(f"uid-{os.getuid()}")

    def is_token_authenticated(self, handler: web.RequestHandler) -> bool:
        return True  # no browser can reach the socket, so there is no request to forge


def _origin(server: Any) -> str:
    """What a browser puts before the base URL, with no token. Empty where that is not known."""
    url = server.custom_display_url
    if "JUPYTERHUB_SERVICE_PREFIX" in os.environ:  # the server's own address is behind the hub
        url = url or os.environ.get("JUPYTERHUB_PUBLIC_URL", "")
    elif not urlsplit(url).netloc:
        url = server.connection_url
    parts = urlsplit(url)
    return f"{parts.scheme}://{parts.netloc}" if parts.scheme in ("http", "https") else ""


class ApiSocket:
    """Serves the API's routes on this server's Unix socket."""

    def __init__(self, state_directory: Path) -> None:
        self._folder = socket_folder()
        self._state_directory = state_directory
        self._socket = self._bind()
        self._server: HTTPServer | None = None
        self._origin = ""
        self._note = server_notes() / f"{self._folder.name}.json"
        self._is_announced = False
        self._keeper = PeriodicCallback(self._keep, _LOOK_MILLISECONDS)
        os.environ[STATE_VARIABLE] = str(state_directory)

    def _bind(self) -> socket.socket:
        bound = bind_unix_socket(str(self._folder / "api"))
        os.environ[SOCKET_VARIABLE] = str(self._folder / "api")  # kernels and terminals inherit it
        return bound

    async def _keep(self) -> None:
        """Listen again once a cleaner has removed the socket, elsewhere if its place is taken."""
        assert self._server is not None
        with contextlib.suppress(OSError):  # the next look tries again
            if not make_again(self._folder):
                self._folder, self._is_announced = socket_folder(), False
            try:
                os.utime(self._folder / "api")  # or a cleaner takes it for old
            except FileNotFoundError:
                self._server.add_socket(self._bind())
            if not self._is_announced:
                await asyncio.to_thread(self.announce)

    def serve(self, routes: Sequence[Any], jupyter_settings: dict[str, Any]) -> None:
        self._origin = _origin(jupyter_settings["serverapp"])
        identity = _SocketOwner(token="")
        own = {
            "identity_provider": identity,
            "authorizer": AllowAllAuthorizer(identity_provider=identity),
            "allow_remote_access": True,
            "log_function": lambda handler: None,
        }
        self._server = HTTPServer(web.Application(list(routes), **{**jupyter_settings, **own}))
        self._server.add_socket(self._socket)
        self._keeper.start()

    def announce(self) -> None:
        """Write the file by which shells that Jupyter did not start find the socket. It blocks."""
        make_private_folder(self._note.parent)
        note = {
            "socket": str(self._folder / "api"),
            "state": str(self._state_directory),
            "origin": self._origin,
        }
        write_atomically(self._note, json.dumps(note))
        self._is_announced = True

    def close(self) -> None:
        self._keeper.stop()
        if self._server:
            self._server.stop()
        with contextlib.suppress(OSError):
            self._note.unlink()
        remove_private_folder(self._folder)
