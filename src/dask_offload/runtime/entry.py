"""All that a kernel calls by name on a worker. Runs on a worker.

A kernel sends a small function that finds this module as `dask_offload_runtime.entry`, so kernels
of other releases depend on these names. Those of protocol version 0 use `cell` and `interrupting`.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from .notebook import cell, interrupt


def run_cell(request: bytes) -> bytes:
    """Take a pickled `RunCell`, and return a pickled `CellRan` or `CellRefused`."""
    return cell.run(request)


def call(token: str, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """Call a function so that an `Interrupt` with this token stops it."""
    with interrupt.Interruptible(token):
        return function(*args, **kwargs)
