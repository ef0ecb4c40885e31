"""Let the notebook's interrupt reach the code that it is waiting for, as it would at home."""

from __future__ import annotations

import ctypes
import threading
from collections.abc import Callable
from typing import Any

_threads: dict[str, int] = {}
_lock = threading.Lock()


class Interrupted(BaseException):
    """Not a KeyboardInterrupt, which would end the worker."""


def call(token: str, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    try:
        _threads[token] = threading.get_ident()
        return function(*args, **kwargs)
    finally:
        with _lock:
            _threads.pop(token, None)


def interrupt(token: str) -> None:
    """It takes effect when that thread next runs Python code."""
    with _lock:
        if thread := _threads.pop(token, None):
            raise_in = ctypes.pythonapi.PyThreadState_SetAsyncExc
            raise_in(ctypes.c_ulong(thread), ctypes.py_object(Interrupted))
