"""Which notebook and cell a task came from, and notebooks' folders on `sys.path`.

The scheduler adds the origin to each task as an annotation, and the worker reads it.
"""

from __future__ import annotations

import contextlib
import os
from collections.abc import Mapping
from typing import Any, NamedTuple

from distributed import Worker, WorkerPlugin

from .. import modules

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


class Folders(WorkerPlugin):
    """Notebooks' folders. A plugin, because a new worker sets those up before it loads tasks."""

    name = "offload-folders"

    def __init__(self, working: str, before: list[str], after: list[str]) -> None:
        self.working, self.before, self.after = working, before, after

    def apply(self) -> None:
        """Extend this process's `sys.path`, and enter the working folder."""
        modules.extend_path(self.before, self.after)
        with contextlib.suppress(OSError):  # a node that cannot see it says so with its first task
            os.chdir(self.working)

    def setup(self, worker: Worker) -> None:
        self.apply()
