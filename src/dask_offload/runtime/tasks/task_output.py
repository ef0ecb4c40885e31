"""Copy what each task prints, logs and warns, for the cell that submitted it. Runs on a worker.

The job's log gets all of it too.
"""

from __future__ import annotations

import contextlib
import logging
import os
import re
import sys
import threading
import warnings
from collections.abc import Iterable
from contextvars import ContextVar
from typing import Any, TextIO

from ..protocol.kernel import Piece
from .origin import Origin

#: More than this between two sends is a flood, which only the log keeps.
_MOST_CHARACTERS = 400_000
_LINE_COST = 100

# tqdm draws a second bar by moving down and up again, which a notebook cannot do.
_CURSOR_TRIP = re.compile(r"(?<!\n)\n+(\r[^\n\x1b]*)(?:\x1b\[A)+")
_RECORD_FIELDS = ("name", "levelno", "levelname", "pathname", "filename", "module", "lineno")


def _sendable(text: str) -> str:
    return text.encode(errors="backslashreplace").decode()


def _last_drawing(line: str) -> str:
    first, last = line.find("\r"), line.rstrip("\r").rfind("\r")
    return line[:first] + line[last:] if last > first else line


def _tidied(text: str) -> str:
    """Without the drawings of a progress bar that a later one covers. It takes linear time."""
    if "\r" not in text:
        return text
    return "\n".join(map(_last_drawing, _CURSOR_TRIP.sub(r"\1", text).split("\n")))


class TaskOutput:
    """One task's output that has not been sent yet."""

    def __init__(self, origin: Origin) -> None:
        self.origin = origin
        self._lock = threading.RLock()  # a signal handler or a finalizer may print
        self._pieces: list[tuple[str, list[str], Any]] = []
        self._size = 0
        self._grew = False

    def add(self, kind: str, text: str, details: object = None) -> None:
        if not self.origin.wants_output:
            return
        with self._lock:
            self._grew = True
            room = _MOST_CHARACTERS - self._size
            self._size += len(text) + _LINE_COST * text.count("\n")
            if room > 0:
                if details is None and self._pieces and self._pieces[-1][0] == kind:
                    self._pieces[-1][1].append(text[:room])
                else:
                    self._pieces.append((kind, [text[:room]], details))

    def take(self, *, finished: bool) -> tuple[list[Piece], bool]:
        """What has come since the last call, and whether some of it was dropped."""
        with self._lock:
            pieces = [(kind, "".join(parts), details) for kind, parts, details in self._pieces]
            flooded, growing = self._size > _MOST_CHARACTERS, self._grew
            self._pieces, self._size, self._grew = [], 0, False
            if pieces and pieces[-1][2] is None and growing and not (finished or flooded):
                # Half a line waits one turn for its other half, so that tasks' lines do not mix.
                kind, text, _ = pieces[-1]
                rest = text.rpartition("\n")[2]
                if rest and "\r" not in rest and len(rest) < _LINE_COST:
                    pieces[-1] = (kind, text[: -len(rest)], None)
                    self._pieces.append((kind, [rest], None))
        tidy = ((kind, _sendable(_tidied(text)), details) for kind, text, details in pieces)
        return [piece for piece in tidy if piece[1] or piece[2]], flooded


current: ContextVar[TaskOutput | None] = ContextVar("offload_output", default=None)


class Capture:
    """Takes over streams, logging and warnings. Make it on the worker's own thread."""

    def __init__(self) -> None:
        self.running: dict[Any, TaskOutput] = {}
        self._pid, self._thread = os.getpid(), threading.get_ident()
        self._last: Origin | None = None
        self.log = sys.stderr
        sys.stdout = _Tee(self, sys.stdout, "stdout")
        sys.stderr = _Tee(self, sys.stderr, "stderr")
        # Only where a task has set up no handler: one that it has writes to the streams above.
        logging.lastResort = _LastResort(self)
        warnings.showwarning = self._show_warning

    def output(self) -> TaskOutput | None:
        """Where the calling thread's output belongs, or None where that is no known task."""
        if os.getpid() != self._pid:
            return None  # a task's child, from which nothing would be sent
        if (output := current.get()) or threading.get_ident() == self._thread:
            return output
        # A thread that a task started. Whose it is, is plain only while one cell's tasks run.
        running = list(self.running.values())
        return running[0] if len({each.origin for each in running}) == 1 else None

    def enter(self, origin: Origin) -> None:
        """Log and warn as that notebook would."""
        if origin == self._last:
            return
        for name, _ in self._last.log_levels if self._last else ():
            logging.getLogger(name).setLevel(logging.NOTSET if name else logging.WARNING)
        for name, level in origin.log_levels:
            logging.getLogger(name).setLevel(level)
        # Any change of the filters makes Python forget which warnings it has shown already.
        warnings.filterwarnings("default", category=_NeverRaised, append=True)
        self._last = origin

    def _show_warning(
        self,
        message: Warning | str,
        category: type[Warning],
        filename: str,
        lineno: int,
        file: TextIO | None = None,
        line: str | None = None,
    ) -> None:
        text = warnings.formatwarning(message, category, filename, lineno, line)
        with contextlib.suppress(OSError):  # as Python's own does
            (file or self.log).write(text)
        if file is None and (output := self.output()):
            kind = (category.__module__, category.__name__)
            output.add("warning", text, (_sendable(str(message)), kind, filename, lineno))


class _NeverRaised(Warning):
    pass


class _Tee:
    def __init__(self, capture: Capture, stream: TextIO, kind: str) -> None:
        self._capture, self._stream, self._kind = capture, stream, kind

    def write(self, text: str) -> int:
        written = self._stream.write(text)
        if output := self._capture.output():
            output.add(self._kind, text)
        return written

    def writelines(self, lines: Iterable[str]) -> None:
        for line in lines:
            self.write(line)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)


class _LastResort(logging.Handler):
    """Hands records to the notebook, whose own handlers decide how they look."""

    def __init__(self, capture: Capture) -> None:
        super().__init__()
        self._capture = capture

    def emit(self, record: logging.LogRecord) -> None:
        output = self._capture.output()
        if output is None and record.levelno < logging.WARNING:
            return
        try:
            text = f"{self.format(record)}\n"
        except Exception:
            self.handleError(record)
            return
        with contextlib.suppress(OSError):
            self._capture.log.write(text)
        if output:
            fields = {name: getattr(record, name) for name in (*_RECORD_FIELDS, "funcName")}
            output.add("log", text, fields)
