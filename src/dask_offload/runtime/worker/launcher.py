"""A job's first process. It starts the workers, runs no task, and ends them all at the end.

The job ends when the scheduler dismisses it or goes away, when Slurm signals, when no worker is
left, and on Local at the walltime.
"""

from __future__ import annotations

import asyncio
import contextlib
import ctypes
import json
import multiprocessing
import os
import shutil
import signal
import socket
import sys
import tempfile
import time
from collections.abc import Sequence
from multiprocessing.process import BaseProcess
from pathlib import Path

import psutil

from .. import network
from ..launch import EXIT_FILE, SCHEDULER_FILE, WALLTIME_EXIT_CODE, Launch
from ..protocol.jobs import Join
from ..protocol.wire import with_op
from ..task import DEADLINE_VARIABLE
from . import forking, shares

_SCHEDULER_PATIENCE = 180
_DIAL_SECONDS = 10
_PR_SET_CHILD_SUBREAPER = 36


def main(folder: Path) -> int:
    """Run one job of that start folder's cluster. Returns the exit code."""
    launch = Launch.read(folder)
    job = _job_id(launch)
    host = network.LOOPBACK if launch.local else None
    if launch.interface:
        host = network.interface_address(launch.interface)
    deadline = _deadline(launch)
    if deadline:
        os.environ[DEADLINE_VARIABLE] = str(deadline)
    _lead_descendants()

    # Imported once, while the scheduler may still be starting, and shared by the forks.
    from dask.system import CPU_COUNT

    from ..compat.helpers import MEMORY_LIMIT
    from .nanny import run_nanny, warm_up

    warm_up()
    forking.imports_done()

    address = _find_scheduler(folder)
    if address is None:
        print("The cluster has stopped, so this job has nothing to do.")
        return 0
    scratch = _make_scratch(job)
    context = multiprocessing.get_context("fork" if forking.CAN_FORK else "spawn")
    fair_memory = MEMORY_LIMIT * min(launch.cores, CPU_COUNT) // CPU_COUNT
    nannies = [
        context.Process(  # type: ignore[attr-defined]
            target=run_nanny, args=(folder, address, f"{job}-{index}", host, share, scratch)
        )
        for index, share in enumerate(shares.deal(launch, os.environ, fair_memory))
    ]
    try:
        for nanny in nannies:
            nanny.start()
        return asyncio.run(_watch(launch, folder, address, job, deadline, nannies))
    finally:
        _kill_descendants()
        shutil.rmtree(scratch, ignore_errors=True)


def _job_id(launch: Launch) -> str:
    if launch.local:
        return os.environ["DASK_OFFLOAD_JOB"]
    if "SLURM_ARRAY_TASK_ID" in os.environ:
        return f"{os.environ['SLURM_ARRAY_JOB_ID']}_{os.environ['SLURM_ARRAY_TASK_ID']}"
    return os.environ["SLURM_JOB_ID"]


def _deadline(launch: Launch) -> float | None:
    if not launch.local and os.environ.get("SLURM_JOB_END_TIME", "").isdigit():  # since 23.02
        return float(os.environ["SLURM_JOB_END_TIME"])
    if launch.walltime is None:
        return None
    return float(os.environ.get("DASK_OFFLOAD_STARTED") or time.time()) + launch.walltime


def _lead_descendants() -> None:
    """Lead a process group, and on Linux inherit even those orphans that left it."""
    if os.getpgrp() != os.getpid():
        os.setpgrp()
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)


def _kill_descendants() -> None:
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    for _ in range(5):  # again, for what was forked in the meantime
        descendants = psutil.Process().children(recursive=True)
        if not descendants:
            return
        for process in descendants:
            with contextlib.suppress(psutil.Error):
                process.kill()
        psutil.wait_procs(descendants, timeout=0.5)


def _make_scratch(job: str) -> str:
    import dask

    parent = os.environ.get("DASK_OFFLOAD_SCRATCH") or dask.config.get("temporary-directory", None)
    try:
        if parent:
            Path(parent).mkdir(parents=True, exist_ok=True)
        return tempfile.mkdtemp(prefix=f"dask-offload-job-{job}-", dir=parent)
    except OSError as error:
        sys.exit(f"Workers cannot write to {parent}: {error.strerror}. Change local_directory.")


def _find_scheduler(folder: Path) -> str | None:
    """An address at which the scheduler answers, or None where the cluster has stopped."""
    give_up, pause = time.monotonic() + _SCHEDULER_PATIENCE, 0.005
    try:
        # Listing the folder makes NFS forget that the file was missing.
        while not {SCHEDULER_FILE, EXIT_FILE} & {entry.name for entry in folder.iterdir()}:
            if time.monotonic() > give_up:
                sys.exit(f"The scheduler did not start within {_SCHEDULER_PATIENCE} s.")
            time.sleep(pause := min(pause * 1.05, 0.5))
        addresses: list[str] = json.loads((folder / SCHEDULER_FILE).read_text())["addresses"]
    except FileNotFoundError:
        return None
    failures = []
    for address in addresses:
        failure = network.why_unreachable(address, _DIAL_SECONDS)
        if failure is None:
            return address
        failures.append(f"{address} ({failure})")
    sys.exit(
        f"{socket.gethostname()} cannot reach the scheduler at {' or '.join(failures)}. "
        "Set scheduler_interface to a network that the compute nodes share."
    )


async def _watch(
    launch: Launch,
    folder: Path,
    address: str,
    job: str,
    deadline: float | None,
    nannies: Sequence[BaseProcess],
) -> int:
    """Returns the job's exit code."""
    from distributed.comm.core import connect

    loop = asyncio.get_running_loop()
    outcome: asyncio.Future[int] = loop.create_future()

    def end(code: int, why: str) -> None:
        if not outcome.done():
            print(why, file=sys.stderr, flush=True)
            outcome.set_result(code)

    async def stay_with_scheduler() -> None:
        arguments = launch.security(folder).get_connection_args("worker")
        try:
            comm = await connect(address, timeout=_SCHEDULER_PATIENCE, **arguments)
        except OSError as error:
            return end(1, f"Cannot connect to the scheduler at {address}: {error}")
        try:
            node = os.environ.get("SLURMD_NODENAME") or socket.gethostname()
            left = deadline and deadline - time.time()
            await comm.write(with_op(Join(job, node, left)))
            await comm.read()
        except OSError:
            pass
        finally:
            comm.abort()
        return end(0, "The scheduler no longer needs this job.")

    async def mind_nannies() -> None:
        while any(nanny.is_alive() for nanny in nannies):  # noqa: ASYNC110
            await asyncio.sleep(0.2)
        await asyncio.sleep(0.5)  # a closing scheduler sends its workers away first
        end(int(any(nanny.exitcode for nanny in nannies)), "No worker is left.")

    loop.add_signal_handler(signal.SIGTERM, end, 128 + signal.SIGTERM, "The job was told to end.")
    if launch.local and deadline:
        loop.call_later(deadline - time.time(), end, WALLTIME_EXIT_CODE, "The walltime is over.")
    watchers = [asyncio.create_task(stay_with_scheduler()), asyncio.create_task(mind_nannies())]
    try:
        return await outcome
    finally:
        for watcher in watchers:
            watcher.cancel()
