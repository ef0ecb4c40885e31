"""What the cluster is told of the user's notebook or script. Runs in that kernel or script."""

from __future__ import annotations

import contextvars
import functools
import os
import sys
from pathlib import Path
from typing import Any

from ..runtime import modules
from ..runtime.protocol.kernel import ShareFolders

_CELLS_REMEMBERED = 1000


def shell() -> Any:
    """IPython's shell, or None in a script."""
    ipython = sys.modules.get("IPython")
    return ipython and ipython.get_ipython()


def in_kernel() -> bool:
    return hasattr(shell(), "kernel")


class Cells:
    """Numbers the cells, and keeps each one's context, by which ipykernel places output."""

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
        """The context that puts output under that cell, or the current one if it is too old."""
        return self._contexts.get(cell, self._contexts[self.current]).copy()


@functools.cache
def cells() -> Cells:
    """This process's one `Cells`."""
    return Cells()


@functools.lru_cache(maxsize=1)
def _folders(working: str, path: tuple[object, ...]) -> ShareFolders:
    before, after = modules.own_additions(working)
    return ShareFolders(working, before, after)


def folders() -> ShareFolders:
    """The working folder and the additions to `sys.path`, as they are now."""
    try:
        working = os.getcwd()  # noqa: PTH109 (this runs for every task)
    except OSError:  # it was deleted
        working = str(Path.home())
    return _folders(working, tuple(sys.path))
