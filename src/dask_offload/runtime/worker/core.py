"""Dask's worker, extended to drain and to run a notebook's code. Runs on a worker."""

from __future__ import annotations

import asyncio
import contextlib
import logging
import os
import sys
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from distributed.core import Status

from .. import entry, modules, network
from ..compat.helpers import dumps
from ..compat.messaging import on_order, on_request
from ..compat.worker import HookedWorker
from ..jobs.log import LOG_VARIABLE
from ..launch import is_private
from ..protocol.jobs import (
    FetchFailed,
    FolderUnseen,
    FreeThreads,
    IsBlocked,
    ModulesImported,
    Pause,
    Reloaded,
    ReloadModules,
    Source,
    TaskWrote,
    Withhold,
)
from ..protocol.kernel import Interrupt
from ..task import DEADLINE_FILE_VARIABLE, REQUEUE_MARK
from ..tasks import gpu_results, pickling, task_output
from ..tasks.origin import Origin, origin_of
from ..tasks.threads import TaskThreadPoolExecutor

_SEND_MILLISECONDS = 100
_LOOK_MILLISECONDS = 1000


class JobWorker(HookedWorker):
    """A worker that sends tasks' output to their notebooks, and can be paused and reloaded."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        on_request(self, Pause, lambda _: self.stop_starting_tasks())
        on_order(self, Withhold, self.withhold)
        on_request(self, IsBlocked, lambda _: self.is_blocked())
        on_request(self, FreeThreads, lambda _: self.free_threads())
        on_request(self, ReloadModules, self._reload)
        on_request(self, Interrupt, lambda order: entry.interrupt(order.token))
        logging.getLogger("distributed.worker").addFilter(
            lambda record: REQUEUE_MARK not in record.getMessage()  # a Requeue is no failure
        )
        self.run_tasks_in(TaskThreadPoolExecutor)
        network.keep_knocks_from_log()
        pickling.keep_file_names()
        pickling.prepare_multiprocessing()
        gpu_results.prepare()
        self._told_sources: dict[str, Source] = {}
        self._capture = task_output.Capture()
        self._imported = modules.Imported()
        self._folder: str | None = None
        self._log_file = f"the job's log, {os.environ.get(LOG_VARIABLE)}"
        self.call_every(_SEND_MILLISECONDS, self._send_news)
        self.call_every(_LOOK_MILLISECONDS, self._mind_folder)

    def _mind_folder(self) -> None:
        """Go on after a cleaner has removed the job's scratch, which the launcher makes anew."""
        scratch = Path(os.environ[DEADLINE_FILE_VARIABLE]).parent
        if self.status == Status.closing or Path(self.local_directory).exists():
            return
        if self.has_spilled:  # only its end makes Dask compute those results again
            print(f"{scratch} was removed, with this worker's spilled results.", file=sys.stderr)
            os._exit(1)
        if is_private(scratch):
            with contextlib.suppress(OSError):
                self.make_folders()

    def on_fetch_error(self, key: Any, holder: str, error: BaseException) -> None:
        text = f"{type(error).__name__}: {error}"[:300]
        note = f"It was raised as the result {key!r} went from one worker to another."
        error.__notes__ = [note]
        try:
            pickled = dumps(error)
        except Exception:
            pickled = dumps(RuntimeError(f"{text} {note}"))
        self.tell_scheduler(FetchFailed(key, holder, pickled, text, isinstance(error, OSError)))

    async def _reload(self, order: ReloadModules) -> Reloaded:
        failure = await asyncio.to_thread(self._imported.reload, order.names)
        self._told_sources = dict(self._imported.sources)
        return Reloaded(failure, self._told_sources)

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
        self._imported.look()
        if (sources := dict(self._imported.sources)) != self._told_sources:
            self.tell_scheduler(ModulesImported(sources))
            self._told_sources = sources

    def _send_output(self, key: Any, output: task_output.TaskOutput, *, finished: bool) -> None:
        pieces, flooded = output.take(finished=finished)
        if pieces or flooded:
            client, cell = output.origin.client, output.origin.cell
            self.tell_scheduler(TaskWrote(client, cell, str(key), pieces, flooded, self._log_file))
