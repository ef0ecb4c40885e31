"""`entry.call`, by the name that kernels of protocol version 0 look up. Runs on a worker."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from .notebook import interrupt


def call(token: str, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """Not an alias, since those kernels hide this frame from tracebacks by its file's name."""
    with interrupt.Interruptible(token):
        return function(*args, **kwargs)
