"""The threads that run tasks, each in the working folder of its notebook. Runs on a worker."""

# mypy: allow-untyped-calls

from __future__ import annotations

import contextlib
import ctypes
import functools
import os
import sys
import time
from collections.abc import Callable
from types import TracebackType
from typing import Any

from ..compat.helpers import ThreadPoolExecutor
from ..compat.worker import as_failure
from . import task_output

_CLONE_FS = 0x200
_libc = ctypes.CDLL(None)


def _in_folder(folder: str, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    # Linux can give a thread a working folder of its own. Where it will not, threads share one.
    if sys.platform == "linux":
        _libc.unshare(_CLONE_FS)
    with contextlib.suppress(OSError):  # the worker has reported that already
        os.chdir(folder)
    return function(*args, **kwargs)


def _without_exit(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """Dask lets these two end the worker, and then tries the task on three more."""
    began = time.time()
    try:
        return function(*args, **kwargs)
    except (SystemExit, KeyboardInterrupt) as stop:
        did = "raised KeyboardInterrupt"
        if isinstance(stop, SystemExit):
            did = f"called sys.exit({'' if stop.code is None else repr(stop.code)})"
        frames = stop.__traceback__
        while frames and frames.tb_next and _is_plumbing(frames):
            frames = frames.tb_next
    return as_failure(RuntimeError(f"The task {did}.").with_traceback(frames), began)


def _is_plumbing(entry: TracebackType) -> bool:
    package = str(entry.tb_frame.f_globals.get("__name__")).partition(".")[0]
    return package in ("dask", "distributed", __name__.partition(".")[0])


class TaskThreadPoolExecutor(ThreadPoolExecutor):  # Dask looks at the name
    """Runs each task in the working folder of its notebook. No task can end the worker."""

    def __init__(self, threads: int) -> None:
        super().__init__(threads, thread_name_prefix="Dask-Default-Threads")

    def submit(self, fn: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:  # type: ignore[override]
        output = task_output.current.get()
        if output and output.origin.folder:
            fn = functools.partial(_in_folder, output.origin.folder, fn)
        return super().submit(_without_exit, fn, *args, **kwargs)
