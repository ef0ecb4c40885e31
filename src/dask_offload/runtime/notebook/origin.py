"""Which notebook and cell a task came from.

The scheduler adds it to each task as an annotation, and the worker reads it.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, NamedTuple

ANNOTATION = "offload"
_OTHERS_LOGGERS = ("distributed", "tornado", "bokeh", "asyncio", "traitlets", "IPKernelApp")


class Origin(NamedTuple):
    """A task's client and cell, with the folder and log levels that the task should have."""

    client: str
    cell: int | None = None  # None for a plain distributed.Client, which tells us nothing
    wants_output: bool = True
    folder: str | None = None
    log_levels: tuple[tuple[str, int], ...] = ()


def origin_of(annotations: Mapping[str, Any] | None) -> Origin | None:
    """The origin among a task's annotations, if it has one."""
    fields = (annotations or {}).get(ANNOTATION)
    return Origin(*fields) if fields else None


def log_levels(logging: Any) -> tuple[tuple[str, int], ...]:
    """The levels that the user has set on loggers. The root logger's name is empty."""
    loggers = [("", logging.root), *logging.root.manager.loggerDict.copy().items()]
    return tuple(
        (name, level)
        for name, logger in loggers
        if (level := getattr(logger, "level", 0)) and not name.startswith(_OTHERS_LOGGERS)
    )
