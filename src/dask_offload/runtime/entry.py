"""All that a kernel calls by name on a worker. Runs on a worker.

A kernel sends a small function that finds this module as `dask_offload_runtime.entry`.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from distributed import get_worker

from .compat.helpers import sync
from .compat.messaging import ask_scheduler
from .protocol.kernel import FetchCode
from .tasks import gpu_results, interrupt


def fetch_code(package: str) -> bytes:
    """A kernel's own copy of this package, which it has left with the scheduler."""
    worker = get_worker()
    packed: bytes = sync(worker.loop, ask_scheduler, worker, FetchCode(package))
    return packed


def call(token: str, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """Call a function so that an `Interrupt` with this token stops it."""
    with gpu_results.freeing_the_gpu(), interrupt.Interruptible(token):
        return function(*args, **kwargs)
