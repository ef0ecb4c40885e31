"""A cluster's runs on disk: one file that servers and the scheduler append to, a JSON line each.

A line is one whole change, so a batch is staged entirely or not at all. Writers hold the file's
lock while they read what is new, decide and append, so a run cannot be both stopped and started.
Readers need no lock, and compute nodes never take it.

Used by servers and the scheduler. These calls block, and may be made from several threads.
"""

from __future__ import annotations

import contextlib
import dataclasses
import errno
import io
import json
import os
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, BinaryIO

from .. import locks
from ..jobs.ranks import ALL
from ..pools import MAIN
from . import resuming
from .metric_file import Metrics

JOURNAL_FILE = "runs.jsonl"
#: Only a line that stages ranks has 2, since a reader of 1 would run one process in their place.
FORMAT = 2
STATES = ("staged", "running", "completed", "failed", "stopped")

_LOCK_PATIENCE = 10
_TAIL_BYTES = 64
_READING_SECONDS = 0.2

Fields = dict[str, Any]


def log_of_rank(log: Path, rank: int) -> Path:
    """Rank 0 has the run's own."""
    return log.with_suffix(f".rank-{rank}.log") if rank else log


@dataclass(frozen=True)
class StoredRun:
    """One run, as the journal has it.

    Times are seconds since the epoch. Released versions must stay readable, so only add fields.
    """

    id: int
    name: str
    cwd: str
    logs: str  # the folder of its log
    staged: float
    command: list[str] | None = None
    file: str | None = None  # as it was given
    path: str | None = None  # of that file
    env: dict[str, str] = field(default_factory=dict)
    resources: dict[str, float] = field(default_factory=dict)
    pool: str = MAIN
    gpus: list[int] = field(default_factory=list)
    retries: int = 0
    params: dict[str, Any] = field(default_factory=dict)
    sweep: str | None = None  # the id of the first run that was staged with it
    pattern: str | None = None  # the user's own for metrics, as it was at staging
    literals: list[str] = field(default_factory=list)  # the params whose text is Python
    notes: list[str] = field(default_factory=list)  # what staging had to warn of
    snapshot: str | None = None  # its folder
    script: str | None = None  # within the snapshot's code. None for `python -m`
    script_at: int = 0  # which word of the command is the script, or `-m`
    ranks: int | str | None = None  # as it was asked for
    world_size: int | None = None  # the most that an attempt has had
    failed_rank: int | None = None  # the first, in the last attempt
    resume: bool = False
    resumes: int = 0  # the attempts that were followed by another for that reason
    reached: list[float] = field(default_factory=list)  # see `resuming.progress`
    stalls: int = 0
    gave_up: str | None = None  # why it was not resumed
    is_read: bool = False  # its launcher reads its metrics
    state: str = "staged"
    attempts: int = 0
    start: str | None = None  # the start folder of the scheduler that last started it
    job: str | None = None
    started: float | None = None
    ended: float | None = None
    seconds: float | None = None  # of the attempts that have ended. Format 1 may lack it
    exit_code: int | None = None
    cut_off: bool = False
    cause: str | None = None  # of the last attempt's end, where the exit code does not tell it
    stopping: bool = False
    awaited: bool = False  # no staged run starts before this one has ended

    @property
    def log(self) -> Path:
        return Path(self.logs, f"{self.id}.log")

    @property
    def stamp(self) -> str:
        """With its id, this sets it apart from another cluster's."""
        return time.strftime("%Y%m%d-%H%M%S", time.gmtime(self.staged))

    @property
    def outputs(self) -> list[Path]:
        """Where a notebook's executed copy goes: beside it, or else beside the run's log."""
        if not (self.path and self.path.endswith(".ipynb")):
            return []
        beside = Path(self.path).with_suffix(f".run-{self.id}-{self.stamp}.ipynb")
        return [beside, Path(self.logs, beside.name)]

    @property
    def output(self) -> Path | None:
        """The one of `outputs` that was written, or the first. It asks the disk."""
        outputs = self.outputs
        written = filter(os.path.exists, outputs)
        return next(written, outputs[0] if outputs else None)

    def metrics(self) -> Metrics:
        """As far as they have been saved. It asks the disk."""
        return Metrics(self.log, self.staged, self.pattern)

    def ending(
        self,
        exit_code: int | None,
        cut_off_by: str | None,
        fault: str | None = None,
        signalled: bool = False,
        rank: int | None = None,
    ) -> Fields:
        """The change that ends a running attempt.

        `fault` is what kept it from starting. `signalled`: it was told that its job's end is near.
        `rank` is the first that failed.
        """
        resumption: Fields = {}
        if self.stopping:
            state, cut_off_by = "stopped", None
        elif exit_code == 0 and not cut_off_by:
            state = "completed"
        elif self.resume and (cut_off_by or signalled):
            cut_off_by = cut_off_by or f"job {self.job} neared its walltime"
            resumption = self._resumption()
            state = "failed" if resumption["gave_up"] else "staged"
        else:
            state = "staged" if self.attempts - self.resumes <= self.retries else "failed"
        return {
            "state": state,
            "ended": (now := time.time()),
            "seconds": (self.seconds or 0) + max(0, now - (self.started or now)),
            "exit_code": exit_code,
            "cut_off": bool(cut_off_by),
            "cause": cut_off_by or fault,
            "failed_rank": None if cut_off_by or self.stopping else rank,
            "stopping": False,
            "awaited": False,
            **resumption,
        }

    def _resumption(self) -> Fields:
        metrics = self.metrics()
        metrics.read_on(_READING_SECONDS, to_the_end=False)  # the little that its launcher had not
        at = metrics.summary
        reached, stalls = resuming.progress(self.reached, self.stalls, at.epoch, at.step)
        gave_up = resuming.why_give_up(self.attempts, stalls)
        return {
            "resumes": self.resumes + 1,
            "reached": reached,
            "stalls": stalls,
            "gave_up": gave_up,
        }


_TYPES: dict[str, Any] = {"int": int, "float": (int, float), "str": str, "bool": bool}
_TYPES |= {"list": list, "dict": dict, "None": type(None)}
_ITEM_TYPES: dict[str, Any] = {"command": str, "env": str, "resources": (int, float), "gpus": int}
_ITEM_TYPES |= {"params": (str, int, float), "literals": str, "notes": str, "reached": (int, float)}
_FIELD_TYPES = {
    each.name: tuple(_TYPES[word.partition("[")[0]] for word in str(each.type).split(" | "))
    for each in dataclasses.fields(StoredRun)
}


def _checked(fields: Fields) -> Fields:
    """Fields that a later version added are left out."""
    known = {name: value for name, value in fields.items() if name in _FIELD_TYPES}
    typed = all(isinstance(value, _FIELD_TYPES[name]) for name, value in known.items())
    for name in _ITEM_TYPES.keys() & known.keys():
        items = known[name].values() if isinstance(known[name], dict) else known[name] or ()
        typed = typed and all(isinstance(item, _ITEM_TYPES[name]) for item in items)
    ranks = known.get("ranks")
    typed = typed and (ranks in (None, ALL) or (isinstance(ranks, int) and ranks > 0))
    if not typed or known.get("state", "staged") not in STATES:
        raise ValueError("a field is of the wrong kind")
    return known


class NewerFormat(OSError):
    """The journal was written by a later release, in a format that this one cannot read."""


class Journal:
    """Reads and changes one cluster's runs, and keeps them in memory between calls."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.version = 0  # changes whenever the runs do
        self._turn = threading.RLock()
        self._forget()

    def _forget(self) -> None:
        self._runs: dict[int, StoredRun] = {}
        self._last_id = self._offset = self._lines = 0
        self._tail = b""
        self._newer = False
        self.counts: Counter[str] = Counter()
        self.damaged: list[int] = []  # numbers of the lines that cannot be read
        self.version += 1

    @contextlib.contextmanager
    def reading(self) -> Iterator[Mapping[int, StoredRun]]:
        """The runs as they are now, oldest first. Costs one small read where nothing is new."""
        with self._turn:
            try:
                if not self._read(settled=False):
                    self._settle()
            except FileNotFoundError:
                if self._offset:
                    self._forget()
            self._refuse_newer()
            yield self._runs

    def stage(self, requests: Sequence[Fields], sweep: str | None = None) -> list[StoredRun]:
        """Add runs, all or none, and give them their ids. They join `sweep`, or several are one."""
        with self._turn, self._locked() as append:
            ids = range(self._last_id + 1, self._last_id + 1 + len(requests))
            shared: Fields = {"staged": time.time()}
            if sweep or len(ids) > 1:
                shared["sweep"] = sweep or str(ids[0])
            runs = [{"id": i, **shared, **r} for i, r in zip(ids, requests, strict=True)]
            append({"stage": runs})
            return [self._runs[i] for i in ids]

    def change(
        self, decide: Callable[[Mapping[int, StoredRun]], Mapping[int, Fields | None]]
    ) -> dict[int, StoredRun]:
        """`decide` gives new fields by id, or None to delete. Returns the runs that changed."""
        with self._turn, self._locked() as append:
            changes = decide(self._runs)
            if changes:
                append({"change": changes})
            return {i: self._runs[i] for i in changes if i in self._runs}

    def probe(self) -> None:
        """Try a write. Raises OSError for as long as nothing can be written."""
        with self._turn, self._locked() as append:
            append({})

    def cut_off(self, which: Callable[[StoredRun], bool], cause: str) -> None:
        """End those running runs whose end nobody is left to report."""

        def endings(runs: Mapping[int, StoredRun]) -> dict[int, Fields]:
            running = (run for run in runs.values() if run.state == "running")
            return {run.id: run.ending(None, cause) for run in running if which(run)}

        with self.reading():
            if self.counts["running"]:
                self.change(endings)

    def _read(self, settled: bool) -> bool:
        with self.path.open("rb") as file:
            return self._catch_up(file, settled)

    def _settle(self) -> None:
        """A last line that cannot be read is damaged only if nobody is still writing it."""
        with contextlib.ExitStack() as held:
            with contextlib.suppress(OSError):  # a journal that cannot be locked is still read
                if not (lock := locks.take(self.path)):
                    return
                held.enter_context(lock)
            self._read(settled=True)

    @contextlib.contextmanager
    def _locked(self) -> Iterator[Callable[[Fields], None]]:
        """Catch up under the lock, and give a function that appends an entry."""
        # NFS shows another host's lines, and sends ours, only as the file is opened and closed.
        with locks.take_or_raise(self.path, _LOCK_PATIENCE) as lock, self.path.open("ab+") as file:
            self._catch_up(file, settled=True)
            self._refuse_newer()
            yield lambda entry: self._append(file, lock, entry)

    def _refuse_newer(self) -> None:
        if self._newer:
            raise NewerFormat(f"A newer dask-offload wrote {self.path}. Upgrade to use its runs")

    def _is_continued(self, file: BinaryIO) -> bool:
        """Every line ends in its time, so another file, or a mended one, does not pass."""
        file.seek(self._offset - len(self._tail))
        return file.read(len(self._tail)) == self._tail

    def _catch_up(self, file: BinaryIO, settled: bool) -> bool:
        """Apply the new lines. Unless `settled`, a bad last one is left, and False is returned."""
        if not self._is_continued(file):
            self._forget()
            file.seek(0)
        lines = io.BytesIO(file.read()).readlines()
        for count, line in enumerate(lines, 1):
            try:
                if line.strip():
                    self._apply(json.loads(line))
            except (ValueError, TypeError, KeyError, AttributeError, RecursionError):
                if count == len(lines) and not settled:
                    return False
                self.damaged = [*self.damaged, self._lines + 1]
            self._lines += line.endswith(b"\n")
            self._offset += len(line)
            self._tail = (self._tail + line[-_TAIL_BYTES:])[-_TAIL_BYTES:]
        return True

    def _apply(self, entry: Fields) -> None:
        if entry["format"] > FORMAT:
            self._newer = True
            return
        staged = [StoredRun(**_checked(fields)) for fields in entry.get("stage", ())]
        changes = {int(i): new and _checked(new) for i, new in entry.get("change", {}).items()}
        counts = self.counts.copy()  # others read it without waiting for their turn
        for run in staged:
            if run.id not in self._runs:
                self._runs[run.id] = run
                counts[run.state] += 1
        for run_id in changes.keys() & self._runs.keys():
            old, new = self._runs[run_id], changes[run_id]
            counts[old.state] -= 1
            if new is None:
                del self._runs[run_id]
            else:
                self._runs[run_id] = dataclasses.replace(old, **new)
                counts[self._runs[run_id].state] += 1
        self._last_id = max([self._last_id, *(run.id for run in staged), *changes])
        self.counts = counts
        self.version += 1

    def _append(self, file: BinaryIO, lock: locks.Lock, entry: Fields) -> None:
        needed = FORMAT if any(run.get("ranks") for run in entry.get("stage", ())) else 1
        line = json.dumps({"format": needed, **entry, "at": time.time()}, separators=(",", ":"))
        torn = self._tail and not self._tail.endswith(b"\n")
        data = memoryview((b"\n" if torn else b"") + line.encode() + b"\n")
        replaced = OSError(errno.EBUSY, "Another host has taken over its lock", str(self.path))
        if not lock.renew():
            raise replaced
        try:
            while data:
                data = data[os.write(file.fileno(), data) :]
            os.fsync(file.fileno())
        except OSError:
            if lock.renew():  # or the lines that follow ours would go too
                os.ftruncate(file.fileno(), self._offset)
            raise
        if not lock.renew():
            raise replaced
        self._catch_up(file, settled=True)
