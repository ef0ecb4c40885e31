"""The Nanny that starts one worker, and restarts it when it dies."""

from __future__ import annotations

import asyncio
import multiprocessing
import os
import shutil
import signal
import threading
from pathlib import Path
from typing import Any

import dask
from distributed import Nanny

from . import forking
from .launch import Launch
from .shares import Share
from .worker import JobWorker


class JobNanny(Nanny):
    async def instantiate(self) -> Any:
        """Fork the first worker, which saves importing distributed again.

        Only the first, and only with no plugin: later, threads may exist that a fork would miss.
        """
        fresh = self.process is None and not self.plugins and not self.preloads
        if not (
            fresh and forking.is_prepared(dask.config.get("distributed.nanny.pre-spawn-environ"))
        ):
            return await super().instantiate()
        with dask.config.set({"distributed.worker.multiprocessing-method": "fork"}):
            return await super().instantiate()


def run_nanny(
    folder: Path, address: str, name: str, host: str | None, share: Share, scratch: str
) -> None:
    threading.Thread(target=_end_with_launcher, args=(scratch,), daemon=True).start()
    os.environ.update(share.variables)
    forking.yield_to(dask.config.get("distributed.nanny.pre-spawn-environ"))
    forking.reseed()
    launch = Launch.read(folder)
    # A daemon may have no children, which would bar multiprocessing and DataLoader in tasks.
    dask.config.set({"distributed.worker.daemon": False})

    async def serve() -> None:
        nanny = await JobNanny(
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
