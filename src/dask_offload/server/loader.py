"""Load the catalog and the manager at first need, so that users with no cluster pay little."""

from __future__ import annotations

import asyncio
import importlib
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from jupyter_server.extension.application import ExtensionApp

from .. import dask_config
from ..locations import clusters_folder

if TYPE_CHECKING:
    from .parts import Parts

_LOOK_SECONDS = 15


class Loader:
    """Holds the `Parts`, and imports them when a request or a stored cluster needs them."""

    def __init__(
        self, app: ExtensionApp, given: Mapping[str, Any], state: Path, is_private: bool
    ) -> None:
        self._app, self._given, self._state = app, given, state
        self._is_private = is_private
        self._watcher: asyncio.Task[None] | None = None
        self._looking = asyncio.Lock()
        self.parts: Parts | None = None

    def open(self) -> None:
        """Begin to watch for clusters that need the parts without any request."""
        self._watcher = asyncio.create_task(self._watch())

    async def close(self) -> None:
        if self._watcher:
            self._watcher.cancel()
        if self.parts:
            await self.parts.close()

    async def load(self) -> Parts:
        if self.parts is None:
            module = await asyncio.to_thread(importlib.import_module, ".parts", __package__)
            self.parts = self.parts or module.Parts(
                self._app, self._given, self._state, self._is_private
            )
        return self.parts

    async def load_for_stored_clusters(self) -> None:
        """Load the parts only if there may be clusters on disk."""
        async with self._looking:  # in turn, or polls of a hung disk would use up every thread
            if self.parts is None and await asyncio.to_thread(self._may_have_clusters):
                await self.load()

    def _may_have_clusters(self) -> bool:
        try:
            return clusters_folder(self._state).exists()
        except OSError:
            return True  # the manager will say what is wrong

    async def _watch(self) -> None:
        """Load the parts once config defines a cluster or one appears on disk."""
        is_defined = "clusters" in self._given
        if is_defined or await asyncio.to_thread(dask_config.may_have, "labextension"):
            await self.load()
        while self.parts is None:
            await self.load_for_stored_clusters()
            await asyncio.sleep(_LOOK_SECONDS)
