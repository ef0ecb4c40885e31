"""How the threads that serve a notebook's cells share its variables. Runs in the user's kernel.

A background cell has a thread. One thread at a time has the turn, which it needs to touch what we
know of the variables, and which it gives up whenever it waits. The user's own code needs no turn.

A lull is when no thread is at work, whether on the user's code or on ours. Objects then stand
still, and can be written to the store.
"""

from __future__ import annotations

import contextlib
import threading
import time
from collections.abc import Iterator

_turn, _lull = threading.Lock(), threading.Lock()
_depths: dict[int, int] = {}
_working: set[int] = set()
_last_work = 0.0


def take() -> None:
    if not (depth := _depths.get(threading.get_ident(), 0)):
        _turn.acquire()
    _depths[threading.get_ident()] = depth + 1


def give_back() -> None:
    if (depth := _depths.pop(threading.get_ident())) > 1:
        _depths[threading.get_ident()] = depth - 1
    else:
        _turn.release()


@contextlib.contextmanager
def given_up() -> Iterator[None]:
    """For a wait. No interrupt may be raised as it ends."""
    __tracebackhide__ = True
    if depth := _depths.pop(threading.get_ident(), 0):
        _turn.release()
    try:
        yield
    finally:
        if depth:
            _turn.acquire()
            _depths[threading.get_ident()] = depth


def set_working(is_working: bool) -> bool:
    """For this thread. Returns whether it was."""
    global _last_work
    was_working, _last_work = threading.get_ident() in _working, time.monotonic()
    (_working.add if is_working else _working.discard)(threading.get_ident())
    if is_working:
        with _lull:  # whoever uses it gives way
            pass
    return was_working


@contextlib.contextmanager
def resting() -> Iterator[None]:
    """For a long wait, in which this thread changes nothing."""
    __tracebackhide__ = True
    was_working = set_working(False)
    try:
        yield
    finally:
        set_working(was_working)


@contextlib.contextmanager
def lull(seconds: float) -> Iterator[None]:
    """Wait for one that has lasted so long. Leave it soon after `is_over`."""
    while True:
        with _lull:
            if not _working and time.monotonic() > _last_work + seconds:
                yield
                return
        time.sleep(seconds / 2)


def is_over() -> bool:
    return bool(_working)
