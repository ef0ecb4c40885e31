"""Carry out a job's runs, each on a thread that watches its supervisor. Runs in the launcher."""

from __future__ import annotations

import asyncio
import concurrent.futures
import contextlib
import json
import os
import secrets
import subprocess
import sys
import threading
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from ..gpus.devices import Devices
from ..jobs.link import Handlers
from ..jobs.shares import Share
from ..jobs.torchrun import Meetings
from ..protocol.jobs import LOST_PEER, RunEnded, StartRun, StopRun
from ..task import time_left
from . import lightning_path
from .journal import StoredRun, log_of_rank
from .metric_parser import ATTEMPT_LINE
from .supervisor import MARK_VARIABLE, end_orphans
from .workspace import Workspace, close, folder_of

_HERE = Path(__file__).parent
_CANNOT_START = 126  # as a shell has it
_READ_EVERY = 1
_CLOCK_EVERY = 0.5
_LAST_BYTES = 2000
_LOST_SUPERVISOR = "the process that watched over it was killed"


class RunHost:
    """A run starts with the variables of its share."""

    def __init__(self, shares: Sequence[Share], meetings: Meetings) -> None:
        self._shares, self._meetings = shares, meetings
        self._stops: dict[threading.Event, int] = {}  # of each process, with its run
        self.handlers: Handlers = {StartRun: self._run, StopRun: self._stop}

    async def _run(self, order: StartRun) -> RunEnded:
        run = StoredRun(**json.loads(order.run))
        inherited = {**os.environ, **self._shares[order.share].variables}
        of_rank: dict[str, str] = {}
        if order.rank and order.meeting:
            inherited = self._meetings.defaults(order.rank) | inherited
            of_rank = self._meetings.variables(order.rank, order.meeting)
        stop = threading.Event()
        self._stops[stop] = run.id
        ended = concurrent.futures.Future[RunEnded]()
        ended.set_running_or_notify_cancel()

        def carry_out() -> None:
            try:
                ended.set_result(
                    _carry_out(replace(run, env=run.env | of_rank), order, inherited, stop)
                )
            except Exception as error:
                ended.set_exception(error)

        # Not `asyncio.to_thread`, which has few threads, and whose work Python's exit waits for.
        threading.Thread(target=carry_out, daemon=True).start()
        try:
            return await asyncio.wrap_future(ended)
        finally:
            del self._stops[stop]

    def _stop(self, order: StopRun) -> None:
        for stop, run in self._stops.items():
            if run == order.run:
                stop.set()


def cannot_start(error: OSError) -> RunEnded:
    return RunEnded(_CANNOT_START, fault=f"It could not start: {error}.")


def _carry_out(
    run: StoredRun, start: StartRun, inherited: Mapping[str, str], stop: threading.Event
) -> RunEnded:
    path = log_of_rank(run.log, start.rank.rank if start.rank else 0)
    try:
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with contextlib.ExitStack() as stack:
            log = stack.enter_context(path.open("a" if run.attempts > 1 else "w", buffering=1))
            if run.attempts > 1:
                print(f"\n{ATTEMPT_LINE.format(run.attempts)}", file=log)
            begins = log.tell()
            if path == run.log:
                stack.enter_context(_reading_metrics(run))
            if start.rank:  # the scheduler makes and closes the one that all ranks share
                workspace = Workspace.read(folder) if (folder := folder_of(run)) else None
            else:
                workspace = Workspace.make(run)
                stack.enter_context(_closing_workspace(run))
            try:
                env = _variables(run, inherited, start.devices, workspace)
            except LookupError as error:
                print(error, file=log)
                return RunEnded(_CANNOT_START, fault=str(error))
            stack.enter_context(lightning_path.offered(run, path, env))
            order = {"words": _words(run, workspace), "cwd": run.cwd, "env": env}
            ended = _supervise(order, log.fileno(), stop, start.notice)
    except OSError as error:
        return cannot_start(error)
    return replace(ended, lost_peer=_has_lost_peer(path, begins)) if start.rank else ended


def _has_lost_peer(log: Path, since: int) -> bool:
    with contextlib.suppress(OSError), log.open("rb") as file:
        file.seek(max(since, file.seek(0, os.SEEK_END) - _LAST_BYTES))
        return bool(LOST_PEER.search(file.read().decode(errors="replace")))
    return False


def _words(run: StoredRun, workspace: Workspace | None) -> list[str]:
    script = str(workspace.code / run.script) if workspace and run.script else run.path
    if copies := list(map(str, run.outputs)):
        params = {name: v if name in run.literals else repr(v) for name, v in run.params.items()}
        extras = [json.dumps(params), str(workspace.code) if workspace else ""]
        return [sys.executable, str(_HERE / "execute_notebook.py"), str(script), *copies, *extras]
    if run.path:
        return ["bash" if run.path.endswith(".sh") else sys.executable, str(script)]
    command = list(run.command or [""])
    if workspace and script:
        command[run.script_at] = script
    elif workspace:  # the word is `-m`
        runner = [str(_HERE / "execute_module.py"), str(workspace.code)]
        command[run.script_at : run.script_at + 1] = runner
    # A system's own Python may go by python3 alone.
    return [sys.executable if command[0] == "python" else command[0], *command[1:]]


def _variables(
    run: StoredRun, inherited: Mapping[str, str], devices: list[int], workspace: Workspace | None
) -> dict[str, str]:
    """Raises LookupError for a device that the job lacks."""
    path = os.pathsep.join([str(Path(sys.executable).parent), inherited.get("PATH", os.defpath)])
    visible = Devices.inherited(inherited).showing(devices) if devices else {}
    own = {"RUN_ID": str(run.id), "RUN_ATTEMPT": str(run.attempts)}
    env = {**inherited, "PATH": path, "PWD": run.cwd, **run.env, **visible, **own}
    if workspace and env.get("PYTHONPATH"):
        given = (os.path.normpath(Path(run.cwd, p)) for p in env["PYTHONPATH"].split(os.pathsep))
        env["PYTHONPATH"] = os.pathsep.join(map(workspace.counterpart, given))
    return env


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
            close(folder_of(run), run.attempts)


def _until_next_look(notice: float) -> float:
    """On the dot, so that all ranks are told before one of them has left."""
    return min(_CLOCK_EVERY, left) if (left := time_left() - notice) > 0 else _CLOCK_EVERY


def _supervise(
    order: dict[str, Any], log: int, stop: threading.Event, notice: float | None
) -> RunEnded:
    order["env"][MARK_VARIABLE] = secrets.token_hex(16)
    with subprocess.Popen(
        [sys.executable, str(_HERE / "supervisor.py")],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=log,
        start_new_session=True,  # it must outlive a launcher that is killed, to clean up after it
    ) as supervisor:
        assert supervisor.stdin and supervisor.stdout
        orders = supervisor.stdin

        def relay() -> None:
            with contextlib.suppress(OSError, ValueError), orders:
                orders.write(json.dumps(order).encode() + b"\n")
                orders.flush()
                # Again and again, since Slurm may move the end, and a handler may come late.
                while not stop.wait(None if notice is None else _until_next_look(notice)):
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
        return RunEnded(**json.loads(answer[-1]))
    except (IndexError, ValueError, TypeError):
        end_orphans(order["env"], leader)
        return RunEnded(None, interrupted=True, fault=_LOST_SUPERVISOR)
