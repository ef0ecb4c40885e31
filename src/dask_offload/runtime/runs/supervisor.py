"""The parent of one run's processes. A launcher runs it by path, so it imports nothing of ours.

It reads its order from stdin, and ends the whole tree when the command exits or stdin closes,
which is how a Stop and the death of the launcher both arrive. Any further line on stdin says that
the job's end is near. Its stderr is the run's log. On stdout it names the command's process, and
at last the outcome. Should it be killed, its launcher ends the tree with `end_orphans`.
"""

from __future__ import annotations

import contextlib
import ctypes
import json
import os
import select
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path

import psutil

_PR_SET_CHILD_SUBREAPER = 36
GRACE_SECONDS = 5
#: What a batch system may first send to each process of a job that it ends. LSF has the last two.
ENDING_SIGNALS = (signal.SIGTERM, signal.SIGINT, signal.SIGUSR2)
#: Has a value of its own in each attempt, which the attempt's processes inherit.
MARK_VARIABLE = "DASK_OFFLOAD_RUN_MARK"


def _signal_all(processes: list[psutil.Process], leader: int | None, number: int | None) -> bool:
    """Returns whether any process was left."""
    alive = False
    for process in processes:
        with contextlib.suppress(psutil.Error):
            if process.status() != psutil.STATUS_ZOMBIE:
                if number:
                    process.send_signal(number)
                alive = True
    # Orphans are not ours there, but stay in the group.
    if number and leader and sys.platform != "linux":
        with contextlib.suppress(OSError):
            os.killpg(leader, number)
    return alive


def _end_all(find: Callable[[], list[psutil.Process]], leader: int | None) -> None:
    give_up = time.monotonic() + GRACE_SECONDS
    alive = _signal_all(find(), leader, signal.SIGTERM)
    while alive and time.monotonic() < give_up + GRACE_SECONDS:
        time.sleep(0.05)
        alive = _signal_all(find(), leader, signal.SIGKILL if time.monotonic() > give_up else None)


def end_orphans(env: Mapping[str, str], leader: int | None) -> None:
    """End the processes of a command that was started with `env`, and has lost its supervisor.

    They have become ours. They are those in its session or with its mark, and their descendants.
    """
    known: set[psutil.Process] = set()

    def has_mark(process: psutil.Process) -> bool:
        return bool(process.environ().get(MARK_VARIABLE) == env[MARK_VARIABLE])

    def find() -> list[psutil.Process]:
        for process in psutil.Process().children(recursive=True):
            with contextlib.suppress(psutil.Error, OSError):
                if process not in known and (os.getsid(process.pid) == leader or has_mark(process)):
                    known.update([process, *process.children(recursive=True)])
        return list(known)

    _end_all(find, leader)


def _catches(process: psutil.Process, number: int) -> bool:
    with contextlib.suppress(OSError):
        for line in Path(f"/proc/{process.pid}/status").read_bytes().splitlines():
            if line.startswith(b"SigCgt:"):
                return bool(int(line.split()[1], 16) >> (number - 1) & 1)
    return False


def _catches_only_to_die(process: psutil.Process) -> bool:
    """With a trap on EXIT, bash catches every fatal signal. That hides whether it has a handler."""
    with contextlib.suppress(psutil.Error):
        return _catches(process, signal.SIGVTALRM) and Path(process.exe()).name == "bash"
    return False


def _topmost_catching(parent: psutil.Process, number: int) -> Iterator[psutil.Process]:
    with contextlib.suppress(psutil.Error):
        for child in parent.children():
            if not _catches(child, number):
                yield from _topmost_catching(child, number)
            elif _catches_only_to_die(child):
                yield from list(_topmost_catching(child, number)) or [child]
            else:
                yield child


def _give_notice() -> bool:
    """Returns whether any process got it.

    SIGUSR1 kills one that has no handler. One below a handler, such as a data loader, has only
    inherited it.
    """
    given = False
    for process in _topmost_catching(psutil.Process(), signal.SIGUSR1):
        with contextlib.suppress(psutil.Error):
            process.send_signal(signal.SIGUSR1)
            given = True
    return given


def _exit_code_once_over(leader: int) -> int | None:
    """Also reaps the orphans that we inherit."""
    code = None
    with contextlib.suppress(ChildProcessError):
        while (child := os.waitpid(-1, os.WNOHANG))[0]:
            if child[0] == leader:
                code = os.waitstatus_to_exitcode(child[1])
    return 128 - code if code and code < 0 else code


def _tell(news: object) -> None:
    with contextlib.suppress(BrokenPipeError):  # the launcher has died
        os.write(sys.stdout.fileno(), b"\n" + json.dumps(news).encode())


def main() -> dict[str, object]:
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    signals, wake = os.pipe()
    os.set_blocking(wake, False)
    signal.set_wakeup_fd(wake)
    interrupted: list[int] = []
    for each in ENDING_SIGNALS:
        signal.signal(each, lambda number, _: interrupted.append(number))
    signal.signal(signal.SIGCHLD, lambda *_: None)
    order = json.loads(sys.stdin.readline())
    try:
        command = subprocess.Popen(
            order["words"],
            cwd=order["cwd"],
            env=order["env"],
            stdin=subprocess.DEVNULL,
            stdout=sys.stderr,
            start_new_session=True,
        )
    except OSError as error:
        with contextlib.suppress(OSError):
            print(f"The run cannot start. {error.strerror}: {error.filename}", file=sys.stderr)
        return {"exit_code": 127 if isinstance(error, FileNotFoundError) else 126}
    _tell(command.pid)
    signalled = False
    while (code := _exit_code_once_over(command.pid)) is None and not interrupted:
        if signals in select.select([sys.stdin.fileno(), signals], [], [])[0]:
            os.read(signals, 4096)
        elif os.read(sys.stdin.fileno(), 4096):
            signalled = signalled or _give_notice()
        else:
            break
    finished = code is not None and not interrupted
    _end_all(lambda: psutil.Process().children(recursive=True), command.pid)
    late_code = _exit_code_once_over(command.pid)
    code = late_code if code is None else code
    return {"exit_code": code, "interrupted": not finished, "signalled": signalled}


if __name__ == "__main__":
    _tell(main())
