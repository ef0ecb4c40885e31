"""Stage, list and stop a cluster's runs, through their journal and never through a scheduler.

Runs in the Jupyter server. It works the same for a cluster that is stopped, or that runs on
another host. These calls block.
"""

import contextlib
import itertools
import re
import time
from collections.abc import Collection, Mapping
from pathlib import Path

from ..model.errors import Conflict, NotFound
from ..model.runs import Run, RunCounts, RunPage
from ..model.status import Log
from ..runtime.runs.journal import JOURNAL_FILE, Fields, Journal, StoredRun
from . import logs, run_staging
from .context import ServerContext
from .record import Record
from .views.run import run_view

_Runs = Mapping[int, StoredRun]


class RunBook:
    """The runs of one cluster. Each call takes the cluster's record as it is now."""

    def __init__(self, context: ServerContext, name: str) -> None:
        self._name, self._root = name, context.working_directory
        self._folder = context.store.folder(name)
        self._journal = Journal(self._folder / JOURNAL_FILE)

    def summary(self, record: Record) -> tuple[RunCounts, list[str]]:
        """How many runs are in each state, and any warnings.

        It never raises, since a cluster must still be listed.
        """
        journal, warnings = self._journal, []
        try:
            self._refresh(record)
        except OSError as error:
            warnings.append(f"Its runs cannot be read: {error}.")
        if damaged := journal.damaged:
            more = f" and {len(damaged) - 1} more" if len(damaged) > 1 else ""
            warnings.append(
                f"Line {damaged[0]}{more} of {journal.path} cannot be read, so runs may be "
                "missing. Stop the cluster, then mend or remove what is damaged."
            )
        return RunCounts(**journal.counts), warnings

    def stage(self, record: Record, body: object) -> list[Run]:
        folder = Path(record.start.logs, "runs")
        requests = run_staging.prepare(body, record.resolved, self._root, folder)
        return self._views(record, self._journal.stage(requests) if requests else [])

    def page(self, record: Record, offset: int, limit: int, states: Collection[str]) -> RunPage:
        self._refresh(record)
        with self._journal.reading() as runs:
            matching = (run for run in reversed(list(runs.values())) if run.state in states)
            chosen = list(itertools.islice(matching, offset, offset + limit))
            total = sum(self._journal.counts[state] for state in set(states))
        return RunPage(runs=self._views(record, chosen), total=total)

    def get(self, record: Record, run_id: str) -> Run:
        self._refresh(record)
        return self._views(record, [self._stored(run_id)])[0]

    def log(self, run_id: str, offset: int | None) -> Log:
        run = self._stored(run_id)
        # Until it has started, a file of that name is one that a deleted cluster left behind.
        return (
            logs.read(run.log, offset, whole=True) if run.attempts else Log(text="", start=0, end=0)
        )

    def stop(self, run_id: str) -> None:
        """Stop a run. A running one is only marked here, and its scheduler ends it."""

        def stopping(runs: _Runs) -> dict[int, Fields]:
            run = self._among(runs, run_id)
            if run.state == "staged":
                return {run.id: {"state": "stopped", "ended": time.time()}}
            return {run.id: {"stopping": True}} if run.state == "running" else {}

        self._journal.change(stopping)

    def delete(self, run_id: str) -> None:
        log = self._stored(run_id).log

        def deleting(runs: _Runs) -> dict[int, None]:
            run = self._among(runs, run_id)
            if run.state == "running":
                raise Conflict(f"Run {run.id} is told to stop, but has not ended yet. Try again.")
            return {run.id: None}

        self._journal.change(deleting)
        with contextlib.suppress(OSError):
            log.unlink()

    def hold(self) -> None:
        """Keep staged runs from starting until those that are running now have ended."""
        self._journal.change(
            lambda runs: {i: {"awaited": True} for i, run in runs.items() if run.state == "running"}
        )

    def _refresh(self, record: Record) -> None:
        if record.active:
            with self._journal.reading():
                return
        # Where the folder exists, the cluster has started again since the record was read.
        self._journal.cut_off(
            lambda run: not (self._folder / str(run.start)).exists(),
            "its cluster failed" if record.state == "failed" else "its cluster stopped",
        )

    def _stored(self, run_id: str) -> StoredRun:
        with self._journal.reading() as runs:
            return self._among(runs, run_id)

    def _among(self, runs: _Runs, run_id: str) -> StoredRun:
        if re.fullmatch(r"[1-9][0-9]{0,17}", run_id) and int(run_id) in runs:
            return runs[int(run_id)]
        raise NotFound(f"{self._name} has no run {run_id[:80]!r}.")

    def _views(self, record: Record, chosen: list[StoredRun]) -> list[Run]:
        with self._journal.reading() as runs:
            held = self._journal.counts["running"] > 0 and any(r.awaited for r in runs.values())
        return [run_view(run, record, held) for run in chosen]
