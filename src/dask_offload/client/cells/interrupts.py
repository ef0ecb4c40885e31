"""Keep an interrupt from cutting our own steps in two. Runs in the user's kernel.

One may come at any moment: between asking for a lease and noting that, say. So it waits,
except in the few calls that take long and can be dropped at any point.
"""

from __future__ import annotations

import functools
import signal
import threading
from collections.abc import Callable
from typing import Any, ParamSpec, TypeVar

P = ParamSpec("P")
T = TypeVar("T")

_is_pending = _is_allowed = False


def _in_main_thread() -> bool:
    return threading.current_thread() is threading.main_thread()


def _take(*_: object) -> None:
    if _is_allowed:
        raise KeyboardInterrupt
    put_off()


class handled_by:
    """No generator, whose context sets an error's traceback, which a frozen error refuses."""

    def __init__(self, handler: Any) -> None:
        self._handler = handler

    def __enter__(self) -> None:
        if _in_main_thread():
            self._earlier = signal.signal(signal.SIGINT, self._handler)

    def __exit__(self, error: object, *_: object) -> None:
        if _in_main_thread():
            signal.signal(signal.SIGINT, self._earlier)


class held(handled_by):
    """An interrupt is raised as the block ends, unless something in it has taken it."""

    def __init__(self) -> None:
        super().__init__(_take)

    def __exit__(self, error: object, *_: object) -> None:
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
