"""Interrupt a cell in time to keep what it has done, when its job is about to end. Runs there."""

from __future__ import annotations

import contextlib
import math
import os
import signal
import threading
import time
from collections.abc import Callable
from pathlib import Path

import psutil

from ...task import DEADLINE_FILE_VARIABLE, DEADLINE_VARIABLE, read_deadline, write_deadline
from ..sync.kinds import devices
from .inbox import Inbox

WALLTIME = "its job is about to reach its walltime"
#: A cell that uses what the job's end will take may still run, until this share of the margin.
LAST_CHANCE = 0.5

_LOOK_SECONDS = 0.2
_BYTES_A_SECOND = 100e6  # what a busy shared file system, or the way home, can be trusted with
_MOST_PATIENCE = 30  # with a cell that has caught the first interrupt
# A job that lives this long after its deadline was suspended, and its new one is on the way.
_OVERDUE_SECONDS = 60


def margin(walltime: float, size: int) -> float:
    """How long before its job's end a cell is interrupted, where its kernel has that many bytes."""
    return min(walltime / 2, min(max(walltime / 10, 10), 120) + size / _BYTES_A_SECOND)


class Ending:
    """Watches the walltime, and makes `time_left()` count to the interrupt, in children too.

    `save_the_rest` is called on a thread, for a cell that goes on after the interrupt.
    """

    def __init__(
        self, inbox: Inbox, is_running: Callable[[], bool], save_the_rest: Callable[[], object]
    ) -> None:
        self._inbox, self._is_running, self._save_the_rest = inbox, is_running, save_the_rest
        self._jobs_file = Path(os.environ[DEADLINE_FILE_VARIABLE])
        self._file = self._jobs_file.with_name(f"deadline-{os.getpid()}")
        self._deadline, self._margin = float(os.environ.get(DEADLINE_VARIABLE, math.inf)), 0.0
        self._job_began = float(os.environ.get("DASK_OFFLOAD_STARTED") or time.time())
        self._second_at = math.inf
        self._share = 1.0  # of the margin that is left when the latest cell is interrupted
        self.interrupted: str | None = None  # why it has interrupted the latest cell
        self.interrupts = True
        self._follow_deadline()
        os.environ[DEADLINE_FILE_VARIABLE] = str(self._file)
        threading.Thread(target=self._watch, daemon=True, name="offload").start()

    def is_late(self, share: float = 1) -> bool:
        """Whether no more than that share of the margin is left."""
        return -share * self._margin <= time.time() - self._deadline < _OVERDUE_SECONDS

    def begin_cell(self) -> None:
        self.interrupted, self._second_at = None, math.inf
        self._share = LAST_CHANCE if self.is_late() else 1

    def _follow_deadline(self) -> None:
        with contextlib.suppress(OSError, ValueError):
            self._deadline = read_deadline(self._jobs_file)
        if self._deadline < math.inf:
            size = psutil.Process().memory_info().rss + (devices.memory_in_use() or 0)
            # It never shrinks, or a cell could begin after the last was interrupted.
            self._margin = max(self._margin, margin(self._deadline - self._job_began, size))
        write_deadline(self._file, self._deadline - self._share * self._margin)

    def _watch(self) -> None:
        while True:
            time.sleep(_LOOK_SECONDS)
            with contextlib.suppress(Exception):  # such as a PyTorch that is half imported
                self._follow_deadline()
            ordered = self._inbox.why_ending
            if ordered:  # its launcher waits for all but the cell's own code
                self._inbox.tell_launcher(is_saving=not self._is_running())
            why = ordered or (WALLTIME if self.is_late(self._share) else None)
            if not (why and self.interrupts and self._is_running()):
                continue
            if not self.interrupted:
                patience = (
                    _MOST_PATIENCE
                    if ordered
                    else min(self._share * self._margin / 2, _MOST_PATIENCE)
                )
                self.interrupted, self._second_at = why, time.monotonic() + patience
                interrupt()
            elif time.monotonic() > self._second_at:
                self._second_at = math.inf
                interrupt()
                self._save_the_rest()


def interrupt() -> None:
    """As Jupyter does, with the cell's children. Any thread may take the first signal."""
    os.killpg(0, signal.SIGINT)
    signal.pthread_kill(threading.main_thread().ident or 0, signal.SIGURG)
