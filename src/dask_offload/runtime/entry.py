"""An offloaded call on its worker: all that a kernel calls by name there, and its interrupt.

A kernel sends a small function that finds this module as `dask_offload_runtime.entry`.
"""

from __future__ import annotations

import ctypes
import threading
from collections.abc import Callable
from typing import Any

from distributed import get_worker

from .compat.helpers import sync
from .compat.messaging import ask_scheduler
from .protocol.kernel import FetchCode
from .tasks import gpu_results

_threads: dict[str, int] = {}
_lock = threading.Lock()


class Interrupted(BaseException):
    """Raised in an interrupted call. Not a KeyboardInterrupt, which would end the worker."""


class _Interruptible:
    """Within this context, `interrupt(token)` raises `Interrupted` in the thread that entered."""

    def __init__(self, token: str) -> None:
        self._token = token

    def __enter__(self) -> None:
        _threads[self._token] = threading.get_ident()

    def __exit__(self, *_: object) -> None:
        with _lock:
            _threads.pop(self._token, None)


def interrupt(token: str) -> None:
    """Stop the call with this token. It takes effect when that thread next runs Python code."""
    with _lock:
        if thread := _threads.pop(token, None):
            raise_in = ctypes.pythonapi.PyThreadState_SetAsyncExc
            raise_in(ctypes.c_ulong(thread), ctypes.py_object(Interrupted))


def fetch_code(package: str) -> bytes:
    """A kernel's own copy of this package, which it has left with the scheduler."""
    worker = get_worker()
    packed: bytes = sync(worker.loop, ask_scheduler, worker, FetchCode(package))
    return packed


def call(token: str, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """Call a function so that an `Interrupt` with this token stops it."""
    with gpu_results.freeing_the_gpu(), _Interruptible(token):
        return function(*args, **kwargs)
