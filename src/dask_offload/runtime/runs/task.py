"""The Dask task that claims a run, has it carried out, and reports its end. Runs on a worker."""

from __future__ import annotations

import contextlib
import json
import os
import subprocess
import sys
import threading
from pathlib import Path
from typing import Any

from distributed import Worker, WorkerPlugin, get_worker

from ..compat.helpers import sync
from ..compat.messaging import ask_scheduler, on_request
from ..gpus.devices import Devices
from ..protocol.jobs import ClaimRun, EndRun, StopRun
from .journal import StoredRun

_HERE = Path(__file__).parent
_CANNOT_START = 126  # as a shell has it

_stops: dict[str, threading.Event] = {}  # by task key


class RunStopper(WorkerPlugin):
    """Ends a run on this worker when the scheduler says so, or when its task is cancelled."""

    name = "offload-runs"

    def setup(self, worker: Worker) -> None:
        on_request(worker, StopRun, lambda order: self.stop(order.key))

    def stop(self, key: str) -> None:
        if key in _stops:
            _stops[key].set()

    def transition(self, key: Any, start: str, finish: str, **kwargs: Any) -> None:
        """The scheduler counts a cancelled task's run as cut off, so it must not go on."""
        if finish == "cancelled":
            self.stop(key)


def execute() -> None:
    """The task itself. It learns which run is its own from the scheduler, by its key."""
    worker = get_worker()
    key = str(worker.get_current_task())
    stop = _stops[key] = threading.Event()
    try:
        claim = sync(worker.loop, ask_scheduler, worker, ClaimRun(key))
        if claim:
            outcome = _carry_out(StoredRun(**claim.run), claim.devices, stop)
            sync(worker.loop, ask_scheduler, worker, EndRun(key, **outcome))
    finally:
        del _stops[key]


def _words(run: StoredRun) -> list[str]:
    if copies := list(map(str, run.outputs)):
        return [sys.executable, str(_HERE / "execute_notebook.py"), str(run.path), *copies]
    if run.path:
        return ["bash" if run.path.endswith(".sh") else sys.executable, run.path]
    program, *arguments = run.command or [""]
    # A system's own Python may go by python3 alone.
    return [sys.executable if program == "python" else program, *arguments]


def _variables(run: StoredRun, devices: list[int]) -> dict[str, str]:
    """Raises LookupError for a device that the job lacks."""
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ.get("PATH", os.defpath)])
    visible = Devices.inherited(os.environ).showing(devices) if devices else {}
    return {**os.environ, "PATH": path, "PWD": run.cwd, **run.env, **visible, "RUN_ID": str(run.id)}


def _carry_out(run: StoredRun, devices: list[int], stop: threading.Event) -> dict[str, Any]:
    try:
        run.log.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with run.log.open("a" if run.attempts > 1 else "w", buffering=1) as log:
            if run.attempts > 1:
                print(f"\n--- Attempt {run.attempts} ---", file=log)
            try:
                order = {"words": _words(run), "cwd": run.cwd, "env": _variables(run, devices)}
            except LookupError as error:
                print(error, file=log)
                return {"exit_code": _CANNOT_START, "fault": str(error)}
            return _supervise(order, log.fileno(), stop)
    except OSError as error:
        return {"exit_code": _CANNOT_START, "fault": f"It could not start: {error}."}


def _supervise(order: dict[str, Any], log: int, stop: threading.Event) -> dict[str, Any]:
    with subprocess.Popen(
        [sys.executable, str(_HERE / "supervisor.py")],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=log,
        start_new_session=True,  # it must outlive a worker that is killed, to clean up after it
    ) as supervisor:
        assert supervisor.stdin and supervisor.stdout
        orders = supervisor.stdin

        def relay() -> None:
            with contextlib.suppress(OSError, ValueError), orders:
                orders.write(json.dumps(order).encode() + b"\n")
                orders.flush()
                stop.wait()

        messenger = threading.Thread(target=relay, daemon=True)
        messenger.start()
        answer = supervisor.stdout.read().splitlines()
        stop.set()
        messenger.join()
    try:
        outcome: dict[str, Any] = json.loads(answer[-1])
    except (IndexError, ValueError):
        return {"exit_code": None, "interrupted": True}
    return outcome
