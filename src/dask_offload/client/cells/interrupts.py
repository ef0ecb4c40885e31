"""Keep an interrupt from cutting our own steps in two. Runs in the user's kernel.

One may come at any moment: between asking for a lease and noting that, say. So it waits,
except in the few calls that take long and can be dropped at any point. To cancel a background
cell is to give its thread such an interrupt.
"""

from __future__ import annotations

import _signal  # type: ignore[import-not-found]
import _thread
import functools
import signal
import threading
import time
from collections.abc import Callable
from types import FrameType
from typing import Any, ParamSpec, TypeVar

from . import turns

P = ParamSpec("P")
T = TypeVar("T")

_pending: set[threading.Thread] = set()
_is_allowed = False
_spared: FrameType | None = None
_LOOK_SECONDS = 0.05
_AGAIN_SECONDS = 0.005
# `signal.signal` takes ten times as long, to find no enum for a function. Each cell has six calls.
_set_handler: Callable[[int, Any], Any] = _signal.signal
_LOCKING = {
    method.__code__
    for name, method in vars(threading.Condition).items()
    if name in ("__enter__", "__exit__", "_release_save", "_acquire_restore", "_is_owned", "notify")
}


def _in_main_thread() -> bool:
    return threading.current_thread() is threading.main_thread()


def _take(_: int, frame: FrameType | None) -> None:
    """Raised just as `threading` takes or frees a lock, it would leave that held for good."""
    global _spared
    spared, _spared = _spared, None
    if not _is_allowed:
        put_off()
    elif frame and frame.f_code in _LOCKING and frame is not spared:
        _spared = frame  # if it is still there then, it waits for the lock
        _thread.start_new_thread(_interrupt_again, ())
    else:
        raise KeyboardInterrupt


def _interrupt_again() -> None:
    time.sleep(_AGAIN_SECONDS)
    signal.pthread_kill(threading.main_thread().ident or 0, signal.SIGINT)


class handled_by:
    """No generator, whose context sets an error's traceback, which a frozen error refuses."""

    def __init__(self, handler: Any) -> None:
        self._handler = handler

    def __enter__(self) -> None:
        if _in_main_thread():
            self._earlier = _set_handler(signal.SIGINT, self._handler)

    def __exit__(self, error: object, *_: object) -> None:
        if _in_main_thread():
            _set_handler(signal.SIGINT, self._earlier)


class held(handled_by):
    """For our own steps. An interrupt is raised as the block ends, unless it has been taken."""

    def __init__(self) -> None:
        super().__init__(_take)

    def __enter__(self) -> None:
        super().__enter__()
        self._was_working = turns.set_working(True)
        turns.take()

    def __exit__(self, error: object, *_: object) -> None:
        turns.give_back()
        turns.set_working(self._was_working)
        super().__exit__(error)
        if take_pending() and error is None:
            raise KeyboardInterrupt


def held_in(function: Callable[P, T]) -> Callable[P, T]:
    """`held`, as a decorator."""

    @functools.wraps(function)
    def call(*args: P.args, **kwargs: P.kwargs) -> T:
        __tracebackhide__ = True
        with held():
            return function(*args, **kwargs)

    return call


def put_off(thread: threading.Thread | None = None) -> None:
    _pending.add(thread or threading.current_thread())


def is_pending(thread: threading.Thread) -> bool:
    return thread in _pending


def take_pending() -> bool:
    if came := bool(_pending) and threading.current_thread() in _pending:
        _pending.discard(threading.current_thread())
    return came


def wait_until(condition: Callable[[], object]) -> None:
    """For what another thread does. Raises an interrupt."""
    __tracebackhide__ = True
    while not condition():
        with turns.resting(), turns.given_up():
            while not (condition() or is_pending(threading.current_thread())):
                time.sleep(_LOOK_SECONDS)
        if take_pending():
            raise KeyboardInterrupt


def allowed_in(function: Callable[..., T], *args: Any) -> T:
    """Call it, and raise an interrupt that has come, or comes meanwhile."""
    __tracebackhide__ = True
    global _is_allowed
    if not _in_main_thread():
        if take_pending():
            raise KeyboardInterrupt
        return function(*args)
    was_allowed = _is_allowed
    try:
        _is_allowed = True
        if take_pending():
            raise KeyboardInterrupt
        return function(*args)
    finally:
        _is_allowed = was_allowed
