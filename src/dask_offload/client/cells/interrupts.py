"""Keep an interrupt from cutting our own steps in two. Runs in the user's kernel.

One may come at any moment: between submitting a task and keeping its future, say. So it waits,
except in the few calls that take long and can be dropped at any point.
"""

from __future__ import annotations

import contextlib
import signal
import threading
from collections.abc import Callable, Iterator
from typing import Any, TypeVar

T = TypeVar("T")

_is_pending = _is_allowed = False


def _in_main_thread() -> bool:
    return threading.current_thread() is threading.main_thread()


def _take(*_: object) -> None:
    if _is_allowed:
        raise KeyboardInterrupt
    put_off()


@contextlib.contextmanager
def handled_by(handler: Any) -> Iterator[None]:
    if not _in_main_thread():
        yield
        return
    earlier = signal.signal(signal.SIGINT, handler)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, earlier)


@contextlib.contextmanager
def held() -> Iterator[None]:
    """An interrupt is raised as the block ends, unless something in it has taken it."""
    try:
        with handled_by(_take):
            yield
    finally:
        came = take_pending()
    if came:
        raise KeyboardInterrupt


def put_off() -> None:
    global _is_pending
    _is_pending = True


def take_pending() -> bool:
    global _is_pending
    if came := _is_pending and _in_main_thread():
        _is_pending = False
    return came


def allowed_in(function: Callable[..., T], *args: Any) -> T:
    """Call it, and raise an interrupt that has come, or comes meanwhile."""
    __tracebackhide__ = True
    global _is_allowed
    if not _in_main_thread():
        return function(*args)
    was_allowed = _is_allowed
    try:
        _is_allowed = True
        if take_pending():
            raise KeyboardInterrupt
        return function(*args)
    finally:
        _is_allowed = was_allowed
