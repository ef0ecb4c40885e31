"""A job's first process on each node. It starts all the others, runs no user's code, and ends them.

It ends when the scheduler dismisses it or goes away, at a signal, when no worker is left, and on
Local at the walltime. None of these waits for a write, or fails with one. The scheduler then
dismisses the job's other launchers.
"""

from __future__ import annotations

import asyncio
import contextlib
import ctypes
import json
import multiprocessing
import os
import signal
import socket
import sys
import time
from dataclasses import replace
from pathlib import Path
from string import Template

import psutil

from .. import network
from ..jobs import forking, shares
from ..jobs.log import LOG_VARIABLE, JobLog
from ..jobs.scratch import Scratch, remove
from ..launch import EXIT_FILE, SCHEDULER_FILE, Launch, current_sockets, make_again
from ..runs.supervisor import ENDING_SIGNALS
from ..task import DEADLINE_VARIABLE

_SCHEDULER_PATIENCE = 180
_DIAL_SECONDS = 10
_PR_SET_CHILD_SUBREAPER = 36


def main(folder: Path) -> int:
    """Run one job of that start folder's cluster. Returns the exit code."""
    launch = Launch.of_this_job(folder)
    job = _job_id(launch)
    node = int(os.environ[launch.node_number_variable or ""]) if launch.nodes > 1 else 0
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
    from .this_job import ThisJob

    warm_up()
    forking.imports_done()

    address = _find_scheduler(folder)
    if address is None:
        with contextlib.suppress(OSError):
            print("The cluster has stopped, so this job has nothing to do.")
        return 0
    launch = replace(launch, sockets=str(current_sockets(folder, launch.sockets)))
    if launch.local and launch.gpus and not make_again(Path(launch.sockets)):  # for its slot
        sys.exit(f"{launch.sockets} is no longer private.")
    context = multiprocessing.get_context("fork" if forking.CAN_FORK else "spawn")
    fair_memory = MEMORY_LIMIT * min(launch.cores, CPU_COUNT) // CPU_COUNT
    dealt = shares.deal(launch, os.environ, fair_memory)
    scratch = Scratch(job, deadline)
    nannies = {
        n: context.Process(  # type: ignore[attr-defined]
            target=run_nanny, args=(folder, address, f"{job}-{n}", host, dealt[n], scratch.folder)
        )
        for n in launch.shares_on(node)
    }
    log, why = JobLog(Path(launch.logs, f"{job}.log"), is_shared=launch.nodes > 1), ""
    os.environ[LOG_VARIABLE] = str(log.path)
    try:
        for nanny in nannies.values():
            nanny.start()
        log.start()
        this_job = ThisJob(job, node, launch, folder, address, host, deadline, dealt, nannies)
        code, why = asyncio.run(this_job.until_end(log, scratch))
        return code
    finally:
        _kill_descendants()
        log.close(why and f"{why}\n")
        remove(scratch.folder)


def _job_id(launch: Launch) -> str:
    *special, usual = map(Template, launch.id_forms)
    for form in special:
        with contextlib.suppress(KeyError):
            return form.substitute(os.environ)
    return usual.substitute(os.environ)


def _deadline(launch: Launch) -> float | None:
    if launch.end_variable and (end := os.environ.get(launch.end_variable, "")).isdigit():
        return float(end)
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
    for number in ENDING_SIGNALS:
        signal.signal(number, signal.SIG_IGN)
    for _ in range(5):  # again, for what was forked in the meantime
        descendants = psutil.Process().children(recursive=True)
        if not descendants:
            return
        for process in descendants:
            with contextlib.suppress(psutil.Error):
                process.kill()
        psutil.wait_procs(descendants, timeout=0.5)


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
