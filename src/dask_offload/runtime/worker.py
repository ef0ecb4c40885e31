"""One worker, and the Nanny that restarts it."""

from __future__ import annotations

import asyncio
import logging
import multiprocessing
import os
import shutil
import signal
import threading
from pathlib import Path
from typing import Any

import dask
from distributed import Nanny, Worker
from distributed.core import Status

from .launch import Launch
from .shares import Share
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


def run_nanny(
    folder: Path, address: str, name: str, host: str | None, share: Share, scratch: str
) -> None:
    threading.Thread(target=_end_with_launcher, args=(scratch,), daemon=True).start()
    os.environ.update(share.variables)
    launch = Launch.read(folder)
    # A daemon may have no children, which would bar multiprocessing and DataLoader in tasks.
    dask.config.set({"distributed.worker.daemon": False})

    async def serve() -> None:
        nanny = await Nanny(
            address,
            name=name,
            host=host,
            protocol=launch.protocol,
            security=launch.security(folder),
            nthreads=share.threads,
            memory_limit=share.memory,
            resources=launch.resources,
            local_directory=scratch,
            worker_class=JobWorker,
            dashboard=False,
        )
        await nanny.finished()

    asyncio.run(serve())


def _end_with_launcher(scratch: str) -> None:
    """A launcher that is killed outright cannot clean up, so its nannies do."""
    launcher = multiprocessing.parent_process()
    assert launcher is not None
    launcher.join()
    shutil.rmtree(scratch, ignore_errors=True)
    os.killpg(0, signal.SIGKILL)
