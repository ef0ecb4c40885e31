"""Which notebook and cell a task came from.

The scheduler adds it to each task as an annotation, and the worker reads it.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, NamedTuple

ANNOTATION = "offload"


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
