"""A cell's turn on a worker: a Dask task that lasts as long as the cell. Runs in the user's kernel.

So a cell asks for a job, waits, and holds that job as any task does.
"""

from __future__ import annotations

import asyncio
import contextlib
import os
import re
import sys
from typing import TYPE_CHECKING, Any

from ...runtime.compat.cells import hurry_client, until_done
from ...runtime.protocol.cells import KernelReady, OpenCell
from ...runtime.protocol.wire import encode
from .. import notebook, remote
from ..pools import resources_for
from . import interrupts

if TYPE_CHECKING:
    from ..dask_client import Client


def _about_this_notebook() -> OpenCell:
    app = getattr(sys.modules.get("ipykernel.kernelapp"), "IPKernelApp", None)
    file = app.instance().connection_file if app and notebook.in_kernel() else ""
    found = re.search(r"kernel-([^/]+)\.json$", file)
    return OpenCell(os.environ.get("JPY_SESSION_NAME") or None, found[1] if found else None)


class CellTask(contextlib.AbstractContextManager["CellTask"]):
    """Leaving it withdraws the task, or lets go of it."""

    def __init__(self, client: Client, key: str, pool: str) -> None:
        self.client, self.key = client, key
        self._resources = resources_for(client, pool, {}) or None
        self._news: asyncio.Queue[KernelReady | None] = asyncio.Queue()
        module = remote.ENTRY
        opened = encode(_about_this_notebook())

        def cell() -> None:  # defined here so that it travels by value
            import sys

            sys.modules[module].stand_for_cell(key, opened)

        self._task = cell
        self._future: Any = None

    def hear(self, ready: KernelReady) -> None:
        """On the client's event loop."""
        if ready.key == self.key:
            self._news.put_nowait(ready)

    def wait(self) -> KernelReady | None:
        """Until a worker has taken the task, or has taken it again. None once it has ended."""
        __tracebackhide__ = True
        if self._future is None:
            self._future = self.client.submit(self._task, key=self.key, resources=self._resources)
        ready: KernelReady | None = interrupts.allowed_in(self.client.sync, self._next)
        # Any client's `restart` cancels every task.
        if ready is None and not (self._future.cancelled() and self.client.status == "running"):
            self._future.result()  # which raises where the task or the cluster has failed
        return ready

    async def _next(self) -> KernelReady | None:
        hurry_client(self.client)
        news = asyncio.ensure_future(self._news.get())
        waits = [news, asyncio.ensure_future(until_done(self._future))]
        try:
            await asyncio.wait(waits, return_when=asyncio.FIRST_COMPLETED)
            return news.result() if news.done() else None
        finally:
            for each in waits:
                each.cancel()

    def __exit__(self, *_: object) -> None:
        if self._future is not None:
            self._future.release()
