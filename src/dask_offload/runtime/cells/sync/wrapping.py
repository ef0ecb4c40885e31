"""Put a step of ours around a library's function. For both sides."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any


def wrap(owner: Any, name: str, wrapper: Callable[..., Any]) -> None:
    """`wrapper` is given the real function first. `owner` is a module or a class."""
    real = getattr(owner, name)

    @functools.wraps(real)
    def wrapped(*args: Any, **kwargs: Any) -> Any:
        __tracebackhide__ = True
        return wrapper(real, *args, **kwargs)

    setattr(owner, name, wrapped)
