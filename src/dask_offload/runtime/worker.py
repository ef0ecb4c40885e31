"""Dask's worker, made private and able to stop taking tasks."""

from __future__ import annotations

import logging
from typing import Any

from distributed import Worker
from distributed.core import Status

from .task import REQUEUE_MARK


class JobWorker(Worker):
    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.handlers["offload_pause"] = self.pause
        logging.getLogger("distributed.worker").addFilter(
            lambda record: REQUEUE_MARK not in record.getMessage()  # a Requeue is no failure
        )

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
