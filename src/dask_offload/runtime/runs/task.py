"""The Dask task that claims a run, has it carried out, and reports its end. Runs on a worker."""

from __future__ import annotations

import contextlib
import json
import secrets
import subprocess
import sys
import threading
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from distributed import Worker, WorkerPlugin, get_worker

from ..compat.helpers import sync
from ..compat.messaging import ask_scheduler, on_request
from ..protocol.jobs import Claim, ClaimRun, EndRun, StopRun
from ..task import time_left
from . import command, workspace
from .journal import StoredRun
from .metric_parser import ATTEMPT_LINE
from .supervisor import MARK_VARIABLE, end_orphans

_HERE = Path(__file__).parent
_CANNOT_START = 126  # as a shell has it
_READ_EVERY = 1
_CLOCK_EVERY = 0.5
_LOST_SUPERVISOR = "the process that watched over it was killed"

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
            outcome = _carry_out(StoredRun(**json.loads(claim.run)), claim, stop)
            sync(worker.loop, ask_scheduler, worker, EndRun(key, **outcome))
    finally:
        del _stops[key]


def _carry_out(run: StoredRun, claim: Claim, stop: threading.Event) -> dict[str, Any]:
    try:
        run.log.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with run.log.open("a" if run.attempts > 1 else "w", buffering=1) as log:
            if run.attempts > 1:
                print(f"\n{ATTEMPT_LINE.format(run.attempts)}", file=log)
            place = workspace.Workspace.make(run)
            with _reading_metrics(run), _closing_workspace(run):
                try:
                    env = command.variables(run, claim.devices, place)
                except LookupError as error:
                    print(error, file=log)
                    return {"exit_code": _CANNOT_START, "fault": str(error)}
                order = {"words": command.words(run, place), "cwd": run.cwd, "env": env}
                return _supervise(order, log.fileno(), stop, claim.notice)
    except OSError as error:
        return {"exit_code": _CANNOT_START, "fault": f"It could not start: {error}."}


@contextlib.contextmanager
def _reading_metrics(run: StoredRun) -> Iterator[None]:
    """Read the log here as it grows, and so spare Jupyter's host. The server reads any rest."""
    metrics, over = run.metrics(), threading.Event()

    def follow() -> None:
        while not over.wait(_READ_EVERY):
            metrics.read_on(_READ_EVERY, to_the_end=False)

    reader = threading.Thread(target=follow, daemon=True)
    reader.start()
    try:
        yield
    finally:
        over.set()
        reader.join()
        metrics.read_on(_READ_EVERY, to_the_end=True)


@contextlib.contextmanager
def _closing_workspace(run: StoredRun) -> Iterator[None]:
    try:
        yield
    finally:
        with contextlib.suppress(OSError):  # the scheduler tries too, from its own host
            workspace.close(workspace.folder_of(run), run.attempts)


def _supervise(
    order: dict[str, Any], log: int, stop: threading.Event, notice: float | None
) -> dict[str, Any]:
    order["env"][MARK_VARIABLE] = secrets.token_hex(16)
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
                # Again and again, since Slurm may move the end, and a handler may come late.
                while not stop.wait(None if notice is None else _CLOCK_EVERY):
                    if notice and time_left() <= notice:
                        orders.write(b"\n")
                        orders.flush()

        messenger = threading.Thread(target=relay, daemon=True)
        messenger.start()
        answer = supervisor.stdout.read().splitlines()
        stop.set()
        messenger.join()
    leader = next((int(line) for line in answer if line.isdigit()), None)
    try:
        outcome: dict[str, Any] = {**json.loads(answer[-1])}
    except (IndexError, ValueError, TypeError):
        end_orphans(order["env"], leader)
        return {"exit_code": None, "interrupted": True, "fault": _LOST_SUPERVISOR}
    return outcome
