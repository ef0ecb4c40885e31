"""Dask's worker, extended to drain and to run a notebook's code. Runs on a worker."""

from __future__ import annotations

import asyncio
import contextlib
import logging
import os
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from distributed.core import Status

from .. import entry, interrupting, network  # noqa: F401 (kernels find the first two by name)
from ..compat.messaging import on_request
from ..compat.worker import HookedWorker
from ..notebook import interrupt, modules, pickling, task_output
from ..notebook.origin import Origin, origin_of
from ..protocol.jobs import FolderUnseen, ModulesImported, Pause, Reloaded, ReloadModules, TaskWrote
from ..protocol.kernel import Interrupt
from ..task import REQUEUE_MARK
from .threads import TaskThreadPoolExecutor

_SEND_MILLISECONDS = 100


class JobWorker(HookedWorker):
    """A worker that sends tasks' output to their notebooks, and can be paused and reloaded."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        on_request(self, Pause, lambda _: self.stop_starting_tasks())
        on_request(self, ReloadModules, self._reload)
        on_request(self, Interrupt, lambda order: interrupt.interrupt(order.token))
        logging.getLogger("distributed.worker").addFilter(
            lambda record: REQUEUE_MARK not in record.getMessage()  # a Requeue is no failure
        )
        self.run_tasks_in(TaskThreadPoolExecutor)
        network.keep_knocks_from_log()
        pickling.keep_file_names()
        pickling.prepare_multiprocessing()
        self._capture = task_output.Capture()
        self._imported = modules.Imported()
        self._folder: str | None = None
        self._log_file = _name_of_log()
        self.call_every(_SEND_MILLISECONDS, self._send_news)

    async def _reload(self, order: ReloadModules) -> Reloaded:
        failure = await asyncio.to_thread(self._imported.reload, order.names)
        return Reloaded(failure, dict(self._imported.sources))

    @contextlib.contextmanager
    def around_task(self, key: Any, annotations: Mapping[str, Any] | None) -> Iterator[None]:
        """Run the task in its notebook's folder, and send its output there."""
        origin = origin_of(annotations)
        if origin is None:
            yield
            return
        self._enter(origin)
        output = self._capture.running[key] = task_output.TaskOutput(origin)
        task_output.current.set(output)
        try:
            yield
        finally:
            # Ahead of the result and on its connection, so that the cell cannot end first.
            task_output.current.set(None)
            del self._capture.running[key]
            self._send_output(key, output, finished=True)
            self._send_imports()

    def _enter(self, origin: Origin) -> None:
        self._capture.enter(origin)
        if origin.folder:
            try:
                os.chdir(origin.folder)
            except OSError:
                if origin.folder != self._folder:
                    self.tell_scheduler(FolderUnseen(origin.folder))
            self._folder = origin.folder

    def _send_news(self) -> None:
        for key, output in self._capture.running.items():
            self._send_output(key, output, finished=False)
        if self.status == Status.running:
            self._send_imports()

    def _send_imports(self) -> None:
        if self._imported.look():
            self.tell_scheduler(ModulesImported(dict(self._imported.sources)))

    def _send_output(self, key: Any, output: task_output.TaskOutput, *, finished: bool) -> None:
        pieces, flooded = output.take(finished=finished)
        if pieces or flooded:
            client, cell = output.origin.client, output.origin.cell
            self.tell_scheduler(TaskWrote(client, cell, str(key), pieces, flooded, self._log_file))


def _name_of_log() -> str:
    with contextlib.suppress(OSError):
        if (path := Path("/proc/self/fd/1").readlink()).is_file():
            return f"the job's log, {path}"
    return "the job's log"
