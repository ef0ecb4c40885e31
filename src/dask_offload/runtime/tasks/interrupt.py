"""Stop an offloaded call when the user interrupts the notebook. Runs on a worker."""

from __future__ import annotations

import ctypes
import threading

_threads: dict[str, int] = {}
_lock = threading.Lock()


class Interrupted(BaseException):
    """Raised in an interrupted call. Not a KeyboardInterrupt, which would end the worker."""


class Interruptible:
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
