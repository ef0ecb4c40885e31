"""The parent of one run's processes. A worker runs it by path, so it imports nothing of ours.

It reads its order from stdin, and ends the whole tree when the command exits or stdin closes,
which is how a Stop and the death of the worker both arrive. Its stderr is the run's log.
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

import psutil

_PR_SET_CHILD_SUBREAPER = 36
_GRACE_SECONDS = 5


def _signal_tree(leader: int, number: int | None) -> bool:
    """Returns whether any process was left."""
    alive = False
    for process in psutil.Process().children(recursive=True):
        with contextlib.suppress(psutil.Error):
            if process.status() != psutil.STATUS_ZOMBIE:
                if number:
                    process.send_signal(number)
                alive = True
    if number and sys.platform != "linux":  # orphans are not ours there, but stay in the group
        with contextlib.suppress(OSError):
            os.killpg(leader, number)
    return alive


def _end_tree(leader: int) -> None:
    give_up = time.monotonic() + _GRACE_SECONDS
    alive = _signal_tree(leader, signal.SIGTERM)
    while alive and time.monotonic() < give_up + _GRACE_SECONDS:
        time.sleep(0.05)
        alive = _signal_tree(leader, signal.SIGKILL if time.monotonic() > give_up else None)


def _exit_code_once_over(leader: int) -> int | None:
    """Also reaps the orphans that we inherit."""
    code = None
    with contextlib.suppress(ChildProcessError):
        while (child := os.waitpid(-1, os.WNOHANG))[0]:
            if child[0] == leader:
                code = os.waitstatus_to_exitcode(child[1])
    return 128 - code if code and code < 0 else code


def main() -> dict[str, object]:
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    signals, wake = os.pipe()
    os.set_blocking(wake, False)
    signal.set_wakeup_fd(wake)
    interrupted: list[int] = []
    signal.signal(signal.SIGTERM, lambda number, _: interrupted.append(number))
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
    while (code := _exit_code_once_over(command.pid)) is None and not interrupted:
        if signals not in select.select([sys.stdin.fileno(), signals], [], [])[0]:
            break
        os.read(signals, 4096)
    finished = code is not None and not interrupted
    _end_tree(command.pid)
    late_code = _exit_code_once_over(command.pid)
    return {"exit_code": late_code if code is None else code, "interrupted": not finished}


if __name__ == "__main__":
    with contextlib.suppress(BrokenPipeError):  # the worker has died
        os.write(sys.stdout.fileno(), b"\n" + json.dumps(main()).encode())
