"""Stage, list and stop a cluster's runs, through their journal and never through a scheduler.

It works the same for a cluster that is stopped, or that runs on another host. These calls block.
"""

import contextlib
import re
import shutil
import time
from collections import Counter
from collections.abc import Collection, Iterator, Mapping

from ..model.errors import Conflict, NotFound
from ..model.runs import (
    ChangedRuns,
    Comparison,
    Run,
    RunCounts,
    RunMetrics,
    RunPage,
    RunRequest,
    Selection,
    SweepRequest,
    SweepSize,
)
from ..model.status import Log
from ..model.validation import parse
from ..runtime.runs import lightning_path, metric_file, moving, workspace
from ..runtime.runs.journal import JOURNAL_FILE, Fields, Journal, StoredRun, log_of_rank
from . import logs
from .context import ServerContext
from .pool_renames import refuse_lost_pool
from .record import Record
from .run_metrics import MetricReader
from .run_staging import Staging, sweep_requests
from .snapshots import Snapshots
from .views.comparison import compare
from .views.run import run_view

_Runs = Mapping[int, StoredRun]


def _with_ids(runs: _Runs, ids: list[str]) -> list[StoredRun]:
    wanted = set(ids)
    return [run for run in runs.values() if str(run.id) in wanted]


def _sorted_out(runs: Collection[StoredRun]) -> ChangedRuns:
    return ChangedRuns(
        done=[str(run.id) for run in runs if run.state != "running"],
        running=[str(run.id) for run in runs if run.state == "running"],
    )


class RunBook:
    """The runs of one cluster. Each call takes the cluster's record as it is now."""

    def __init__(self, context: ServerContext, name: str) -> None:
        self._name, self._context, self._root = name, context, context.working_directory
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

    def stage(self, record: Record, body: object, sweep: str | None = None) -> list[Run]:
        """With `sweep`, the runs join that one."""
        if sweep is not None:
            with self._journal.reading() as runs:
                self._of_sweep(runs, sweep)
        items = body if isinstance(body, list) else [body]
        with_snapshots = any(isinstance(item, dict) and item.get("snapshot") for item in items)
        with self._staging(record, with_snapshots) as staging:
            requests = staging.prepare(body)
            staged = self._journal.stage(requests, sweep) if requests else []
        return self._views(record, staged)

    def sweep(self, record: Record, body: object) -> list[Run]:
        sweep = parse(SweepRequest, body)
        requests = sweep_requests(sweep)
        with self._staging(record, bool(sweep.snapshot)) as staging:
            staging.existing(sweep.file, self._root)
            staged = self._journal.stage(list(map(staging.prepare_one, requests)))
        return self._views(record, staged)

    def count(self, body: object) -> SweepSize:
        return SweepSize(runs=len(sweep_requests(parse(SweepRequest, body))))

    def again(self, record: Record, run_id: str) -> Run:
        """Stage a copy of a run, on the same snapshot and in the same sweep."""
        run = self.get(record, run_id)
        refuse_lost_pool(self._stored(run_id), record.resolved)
        return self.stage(record, run.model_dump(include=set(RunRequest.model_fields)), run.sweep)[
            0
        ]

    def page(
        self,
        record: Record,
        offset: int,
        limit: int,
        states: Collection[str],
        sweep: str | None = None,
    ) -> RunPage:
        self._refresh(record)
        with self._journal.reading() as runs:
            among = list(runs.values()) if sweep is None else self._of_sweep(runs, sweep)
        matching = [run for run in reversed(among) if run.state in states]
        chosen = matching[offset : offset + limit]
        counts = {run.sweep: Counter[str]() for run in chosen if run.sweep}
        for run in among:
            if run.sweep in counts:
                counts[run.sweep][run.state] += 1
        sweeps = {name: RunCounts(**each) for name, each in counts.items()}
        return RunPage(runs=self._views(record, chosen), total=len(matching), sweeps=sweeps)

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

    def log(self, run_id: str, offset: int | None, rank: int = 0) -> Log:
        run = self._stored(run_id)
        if rank >= (run.world_size or 1) and (run.attempts or not run.ranks):
            raise NotFound(f"Run {run_id} has no rank {rank}.")
        # Until it has started, a file of that name is one that a deleted cluster left behind.
        path = log_of_rank(run.log, rank)
        return logs.read(path, offset, whole=True) if run.attempts else logs.EMPTY

    def select(self, body: object) -> list[str]:
        """The ids of the runs that a `Selection` means, oldest first."""
        selection = parse(Selection, body)
        with self._journal.reading() as runs:
            if selection.sweep is not None:
                return [str(run.id) for run in self._of_sweep(runs, selection.sweep)]
            return [str(run.id) for run in _with_ids(runs, selection.ids or [])]

    def stop(self, ids: list[str]) -> list[str]:
        """Stop runs in one step, so that none of them starts in the place of another.

        A running one is only marked here, and its scheduler ends it. Returns those that had not
        ended.
        """

        def stopping(runs: _Runs) -> dict[int, Fields]:
            changes: dict[str, Fields] = {
                "staged": {"state": "stopped", "ended": time.time()},
                "running": {"stopping": True},
            }
            return {r.id: changes[r.state] for r in _with_ids(runs, ids) if r.state in changes}

        return list(map(str, self._journal.change(stopping)))

    def progress(self, record: Record, ids: list[str]) -> ChangedRuns:
        """Which of these runs have ended, and which still run."""
        self._refresh(record)
        with self._journal.reading() as runs:
            return _sorted_out(_with_ids(runs, ids))

    def delete(self, ids: list[str]) -> ChangedRuns:
        """Forget runs and their output, but for those that are running."""
        found: list[StoredRun] = []

        def deleting(runs: _Runs) -> dict[int, None]:
            found[:] = _with_ids(runs, ids)
            return {run.id: None for run in found if run.state != "running"}

        self._journal.change(deleting)
        for run in found:
            if run.state != "running":
                self._remove_files(run)
        if any(run.snapshot for run in found):
            with contextlib.suppress(OSError), self._snapshots.locked():
                self._remove_unused_snapshots()
        return _sorted_out(found)

    def _remove_files(self, run: StoredRun) -> None:
        with contextlib.suppress(OSError):  # it then stays, and the cluster's Delete names it
            workspace.close(workspace.folder_of(run))
        self._return_notebook(run)
        self._metrics.forget(run)
        own = [log_of_rank(run.log, rank) for rank in range(run.world_size or 1)]
        for log in own:
            shutil.rmtree(lightning_path.folder_beside(log), ignore_errors=True)
        for path in (*own, metric_file.path_for(run.log)):
            with contextlib.suppress(OSError):
                path.unlink()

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
            if re.fullmatch(r"[1-9][0-9]{0,17}", run_id) and int(run_id) in runs:
                return runs[int(run_id)]
        raise NotFound(f"{self._name} has no run {run_id[:80]!r}.")

    def _of_sweep(self, runs: _Runs, sweep: str) -> list[StoredRun]:
        if found := [run for run in runs.values() if run.sweep == sweep]:
            return found
        raise NotFound(f"{self._name} has no sweep {sweep[:80]!r}.")

    def _views(self, record: Record, chosen: list[StoredRun]) -> list[Run]:
        with self._journal.reading() as runs:
            held = self._journal.counts["running"] > 0 and any(r.awaited for r in runs.values())
        paired = zip(chosen, self._metrics.last_values(chosen), strict=True)
        return [run_view(run, record, held, last, self._context) for run, last in paired]
