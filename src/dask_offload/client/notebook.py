"""What the cluster is told of the notebook or script that a client lives in."""

from __future__ import annotations

import contextvars
import functools
import logging
import os
import sys
from pathlib import Path
from typing import Any

from ..runtime.notebook import modules
from ..runtime.protocol.kernel import ShareFolders

_CELLS_REMEMBERED = 1000
_DASKS_LOGGERS = ("distributed", "tornado", "bokeh", "asyncio", "traitlets", "IPKernelApp")


def shell() -> Any:
    """IPython's, or None in a script."""
    ipython = sys.modules.get("IPython")
    return ipython and ipython.get_ipython()


def in_kernel() -> bool:
    return hasattr(shell(), "kernel")


class Cells:
    """ipykernel finds the cell that output belongs to in a context variable, so we keep those."""

    def __init__(self) -> None:
        self.current = 0
        self._contexts = {0: contextvars.copy_context()}
        if shell():
            shell().events.register("pre_run_cell", self._begin)

    def _begin(self, *_: object) -> None:
        self._contexts[self.current + 1] = contextvars.copy_context()
        self.current += 1
        self._contexts.pop(self.current - _CELLS_REMEMBERED, None)

    def context(self, cell: int) -> contextvars.Context:
        return self._contexts.get(cell, self._contexts[self.current]).copy()


@functools.cache
def cells() -> Cells:
    return Cells()


@functools.lru_cache(maxsize=1)
def _folders(working: str, path: tuple[object, ...]) -> ShareFolders:
    before, after = modules.own_additions(working)
    return ShareFolders(working, before, after)


def folders() -> ShareFolders:
    try:
        working = os.getcwd()  # noqa: PTH109 (this runs for every task)
    except OSError:  # it was deleted
        working = str(Path.home())
    return _folders(working, tuple(sys.path))


def log_levels() -> tuple[tuple[str, int], ...]:
    loggers = [("", logging.root), *logging.root.manager.loggerDict.copy().items()]
    return tuple(
        (name, level)
        for name, logger in loggers
        if (level := getattr(logger, "level", 0)) and not name.startswith(_DASKS_LOGGERS)
    )
