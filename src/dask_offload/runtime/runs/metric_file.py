"""Read a run's log once, and keep its metrics in a file beside it.

The launcher does so while the log grows. The server, and for a run that resumes the scheduler,
read on from wherever that ended. Each writes the whole file anew, and either's is right. It has
three lines of JSON, so that a list of runs need load only the first: a summary, the series, and the
parser's memory. These calls block.
"""

from __future__ import annotations

import contextlib
import json
import os
import time
import uuid
from dataclasses import asdict, dataclass, field
from pathlib import Path

from .metric_parser import Line, Memory, Parser
from .metric_series import UNKNOWN, Series
from .metric_words import Value

#: Raise it when logs are read in another way. Those that are still there are then read again.
FORMAT = 3
MOST_NAMES = 100

_CHUNK_BYTES = 2**17
_DAMAGED = (OSError, ValueError, TypeError, KeyError, AttributeError)


@dataclass
class Summary:
    """The file's first line: how far the log is read, and what it has said."""

    staged: float  # tells its run from a deleted cluster's run of the same id
    pattern: str | None
    format: int = FORMAT
    offset: int = 0
    attempt: int = 0
    epoch: float = UNKNOWN
    step: float = UNKNOWN
    last: dict[str, Value] = field(default_factory=dict)


def path_for(log: Path) -> Path:
    return log.with_suffix(".metrics")


class Metrics:
    """The metrics of one run, as far as its log has been read."""

    def __init__(self, log: Path, staged: float, pattern: str | None) -> None:
        self._log, self._pattern = log, pattern
        self.summary = Summary(staged, pattern)
        self.is_saved = True
        self._series: dict[str, Series] | None = None
        self._memory = Memory()
        self._load(with_series=False)

    @property
    def series(self) -> dict[str, Series]:
        self.load_series()
        assert self._series is not None
        return self._series

    def load_series(self) -> None:
        """This may also change `summary`: to a later one, or to none where they are damaged."""
        if self._series is None:
            self._load(with_series=True)

    def is_behind(self) -> bool:
        """Whether the log has more to give. One that was removed leaves its metrics standing."""
        try:
            size = self._log.stat().st_size
        except OSError:
            return False
        if self._is_outdated():  # what is left of a log that was cut would lose metrics
            return size > 0 and size >= self.summary.offset
        return size > self.summary.offset

    def _is_outdated(self) -> bool:
        return (self.summary.format, self.summary.pattern) != (FORMAT, self._pattern)

    def read_on(self, seconds: float, *, to_the_end: bool) -> bool:
        """Read for about that long. Returns whether nothing is left.

        A last line that has no end yet is only read with `to_the_end`.
        """
        if not self.is_behind():
            return True
        self.load_series()
        if self._is_outdated():
            if not os.access(self._log, os.R_OK):
                return True
            self._forget()
        began_at, is_done = self.summary.offset, True
        with contextlib.suppress(OSError):
            is_done = self._read(time.monotonic() + seconds, to_the_end)
        if self.summary.offset > began_at:
            self._save()
        return is_done

    def _read(self, give_up: float, to_the_end: bool) -> bool:
        summary = self.summary
        parser = Parser(self._pattern, self._memory)
        with self._log.open("rb") as file:
            while True:
                file.seek(summary.offset)
                data = file.read(_CHUNK_BYTES)
                is_last = len(data) < _CHUNK_BYTES
                end = max(data.rfind(b"\n"), data.rfind(b"\r")) + 1
                if is_last and to_the_end:
                    end = len(data)
                elif not (is_last or end):  # an endless line is cut between two words
                    end = data.rfind(b", ") + 1 or len(data)
                for line in parser.read(data[:end].decode(errors="replace")):
                    self._take(line)
                summary.offset, self._memory = summary.offset + end, parser.memory
                if is_last or time.monotonic() > give_up:
                    return is_last

    def _take(self, line: Line) -> None:
        summary, series = self.summary, self.series
        if line.begins_attempt:
            summary.attempt, summary.epoch, summary.step = summary.attempt + 1, UNKNOWN, UNKNOWN
        summary.epoch = line.position.get("epoch", summary.epoch)
        summary.step = line.position.get("step", summary.step)
        step = line.position.get("step", line.position.get("round", summary.step))
        for old, new in line.renamed.items():
            if old in series:
                series.setdefault(new, series.pop(old))
                summary.last.setdefault(new, summary.last.pop(old))
        for name, value in line.metrics.items():
            if name not in series:
                if len(series) >= MOST_NAMES and not self._make_room():
                    continue
                series[name] = Series()
            series[name].add(value, summary.epoch, step, summary.attempt)
            summary.last[name] = value

    def _make_room(self) -> bool:
        """A long list of settings at the start must not crowd out the loss."""
        spare = next((name for name, each in self.series.items() if each.is_single), None)
        if spare is not None:
            del self.series[spare], self.summary.last[spare]
        return spare is not None

    def _forget(self) -> None:
        self.summary = Summary(self.summary.staged, self._pattern)
        self._series, self._memory = {}, Memory()

    def _load(self, with_series: bool) -> None:
        """A file that is missing, damaged or of a later format only means reading the log again."""
        self._forget()
        with contextlib.suppress(*_DAMAGED), path_for(self._log).open("rb") as file:
            head = json.loads(file.readline())
            head.pop("quoted", None)  # all the memory that format 1 had
            summary = Summary(**head)
            if summary.format <= FORMAT and summary.staged == self.summary.staged:
                saved = json.loads(file.readline()) if with_series else {}
                series = {name: Series(**fields) for name, fields in saved.items()}
                if with_series and summary.format == FORMAT:
                    self._memory = Memory.of(json.loads(file.readline()))
                self.summary, self._series = summary, series if with_series else None

    def _save(self) -> None:
        path = path_for(self._log)
        draft = path.with_name(f".{path.name}.{uuid.uuid4().hex}")
        series = {name: vars(each) for name, each in self.series.items()}
        parts = (vars(self.summary), series, asdict(self._memory))
        try:
            with open(draft, "x", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
                file.writelines(json.dumps(part, separators=(",", ":")) + "\n" for part in parts)
            draft.replace(path)
            self.is_saved = True
        except OSError:
            self.is_saved = False
            with contextlib.suppress(OSError):
                draft.unlink()
