"""Dask's worker, made private, able to stop taking tasks, and at home for a notebook's code."""

from __future__ import annotations

import asyncio
import contextlib
import logging
import os
from pathlib import Path
from typing import Any

from distributed import Worker
from distributed.core import Status
from tornado.ioloop import PeriodicCallback

from .. import network
from ..notebook import interrupt, modules, pickling, task_output
from ..notebook.origin import Origin, origin_of
from ..task import REQUEUE_MARK
from .threads import TaskThreadPoolExecutor

_SEND_MILLISECONDS = 100


class JobWorker(Worker):
    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.handlers["offload_pause"] = self.pause
        self.handlers["offload_reload"] = self.reload
        self.handlers["offload_interrupt"] = interrupt.interrupt
        logging.getLogger("distributed.worker").addFilter(
            lambda record: REQUEUE_MARK not in record.getMessage()  # a Requeue is no failure
        )
        self.executors["default"] = TaskThreadPoolExecutor(  # type: ignore[no-untyped-call]
            self.state.nthreads, thread_name_prefix="Dask-Default-Threads"
        )
        network.keep_knocks_from_log()
        pickling.keep_file_names()
        pickling.prepare_multiprocessing()
        self._capture = task_output.Capture()
        self._imported = modules.Imported()
        self._folder: str | None = None
        self._log_file = _name_of_log()
        self.periodic_callbacks["offload"] = PeriodicCallback(self._send_news, _SEND_MILLISECONDS)

    def start_http_server(self, *args: Any, **kwargs: Any) -> None:
        """None: a worker would serve its metrics to anyone on the network."""

    def pause(self) -> dict[str, Any]:
        """Start no more tasks. Says how many still run, and which will now never start here."""
        self.status = Status.closing_gracefully
        waiting = ("waiting", "ready", "constrained")
        return {
            "running": len(self.state.all_running_tasks),
            "unstarted": [key for key, task in self.state.tasks.items() if task.state in waiting],
        }

    async def reload(self, names: list[str]) -> dict[str, Any]:
        failure = await asyncio.to_thread(self._imported.reload, names)
        return {"failure": failure, "sources": self._imported.sources}

    async def execute(self, key: Any, *, stimulus_id: str) -> Any:
        task = self.state.tasks.get(key)
        origin = origin_of(task.annotations) if task else None
        if origin is None:
            return await super().execute(key, stimulus_id=stimulus_id)
        self._enter(origin)
        output = self._capture.running[key] = task_output.TaskOutput(origin)
        task_output.current.set(output)  # Dask copies this context to the task's thread
        try:
            return await super().execute(key, stimulus_id=stimulus_id)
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
                    self.batched_send({"op": "offload-unseen", "folder": origin.folder})
            self._folder = origin.folder

    def _send_news(self) -> None:
        for key, output in self._capture.running.items():
            self._send_output(key, output, finished=False)
        if self.status == Status.running:
            self._send_imports()

    def _send_imports(self) -> None:
        if self._imported.look():
            self.batched_send({"op": "offload-imported", "sources": self._imported.sources})

    def _send_output(self, key: Any, output: task_output.TaskOutput, *, finished: bool) -> None:
        pieces, flooded = output.take(finished=finished)
        if pieces or flooded:
            whose = {"client": output.origin.client, "cell": output.origin.cell, "task": str(key)}
            what = {"pieces": pieces, "flooded": flooded, "log": self._log_file}
            self.batched_send({"op": "offload-output", **whose, **what})


def _name_of_log() -> str:
    with contextlib.suppress(OSError):
        if (path := Path("/proc/self/fd/1").readlink()).is_file():
            return f"the job's log, {path}"
    return "the job's log"
