"""Show what tasks print, log and warn, under the cell that submitted them. Runs in the kernel."""

from __future__ import annotations

import functools
import logging
import sys
import warnings
from collections.abc import Iterable
from typing import Any

from ..runtime.protocol.kernel import Output, Piece
from . import notebook


def say(text: str) -> None:
    """Print a line of our own, marked apart from the user's output."""
    sys.stdout.flush()  # or it could land inside one of theirs
    print(f"[dask-offload] {text}", file=sys.stderr, flush=True)


@functools.cache
def _category(module: str, name: str) -> type[Warning]:
    found = getattr(sys.modules.get(module), name, None)
    if isinstance(found, type) and issubclass(found, Warning):
        # Its own constructor may want other arguments than a text.
        return type(name, (found,), {"__init__": Warning.__init__, "__str__": Warning.__str__})
    return type(name, (UserWarning,), {})


class Printer:
    """Replays tasks' output through this process's own streams, loggers and warning filters."""

    def __init__(self) -> None:
        self._open_line: tuple[int, str, str] | None = None  # the cell, task and stream
        self._warned: dict[int, dict[Any, Any]] = {}

    def receive(self, output: Output) -> None:
        notebook.cells().context(output.cell).run(
            self._show, output.cell, output.task, output.pieces
        )

    def _show(self, cell: int, task: str, pieces: Iterable[Piece]) -> None:
        for kind, text, details in pieces:
            self._end_open_line((cell, task, kind), text)
            if kind in ("stdout", "stderr"):
                self._write(kind, text)
                self._open_line = None if text.endswith("\n") else (cell, task, kind)
            elif kind == "log":
                record = logging.makeLogRecord({**details, "msg": text.removesuffix("\n")})
                logging.getLogger(record.name).handle(record)
            elif kind == "warning":
                self._warn(cell, text, *details)
            else:
                say(text)

    def _write(self, kind: str, text: str) -> None:
        stream = getattr(sys, kind)
        stream.write(text)
        if not notebook.in_kernel():  # there each piece would be a message, which Jupyter limits
            stream.flush()

    def _end_open_line(self, writer: tuple[int, str, str], text: str) -> None:
        """Bars of several tasks share one line. Other text does not run on from another's."""
        line, self._open_line = self._open_line, None
        if line and line != writer and line[0] == writer[0] and not text.startswith("\r"):
            self._write(line[2], "\n")

    def _warn(
        self, cell: int, text: str, message: str, kind: tuple[str, str], file: str, line: int
    ) -> None:
        """Through the notebook's own filters, and once a cell however many tasks raise it."""
        registry = self._warned.setdefault(cell, {})
        try:
            warnings.warn_explicit(message, _category(*kind), file, line, registry=registry)
        except Warning:  # a filter makes it an error, but the task has gone on
            self._write("stderr", text)
