"""Stage, list and stop a cluster's runs, through their journal and never through a scheduler.

It works the same for a cluster that is stopped, or that runs on another host. These calls block.
"""

import contextlib
import itertools
import re
import time
from collections.abc import Collection, Iterator, Mapping

from ..model.errors import Conflict, NotFound
from ..model.runs import Comparison, Run, RunCounts, RunMetrics, RunPage, RunRequest, SweepRequest
from ..model.status import Log
from ..model.validation import parse
from ..runtime.runs import metric_file, moving, workspace
from ..runtime.runs.journal import JOURNAL_FILE, Fields, Journal, StoredRun
from . import logs
from .context import ServerContext
from .record import Record
from .run_metrics import MetricReader
from .run_staging import Staging, sweep_requests
from .snapshots import Snapshots
from .views.comparison import compare
from .views.run import run_view

_Runs = Mapping[int, StoredRun]


class RunBook:
    """The runs of one cluster. Each call takes the cluster's record as it is now."""

    def __init__(self, context: ServerContext, name: str) -> None:
        self._name, self._root = name, context.working_directory
        self._folder = context.store.folder(name)
        self._journal = Journal(self._folder / JOURNAL_FILE)
        self._pattern = context.settings.metric_pattern
        self._metrics = MetricReader(self._pattern)
        self._snapshots = Snapshots(self._folder)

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
        items = body if isinstance(body, list) else [body]
        with_snapshots = any(isinstance(item, dict) and item.get("snapshot") for item in items)
        with self._staging(record, with_snapshots) as staging:
            requests = staging.prepare(body)
            staged = self._journal.stage(requests) if requests else []
        return self._views(record, staged)

    def sweep(self, record: Record, body: object) -> list[Run]:
        sweep = parse(SweepRequest, body)
        requests = sweep_requests(sweep)
        with self._staging(record, bool(sweep.snapshot)) as staging:
            staging.existing(sweep.file, self._root)
            staged = self._journal.stage(list(map(staging.prepare_one, requests)))
        return self._views(record, staged)

    def again(self, record: Record, run_id: str) -> Run:
        """Stage a copy of a run, on the same snapshot."""
        request = self.get(record, run_id).model_dump(include=set(RunRequest.model_fields))
        return self.stage(record, request)[0]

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

    def metrics(self, record: Record, run_id: str) -> RunMetrics:
        self._refresh(record)
        return self._metrics.series(self._stored(run_id))

    def compare(self, record: Record, sort: str | None, reverse: bool) -> Comparison:
        self._refresh(record)
        with self._journal.reading() as stored:
            runs = list(stored.values())
        return compare(runs, self._metrics.last_values(runs), sort, reverse)

    def log(self, run_id: str, offset: int | None) -> Log:
        run = self._stored(run_id)
        # Until it has started, a file of that name is one that a deleted cluster left behind.
        return logs.read(run.log, offset, whole=True) if run.attempts else logs.EMPTY

    def stop(self, run_id: str) -> None:
        """Stop a run. A running one is only marked here, and its scheduler ends it."""

        def stopping(runs: _Runs) -> dict[int, Fields]:
            run = self._among(runs, run_id)
            if run.state == "staged":
                return {run.id: {"state": "stopped", "ended": time.time()}}
            return {run.id: {"stopping": True}} if run.state == "running" else {}

        self._journal.change(stopping)

    def delete(self, run_id: str) -> None:
        stored = self._stored(run_id)

        def deleting(runs: _Runs) -> dict[int, None]:
            run = self._among(runs, run_id)
            if run.state == "running":
                raise Conflict(f"Run {run.id} is told to stop, but has not ended yet. Try again.")
            return {run.id: None}

        self._journal.change(deleting)
        with contextlib.suppress(OSError):  # it then stays, and the cluster's Delete names it
            workspace.close(workspace.folder_of(stored))
        self._return_notebook(stored)
        self._metrics.forget(stored)
        for path in (stored.log, metric_file.path_for(stored.log)):
            with contextlib.suppress(OSError):
                path.unlink()
        if stored.snapshot:
            with contextlib.suppress(OSError), self._snapshots.locked():
                self._remove_unused_snapshots()

    def give_up_files(self) -> None:
        """Before the cluster's folder is deleted: move what runs have left there to the user's.

        Raises Conflict for what cannot be moved.
        """
        left = workspace.close_all(self._folder) | self._snapshots.remove_all_but(())
        with contextlib.suppress(OSError), self._journal.reading() as runs:
            for run in runs.values():
                self._return_notebook(run)
        causes = {path: str(error) for path, error in left.items()}
        for notebook in self._folder.glob("logs/runs/*.ipynb"):
            causes[notebook] = "it cannot be put beside the notebook that was run"
        for path, cause in causes.items():
            raise Conflict(
                f"{path} may hold results of runs, and cannot be moved to your folder ({cause}). "
                f"Take what you need and remove it, then delete {self._name} again."
            )

    def _return_notebook(self, run: StoredRun) -> None:
        """An executed copy that its job could write only into the cluster's folder."""
        if run.outputs:
            beside, spare = run.outputs
            with contextlib.suppress(OSError):
                if spare.is_relative_to(self._folder) and spare.exists():
                    moving.move(spare, beside, moving.beside(".from-run"))

    def hold(self) -> None:
        """Keep staged runs from starting until those that are running now have ended."""
        self._journal.change(
            lambda runs: {i: {"awaited": True} for i, run in runs.items() if run.state == "running"}
        )

    @contextlib.contextmanager
    def _staging(self, record: Record, with_snapshots: bool) -> Iterator[Staging]:
        with self._snapshots.locked() if with_snapshots else contextlib.nullcontext():
            try:
                yield Staging(record, self._root, self._snapshots, self._pattern)
            except Exception:
                if with_snapshots:
                    with contextlib.suppress(OSError):
                        self._remove_unused_snapshots()
                raise

    def _remove_unused_snapshots(self) -> None:
        with self._journal.reading() as runs:
            used = {run.snapshot for run in runs.values()}
        if not self._journal.damaged:  # or a run that is mended later might lack its code
            self._snapshots.remove_all_but(used)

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
        paired = zip(chosen, self._metrics.last_values(chosen), strict=True)
        return [run_view(run, record, held, last) for run, last in paired]
