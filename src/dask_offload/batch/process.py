"""Start and end detached processes on this host: schedulers and Local jobs. These calls block."""

import contextlib
import os
import signal
import subprocess
import time
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import IO

import psutil
from pydantic import BaseModel

# A process that an earlier server started is not our child, so its exit code is lost.
_children: dict[int, subprocess.Popen[bytes]] = {}


class ProcessId(BaseModel):
    """Pids are reused, so one names a process only together with its start, on its own host."""

    pid: int
    seconds_after_boot: float


def _seconds_after_boot(process: psutil.Process) -> float:
    """When a process started, counted from boot, so that setting the clock does not change it."""
    boot = psutil.boot_time()
    return process.create_time() - boot


@contextlib.contextmanager
def open_log(log: Path) -> Iterator[IO[bytes]]:
    with log.open("ab") as output:  # appending, so that the log can be shortened while it is open
        output.truncate(0)
        yield output


def spawn(
    argv: Sequence[str],
    variables: Mapping[str, str],
    cwd: Path,
    output: IO[bytes],
    descriptors: Sequence[int] = (),
) -> ProcessId:
    """Start a process in a session of its own, so that it can outlive Jupyter."""
    child = subprocess.Popen(
        argv,
        env=variables,
        cwd=cwd,
        stdin=subprocess.DEVNULL,
        stdout=output,
        stderr=output,
        start_new_session=True,
        pass_fds=descriptors,
    )
    began = _seconds_after_boot(psutil.Process(child.pid))
    _children[child.pid] = child
    return ProcessId(pid=child.pid, seconds_after_boot=began)


def is_alive(identity: ProcessId) -> bool:
    try:
        process = psutil.Process(identity.pid)
        same = abs(_seconds_after_boot(process) - identity.seconds_after_boot) < 1.5
        return same and process.status() != psutil.STATUS_ZOMBIE
    except psutil.Error:
        return False


def reap(identity: ProcessId) -> int | None:
    """Kill what is left of a process's group.

    Returns its exit code, or minus its signal, or None if that is not known.
    """
    child = _children.pop(identity.pid, None)
    if child is None:
        return None
    # Until it is waited for, its pid cannot be reused, so this group is still its own.
    _signal_group(identity.pid, signal.SIGKILL)
    return child.wait()


def _signal_group(leader: int, number: int) -> None:
    with contextlib.suppress(ProcessLookupError, PermissionError):
        os.killpg(leader, number)


def end(identities: Sequence[ProcessId], patience: float = 5) -> None:
    """End each process and its group: first by asking, then by force."""
    for number in (signal.SIGTERM, signal.SIGKILL):
        for identity in filter(is_alive, identities):
            _signal_group(identity.pid, number)
        give_up = time.monotonic() + patience
        while any(map(is_alive, identities)) and time.monotonic() < give_up:
            time.sleep(0.02)
