"""The scheduler's Unix sockets, in a folder that a cleaner may remove. Runs in the scheduler."""

from __future__ import annotations

import asyncio
import contextlib
import os
import shutil
import tempfile
from collections.abc import Awaitable, Callable, Mapping
from pathlib import Path

from tornado.httpserver import HTTPServer
from tornado.netutil import bind_unix_socket

from ..launch import DASHBOARD_SOCKET, SOCKETS_LINK, is_private, make_again

Handler = Callable[[asyncio.StreamReader, asyncio.StreamWriter], Awaitable[None]]

_ORDER_BYTES = 2**24
_LOOK_SECONDS = 1


class Sockets:
    """Listens in a private folder, and moves to a new one if another user takes its name."""

    def __init__(
        self, start: Path, folder: Path, handlers: Mapping[str, Handler], dashboard: HTTPServer
    ) -> None:
        self._start, self._folder = start, folder
        self._handlers, self._dashboard = handlers, dashboard
        self._listeners: dict[str, asyncio.Server] = {}

    async def keep(self) -> None:
        """Listen until this is cancelled."""
        try:
            while True:
                with contextlib.suppress(OSError):  # open connections go on meanwhile
                    await self._listen()
                await asyncio.sleep(_LOOK_SECONDS)
        finally:
            for listener in self._listeners.values():
                listener.close()

    def remove(self) -> None:
        if is_private(self._folder):
            shutil.rmtree(self._folder, ignore_errors=True)

    async def _listen(self) -> None:
        if not make_again(self._folder):
            self._move()
        for name in (DASHBOARD_SOCKET, *self._handlers):
            try:
                os.utime(path := self._folder / name)  # or a cleaner takes it for old
            except FileNotFoundError:
                await self._bind(name, path)

    async def _bind(self, name: str, path: Path) -> None:
        if name == DASHBOARD_SOCKET:
            self._dashboard.add_socket(bind_unix_socket(str(path)))
            return
        if old := self._listeners.pop(name, None):
            old.close()
        handler = self._handlers[name]
        self._listeners[name] = await asyncio.start_unix_server(handler, path, limit=_ORDER_BYTES)

    def _move(self) -> None:
        folder = Path(tempfile.mkdtemp(prefix="dask-offload-", dir=self._folder.parent))
        draft = self._start / f".{SOCKETS_LINK}"
        try:
            draft.unlink(missing_ok=True)
            draft.symlink_to(folder)
            draft.replace(self._start / SOCKETS_LINK)
        except OSError:
            folder.rmdir()
            raise
        self._folder = folder
