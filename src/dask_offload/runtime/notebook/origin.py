"""Which notebook and cell a task came from. It travels with the task, as an annotation."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, NamedTuple

ANNOTATION = "offload"


class Origin(NamedTuple):
    client: str
    cell: int | None = None  # None for a plain distributed.Client, which tells us nothing
    wants_output: bool = True
    folder: str | None = None
    log_levels: tuple[tuple[str, int], ...] = ()


def origin_of(annotations: Mapping[str, Any] | None) -> Origin | None:
    fields = (annotations or {}).get(ANNOTATION)
    return Origin(*fields) if fields else None
