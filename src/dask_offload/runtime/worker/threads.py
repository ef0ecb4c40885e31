"""The threads that run tasks, each in the working folder of its notebook. Runs on a worker."""

# mypy: allow-untyped-calls

from __future__ import annotations

import contextlib
import ctypes
import os
import sys
from collections.abc import Callable
from typing import Any

from ..compat.helpers import ThreadPoolExecutor
from ..notebook import task_output

_CLONE_FS = 0x200
_libc = ctypes.CDLL(None)


def _in_folder(folder: str, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    # Linux can give a thread a working folder of its own. Where it will not, threads share one.
    if sys.platform == "linux":
        _libc.unshare(_CLONE_FS)
    with contextlib.suppress(OSError):  # the worker has reported that already
        os.chdir(folder)
    return function(*args, **kwargs)


class TaskThreadPoolExecutor(ThreadPoolExecutor):  # Dask looks at the name
    """Runs each task in the working folder of its notebook."""

    def __init__(self, threads: int) -> None:
        super().__init__(threads, thread_name_prefix="Dask-Default-Threads")

    def submit(self, fn: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:  # type: ignore[override]
        output = task_output.current.get()
        if output and output.origin.folder:
            return super().submit(_in_folder, output.origin.folder, fn, *args, **kwargs)
        return super().submit(fn, *args, **kwargs)
