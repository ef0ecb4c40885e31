"""The processes that cells have left at work, which would end with the job. Runs there.

One that the user's own code has started is at work for as long as it lives. One of a library's,
such as a pool's or a data loader's worker, is at work only while it computes.
"""

from __future__ import annotations

import contextlib
import functools
import multiprocessing.process
import os
import subprocess
import sys
import time
import traceback
from collections.abc import Callable, Iterator
from typing import Any

import psutil

from ...modules import is_own_module

_LOOK_SECONDS = 2
_READING_SECONDS = 0.5
_BUSY_SHARE = 0.1  # of a core
_LONGEST_NAME = 60
# These only pass a start on. A start that has no other caller is that of `%%bash --bg`.
_PASSING_ON = ("subprocess", "os", "asyncio", "threading", "multiprocessing.process", __name__)


def _is_started_by_user() -> bool:
    for frame, _ in traceback.walk_stack(sys._getframe()):
        name = str(frame.f_globals.get("__name__"))
        package = name.partition(".")[0]
        if name not in _PASSING_ON and package not in _PASSING_ON:
            return package in ("__main__", "IPython") or is_own_module(name)
    return True


def _describe(process: psutil.Process) -> str:
    words = process.cmdline()
    if words == psutil.Process().cmdline() or "--multiprocessing-fork" in words:
        return f"Python process {process.pid}"
    is_shell = words[1:2] == ["-c"] and words[0].endswith("sh")
    text = " ".join(" ".join(words[2:] if is_shell else words).split())
    return text if len(text) <= _LONGEST_NAME else f"{text[: _LONGEST_NAME - 1]}…"


def _family(process: psutil.Process) -> list[psutil.Process]:
    return [process, *process.children(recursive=True)]


class Children:
    """Make it before any cell runs, so that it sees who starts what."""

    def __init__(self) -> None:
        self._users: set[int] = set()
        self._readings: dict[psutil.Process, tuple[float, float, bool]] = {}  # when, CPU, busy
        self._found: list[str] = []
        self._looked = 0.0
        for kind, name in (
            (subprocess.Popen, "__init__"),
            (multiprocessing.process.BaseProcess, "start"),
        ):
            setattr(kind, name, self._noting(getattr(kind, name)))

    def _noting(self, start: Callable[..., None]) -> Callable[..., None]:
        @functools.wraps(start)
        def start_and_note(process: Any, /, *args: Any, **kwargs: Any) -> None:
            __tracebackhide__ = True
            start(process, *args, **kwargs)
            (self._users.add if _is_started_by_user() else self._users.discard)(process.pid)

        return start_and_note

    def at_work(self, *, afresh: bool = False) -> list[str]:
        """The command of each. Without `afresh`, as of a moment ago: a busy node has many."""
        if afresh or time.monotonic() > self._looked + _LOOK_SECONDS:
            self._look()
        if afresh and any(is_busy for _, _, is_busy in self._readings.values()):
            self._readings.clear()  # it may only have been new, or busy during the cell
            self._look()
            time.sleep(_READING_SECONDS)
            self._look()
        return sorted(set(self._found))

    def _look(self) -> None:
        self._found, self._looked, tops = [], time.monotonic(), dict(self._tops())
        self._readings = {each: was for each, was in self._readings.items() if each in tops}
        for process, is_users in tops.items():
            with contextlib.suppress(psutil.Error):
                is_alive = process.status() != psutil.STATUS_ZOMBIE
                if is_alive and (is_users or self._computes(process)):
                    self._found.append(_describe(process))

    def _tops(self) -> Iterator[tuple[psutil.Process, bool]]:
        """The first of each line of processes, and whether it is the user's."""
        ours = {each.pid: each for each in psutil.Process().children(recursive=True)}
        strays = {}  # what a shell has left behind, as after `command &`
        for pid in set(psutil.pids()) - {os.getpid(), *ours}:
            with contextlib.suppress(OSError, psutil.Error):
                if os.getsid(pid) == os.getpid():
                    strays[pid] = psutil.Process(pid)
        for pid, process in (ours | strays).items():
            with contextlib.suppress(psutil.Error):
                if pid in self._users or process.ppid() not in ours.keys() | strays.keys():
                    yield process, pid in self._users or pid in strays

    def _computes(self, process: psutil.Process) -> bool:
        """Until it has been watched for a while, it may."""
        now, used = time.monotonic(), sum(sum(e.cpu_times()[:4]) for e in _family(process))
        then, before, is_busy = self._readings.setdefault(process, (now, used, True))
        if now - then >= _READING_SECONDS:
            is_busy = used - before > _BUSY_SHARE * (now - then)
            self._readings[process] = now, used, is_busy
        return is_busy
