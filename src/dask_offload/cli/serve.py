"""`dask offload serve`: a Jupyter server that has this extension and nothing else.

Runs in the `dask offload serve` command, which becomes that server.
"""

import asyncio
import contextlib
import logging
import os
import secrets
import signal
import socket
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import click
from jupyter_server.serverapp import ServerApp
from traitlets.config import Application, Config

from ..client import rest
from ..locations import FOR_A_COMMAND, SOCKET_VARIABLE, mark
from ..model.errors import OffloadError
from .terminal import say

_LOOPBACK = "127.0.0.1"
_NOTE_SECONDS = 10
_GRACE_SECONDS = 5
_NOT_EXECUTABLE, _NOT_FOUND = 126, 127  # as a shell has them


def _about_clusters(config: Config) -> Config:
    """Keep only the config about clusters and kernels.

    The rest was written for another server, and might open this one to the network.
    """
    kept = Config()
    for section, values in config.items():
        if section == "DaskOffload" or section.endswith("KernelSpecManager"):
            kept[section] = values
        elif isinstance(values, Config) and "kernel_spec_manager_class" in values:
            kept.ServerApp.kernel_spec_manager_class = values.kernel_spec_manager_class
    return kept


class OffloadServer(ServerApp):
    """A Jupyter server that loads only this extension, and only the config that concerns it."""

    # No kernels and no files.
    default_services = ("api", "auth", "security", "shutdown")  # type: ignore[assignment]

    def update_config(self, config: Config) -> None:
        """Filter each config file as Jupyter loads it."""
        super().update_config(_about_clusters(config))

    def init_signal(self) -> None:
        """Leave signals to `_Session`. Jupyter would ask before it stops, and die of a hang-up."""


class _PrivateServer(OffloadServer):
    """Nobody reads its log, so config that fails is an error. JupyterLab's counts too."""

    raise_config_file_errors = True

    def load_config_file(self, suppress_errors: bool = False) -> None:  # type: ignore[override]
        super().load_config_file(suppress_errors)
        Application.load_config_file(self, "jupyter_lab_config", self.config_file_paths)


class _Session:
    """Runs the server until a signal comes, or until the user's command ends."""

    def __init__(self, server: OffloadServer, command: Sequence[str]) -> None:
        self.exit_code = 0
        self._server, self._command = server, command
        self._signal: asyncio.Future[int] = server.io_loop.asyncio_loop.create_future()  # type: ignore[attr-defined]
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN:  # nohup
                self._signal.get_loop().add_signal_handler(number, self._on_signal, number)

    def _on_signal(self, number: int) -> None:
        if self._signal.done():
            say("It is stopping, which takes 30 s at most.")
        else:
            self._signal.set_result(number)

    async def run(self) -> None:
        try:
            await self._until_announced()
            if self._command:
                self.exit_code = await self._run_command()
            else:
                self._greet()
                await self._signal
                say("Stopping the clusters, but for those with --keep-running.")
        finally:
            self._server.stop()

    async def stop_at_signal(self) -> None:
        await self._signal
        self._server.stop()

    async def _until_announced(self) -> None:
        """Wait for the file by which clients find the server.

        A server that cannot write it logs why, and still serves its own command.
        """
        for _ in range(_NOTE_SECONDS * 20):
            if await asyncio.to_thread(rest.server_note):
                return
            await asyncio.sleep(0.05)

    def _greet(self) -> None:
        server = self._server
        # What is not a terminal is a file, which others on a shared host may be able to read.
        token = f"login?token={server.identity_provider.token}" if sys.stderr.isatty() else ""
        say(
            f"Serving your clusters on {socket.gethostname()} (pid {os.getpid()}). "
            "Ctrl-C stops them and this server.\n"
            f"For dashboards, log in at {server.connection_url}{token}"
            f"{'' if token else ' with the token from `jupyter server list`.'}\n"
            f"From another machine, first: ssh -L {server.port}:{_LOOPBACK}:{server.port} "
            f"{socket.gethostname()}"
        )

    async def _run_command(self) -> int:
        try:
            child = await asyncio.create_subprocess_exec(*self._command)
        except OSError as error:
            say(f"Error: {self._command[0]} cannot be run: {error.strerror}.")
            return _NOT_FOUND if isinstance(error, FileNotFoundError) else _NOT_EXECUTABLE
        end = asyncio.ensure_future(child.wait())
        await asyncio.wait([end, self._signal], return_when=asyncio.FIRST_COMPLETED)
        if not end.done():
            number = self._signal.result()
            # A terminal sends Ctrl-C to the command too, and a second would spoil its cleaning up.
            first = 0 if number == signal.SIGINT else number
            for follow_up in (first, signal.SIGTERM, signal.SIGKILL):
                with contextlib.suppress(ProcessLookupError):
                    child.send_signal(follow_up)
                await asyncio.wait([end], timeout=_GRACE_SECONDS)
        code = await end
        return code if code >= 0 else 128 - code


def _refuse_taken(port: int) -> None:
    """Fail early if the port is in use.

    Jupyter would find out only after the extension has made its files, and leave them.
    """
    try:
        socket.create_server((_LOOPBACK, port)).close()
    except OSError as error:
        why = os.strerror(error.errno or 0)
        raise OffloadError(f"Port {port}: {why}. Choose another, or leave --port out.") from None


def serve(command: Sequence[str], port: int, config_file: str | None) -> None:
    """Run the server until a signal, or for as long as `command` runs."""
    _refuse_taken(port)
    if not command and rest.private_origin() is None and rest.server_note():
        say("Another server of yours runs on this host. It keeps its clusters; new ones go here.")
    server = _initialized(OffloadServer, "dask_offload", port=port, config_file=config_file or "")
    if command:
        mark(FOR_A_COMMAND)
    session = _Session(server, command)
    server.io_loop.add_callback(session.run)
    server.start()
    raise click.exceptions.Exit(session.exit_code)


def serve_privately(root: Path) -> None:
    """Run a server that ends by itself, or at a signal."""
    server = _initialized(_PrivateServer, "dask_offload.server.private", port=0, root_dir=str(root))
    server.io_loop.add_callback(_Session(server, ()).stop_at_signal)
    server.start()


def _initialized(kind: type[OffloadServer], extension: str, **settings: Any) -> OffloadServer:
    os.environ.pop(SOCKET_VARIABLE, None)
    server = kind.instance(
        config=Config({"IdentityProvider": {"token": secrets.token_hex(24)}}),
        ip=_LOOPBACK,
        port_retries=0,
        allow_root=True,
        open_browser=False,
        jpserver_extensions={extension: True},
        reraise_server_extension_failures=True,
        log_level=logging.WARNING,
        **settings,
    )
    try:
        server.initialize(argv=[], find_extensions=False)
    except OSError as error:
        raise OffloadError(f"The server cannot start: {error}.") from None
    return server
