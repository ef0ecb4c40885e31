"""The scheduler's process: listen, tell the others where, and clean up on the way out."""

from __future__ import annotations

import asyncio
import contextlib
import json
import os
import signal
import socket
import subprocess
import sys
import threading
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import dask

from .. import network
from ..compat.dashboard import routes_deferred
from ..compat.scheduler import add_worker_plugin
from ..jobs import forking, log
from ..launch import (
    CALL_SOCKET,
    CONTROL_SOCKET,
    EXIT_FILE,
    HEARTBEAT_FILE,
    HEARTBEAT_SECONDS,
    SCHEDULER_FILE,
    WITHOUT_NVML,
    Launch,
)
from ..runs.dispatch import Dispatcher
from ..tasks.keeper import Keeper
from ..tasks.stalls import StallWatch
from ..tasks.stored_results import StoredResults
from .control import Control
from .core import OffloadScheduler
from .sockets import Sockets

_REASONS = ("idle", "shutdown", "signal")


def main(folder: Path) -> int:
    """Run the scheduler of that start folder until it ends. Returns the exit code."""
    forking.imports_done()
    launch = Launch.read(folder)
    network.keep_knocks_from_log()
    dask.config.set(WITHOUT_NVML)
    asyncio.run(_serve_and_cancel(launch, folder))
    return 0


async def _serve_and_cancel(launch: Launch, folder: Path) -> None:
    """However it ends, the jobs are cancelled: by a server that saw the end, or else here."""
    server_knows = False
    try:
        server_knows = await _serve(launch, folder)
    finally:  # here, since closing the loop waits for threads that may hang on a disk
        if not server_knows and launch.cancel_command:
            _cancel(launch.cancel_command, os.fsencode(launch.cancel_input))


def _cancel(command: list[str], script: bytes) -> None:
    """Its output is captured, so that a log that cannot be written does not stop it."""
    with contextlib.suppress(OSError, subprocess.TimeoutExpired):
        said = subprocess.run(command, input=script, timeout=60, check=False, capture_output=True)
        sys.stderr.buffer.write(said.stderr)


async def _serve(launch: Launch, folder: Path) -> bool:
    """Returns whether a server saw the end."""
    # Written ahead, so that a full disk cannot make a stop look like a crash.
    for reason in _REASONS:
        (folder / f".{reason}").write_text(reason)
    scheduler, addresses = await _listen(launch, folder)
    control = Control(scheduler, addresses[0])
    runs = Dispatcher(scheduler, folder)
    keeper = scheduler.keeper = Keeper(scheduler, addresses[0], folder.parent.name)
    await add_worker_plugin(scheduler, StoredResults.name, StoredResults(addresses[0]))
    loop = asyncio.get_running_loop()
    ended: asyncio.Future[bool] = loop.create_future()

    def end(reason: str) -> None:
        if not ended.done():
            with contextlib.suppress(OSError):
                (folder / f".{reason}").replace(folder / EXIT_FILE)
            with contextlib.suppress(OSError):
                (folder / SCHEDULER_FILE).unlink()
            ended.set_result(control.has_server)
            control.hang_up()

    async def end_when_idle() -> None:
        await control.report_until_idle()
        await scheduler.before_stop("its cluster had been idle for stop_after")
        end("idle")

    scheduler.on_close = lambda: end("shutdown")
    loop.add_signal_handler(signal.SIGTERM, end, "signal")
    beat = (folder, Path(launch.logs), lambda: loop.call_soon_threadsafe(end, "removed"))
    threading.Thread(target=_beat, args=beat, daemon=True).start()
    handlers = {CALL_SOCKET: control.answer, CONTROL_SOCKET: control.serve}
    sockets = Sockets(folder, Path(launch.sockets), handlers, scheduler.dashboard_server)
    chores = [sockets.keep(), runs.run(), end_when_idle(), StallWatch(scheduler).run()]
    chores += [keeper.run()]
    _publish(folder, addresses)
    tasks = [asyncio.create_task(chore) for chore in chores]
    endings: list[asyncio.Future[Any]] = [*tasks, ended]
    await asyncio.wait(endings, return_when=asyncio.FIRST_COMPLETED)
    sockets.remove()
    for task in tasks:
        if not task.cancel():
            task.result()  # a bug in it must end the process, where it is seen
    with contextlib.suppress(asyncio.TimeoutError):
        await asyncio.wait_for(runs.close(), 2)
    with contextlib.suppress(asyncio.TimeoutError):
        await asyncio.wait_for(scheduler.close(), 10)
    return ended.result()


async def _listen(launch: Launch, folder: Path) -> tuple[OffloadScheduler, list[str]]:
    if launch.scheduler_interface:
        names = [host := network.interface_address(launch.scheduler_interface)]
    elif launch.local:
        names = [host := network.LOOPBACK]
    else:
        host, names = "0.0.0.0", network.names_of_this_host()
    # Dask imports from its local directory, so that is not under /tmp. It is this start's alone.
    with routes_deferred(), dask.config.set({"distributed.worker.use-file-locking": False}):
        scheduler = OffloadScheduler(
            launch,
            host=host,
            port=_free_port(host, launch.ports),
            protocol=launch.protocol,
            security=launch.security(folder),
            local_directory=str(folder),
        )
    await scheduler
    return scheduler, [f"{launch.protocol}://{name}:{scheduler.port}" for name in names]


def _free_port(host: str, ports: list[int] | None) -> int:
    if not ports:
        return 0
    first, last = sorted(ports)
    candidates = list(range(first, last + 1))
    offset = os.getpid() % len(candidates)  # schedulers that start together try different ones
    for port in candidates[offset:] + candidates[:offset]:
        with contextlib.suppress(OSError), socket.create_server((host, port)):
            return port
    sys.exit(f"Every port from {first} to {last} is in use. Stop a cluster, or widen the range.")


def _publish(folder: Path, addresses: list[str]) -> None:
    draft = folder / f".{SCHEDULER_FILE}"
    draft.write_text(json.dumps({"address": addresses[0], "addresses": addresses}))
    draft.replace(folder / SCHEDULER_FILE)


def _beat(folder: Path, logs: Path, on_removed: Callable[[], object]) -> None:
    """Removing the start folder is how a server on another host stops this scheduler."""
    while True:
        try:
            (folder / HEARTBEAT_FILE).touch()
        except FileNotFoundError:
            with contextlib.suppress(RuntimeError):  # the loop has closed already
                on_removed()
            return
        except OSError:
            pass  # a full or slow disk is no reason to lose work
        with contextlib.suppress(OSError):
            log.shorten(logs / "scheduler.log")
        time.sleep(HEARTBEAT_SECONDS)
