"""A nanny's process, which starts one worker and restarts it when it dies."""

from __future__ import annotations

import asyncio
import contextlib
import importlib
import multiprocessing
import os
import signal
import threading
from pathlib import Path

import dask
from distributed.core import Status

from ..compat.helpers import get_versions
from ..compat.messaging import ask_scheduler
from ..compat.worker import HookedNanny
from ..jobs import forking
from ..jobs.scratch import remove
from ..jobs.shares import Share
from ..launch import WITHOUT_NVML, Launch
from ..protocol.jobs import WorkerDied
from .core import JobWorker

_REPORT_SECONDS = 5
_NEEDED_BY_WORKERS = ("numpy.random", "distributed.protocol.numpy", "..tasks.stored_results")


def _memory_kills() -> int:
    """How many processes the kernel has killed for memory in our control group. 0 if unknown."""
    with contextlib.suppress(OSError, ValueError):
        for line in Path("/proc/self/cgroup").read_text().splitlines():
            _, controllers, group = line.split(":", 2)
            for file in (f"{group}/memory.events", f"/memory{group}/memory.oom_control"):
                if (
                    controllers in ("", "memory")
                    and (path := Path(f"/sys/fs/cgroup{file}")).exists()
                ):
                    return int(
                        dict(map(str.split, path.read_text().splitlines())).get("oom_kill", 0)
                    )
    return 0


class JobNanny(HookedNanny):
    """A nanny that starts its worker quickly, and tells the scheduler why that worker died."""

    def around_start(self) -> contextlib.AbstractContextManager[object]:
        """Fork the first worker, which saves importing distributed again.

        Only the first, and only with no plugin: later, threads may exist that a fork would miss.
        """
        self._kills_at_start, self._limit_killed = _memory_kills(), self.last_killed_for_memory
        early = dask.config.get("distributed.nanny.pre-spawn-environ")
        if self.is_pristine and forking.is_prepared(early):
            return dask.config.set({"distributed.worker.multiprocessing-method": "fork"})
        return contextlib.nullcontext()

    async def after_exit(self, exitcode: int | None) -> None:
        """Tell the scheduler why, which Dask's own nanny keeps to its log."""
        if exitcode and self.status == Status.running and self.worker_address:
            by_us = self.last_killed_for_memory != self._limit_killed
            by_kernel = exitcode == -signal.SIGKILL and _memory_kills() > self._kills_at_start
            news = WorkerDied(self.worker_address, exitcode, over_memory=by_us or by_kernel)
            with contextlib.suppress(OSError, asyncio.TimeoutError):
                await asyncio.wait_for(ask_scheduler(self, news), _REPORT_SECONDS)


def warm_up() -> None:
    """Do once, before the forks, what each worker would otherwise do as it starts."""
    for module in _NEEDED_BY_WORKERS:
        with contextlib.suppress(ImportError):
            importlib.import_module(module, __package__)
    get_versions()


def run_nanny(
    folder: Path, address: str, name: str, host: str | None, share: Share, scratch: Path
) -> None:
    """The main function of that process. `address` is the scheduler's."""
    threading.Thread(target=_end_with_launcher, args=(scratch,), daemon=True).start()
    os.environ.update(share.variables)
    forking.yield_to(dask.config.get("distributed.nanny.pre-spawn-environ"))
    forking.reseed()
    launch = Launch.of_this_job(folder)
    # A daemon may have no children, which would bar multiprocessing and DataLoader in tasks.
    dask.config.set({"distributed.worker.daemon": False, "distributed.worker.http.routes": []})
    dask.config.set(WITHOUT_NVML)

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
            local_directory=str(scratch),
            worker_class=JobWorker,
            dashboard=False,
        )
        await nanny.finished()

    asyncio.run(serve())


def _end_with_launcher(scratch: Path) -> None:
    """A launcher that is killed outright cannot clean up, so its nannies do."""
    launcher = multiprocessing.parent_process()
    assert launcher is not None
    launcher.join()
    remove(scratch)
    os.killpg(0, signal.SIGKILL)
