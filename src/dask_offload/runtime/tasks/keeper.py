"""Have results saved to the store, and stand for them while they are there. In the scheduler.

It holds only the names of their files. Jobs write those, and whoever needs a result reads it.
"""

from __future__ import annotations

import asyncio
import contextlib
import pickle
import time
import uuid
from collections.abc import Collection, Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any

import cloudpickle  # type: ignore[import-untyped]
from distributed import Scheduler, SchedulerPlugin
from distributed.scheduler import TaskState, WorkerState

from ..compat.messaging import ask_worker, on_request
from ..compat.stored import StoredReplicas
from ..jobs.base import JobScheduler
from ..jobs.job import Job
from ..jobs.state import DRAINS, Hold
from ..protocol.server import Report
from ..protocol.store import FindResults, ResultsUnreadable, SaveResults, StoredResult
from ..store import files, results
from ..store.folders import RESULTS, OwnFolders, sizes_in

_BATCH = 200
_RETRY_SECONDS = 5
_TIDY_SECONDS = 1
_LONGEST_LEAD = 600  # before a job's end, from which its results are saved as they come


class _Call:
    """Unpickles as the result of a call."""

    def __init__(self, function: Any, *arguments: Any) -> None:
        self._call = function, arguments

    def __reduce__(self) -> Any:
        return self._call


def _why_torn(stored: StoredResult) -> str | None:
    try:
        with Path(stored.path).open("rb") as file:  # on NFS, only opening it shows its true size
            return None if file.seek(0, 2) == stored.size else f"{stored.path} is torn"
    except FileNotFoundError as error:
        return files.why_unreadable(error)
    except OSError:  # such as a file system that is away for a moment. The reader says so
        return None


class Keeper(SchedulerPlugin):
    """`address` is the scheduler's own, and `cluster` its name."""

    name = "offload-keeper"

    def __init__(self, scheduler: JobScheduler, address: str, cluster: str) -> None:
        self._scheduler = scheduler
        self._replicas = StoredReplicas(scheduler, address, self._references)
        self._folders = OwnFolders(f"{RESULTS}-{uuid.uuid4().hex}", RESULTS, cluster)
        self._stored: dict[Any, StoredResult] = {}
        self._bytes = 0
        self._on_their_way: set[Any] = set()
        self._saves: dict[str, asyncio.Task[None]] = {}  # by worker
        self._troubles: dict[str, tuple[str, float]] = {}  # and when, by worker
        self._has_garbage = False
        for module in (files, results):
            cloudpickle.register_pickle_by_value(module)
        on_request(scheduler, FindResults, lambda wanted: self._find(wanted.keys))
        on_request(scheduler, ResultsUnreadable, lambda news: self._lose(news.results))
        scheduler.reporters.append(self._add_figures)
        scheduler.add_plugin(self)

    def is_safe(self, task: TaskState) -> bool:
        """Whether it outlasts the jobs that are being drained."""
        return task.key in self._stored or bool((task.who_has or set()) & self._scheduler.running)

    def _unstored(self, worker: WorkerState, *, all_of_them: bool) -> list[Any]:
        tasks = (t for t in worker.has_what if not (t.actor or t.key in self._on_their_way))
        return [
            t.key for t in tasks if not (t.key in self._stored if all_of_them else self.is_safe(t))
        ]

    async def save(
        self, workers: Iterable[WorkerState], *, all_of_them: bool = False
    ) -> str | None:
        """Save the results that are not safe. Returns why some cannot be."""
        workers = list(workers)
        for worker in workers:
            _, when = self._troubles.get(worker.address, ("", 0.0))
            keys = self._unstored(worker, all_of_them=all_of_them)
            if not keys:
                self._troubles.pop(worker.address, None)
            elif worker.address not in self._saves and time.monotonic() > when + _RETRY_SECONDS:
                self._on_their_way.update(keys)
                self._saves[worker.address] = asyncio.create_task(self._save(worker.address, keys))
        if saves := [self._saves[w.address] for w in workers if w.address in self._saves]:
            await asyncio.wait(saves)  # which lets them go on if the drain is taken back
        troubles = (self._troubles[w.address][0] for w in workers if w.address in self._troubles)
        return next(troubles, None)

    async def _save(self, worker: str, keys: list[Any]) -> None:
        trouble = None
        try:
            places = await asyncio.to_thread(self._folders.make, self._scheduler.launch.places)
            for start in range(0, len(keys), _BATCH):
                order = SaveResults(keys[start : start + _BATCH], places)
                answer = await ask_worker(self._scheduler, worker, order)
                trouble = trouble or answer.trouble
                for stored in answer.saved:
                    self._enter(stored)
        except Exception as error:
            trouble, self._has_garbage = f"its worker does not answer ({error})", True
        finally:
            self._on_their_way.difference_update(keys)
            del self._saves[worker]
        self._troubles.pop(worker, None)
        if trouble:
            self._troubles[worker] = trouble, time.monotonic()

    def _enter(self, stored: StoredResult) -> None:
        if stored.key in self._on_their_way and stored.key not in self._stored:
            self._replicas.add(self._scheduler.tasks[stored.key])
            self._stored[stored.key] = stored
            self._bytes += stored.size
        else:  # it was released meanwhile
            self._has_garbage = True

    def _forget(self, key: Any) -> None:
        self._on_their_way.discard(key)
        if stored := self._stored.pop(key, None):
            self._bytes -= stored.size
            self._has_garbage = True

    def transition(self, key: Any, start: str, finish: str, *args: Any, **kwargs: Any) -> None:
        if start == "memory" and finish != "memory":
            self._forget(key)

    def restart(self, scheduler: Scheduler) -> None:
        for key in [*self._stored, *self._on_their_way]:
            self._forget(key)

    def remove_worker(self, scheduler: Scheduler, worker: str, **_: Any) -> None:
        self._troubles.pop(worker, None)

    def _find(self, keys: Collection[Any]) -> list[StoredResult]:
        return [self._stored[key] for key in keys if key in self._stored]

    def _lose(self, failed: Iterable[StoredResult]) -> None:
        for each in failed:
            if each.failure and (stored := self._stored.get(each.key)) and stored.path == each.path:
                self._forget(each.key)
                error = results.unreadable(each.key, each.failure)
                self._replicas.lose(self._scheduler.tasks[each.key], error)

    async def _references(self, keys: Collection[Any]) -> dict[Any, object]:
        """What a client is sent in place of each value. It reads the file as it unpickles this."""
        checking = (replace(each, failure=_why_torn(each)) for each in self._find(keys))
        self._lose(await asyncio.to_thread(lambda: list(checking)))
        return {
            each.key: _Call(
                pickle.loads, cloudpickle.dumps(_Call(results.read_on_client, each.key, each.path))
            )
            for each in self._find(keys)
        }

    def _add_figures(self, report: Report) -> Report:
        alone = sum(len(task.who_has or ()) == 1 for task in self._replicas.holder.has_what)
        stored = {"stored_results": len(self._stored), "stored_bytes": self._bytes}
        return replace(report, results=report.results + alone, **stored)  # type: ignore[arg-type]

    async def run(self) -> None:
        """Delete what nothing refers to, and save the results of jobs whose time is nearly up."""
        scheduler = self._scheduler
        ahead: set[asyncio.Task[None]] = set()
        while True:
            await asyncio.sleep(_TIDY_SECONDS)
            if self._has_garbage and not self._saves:
                self._has_garbage = False
                await self._tidy()
            for job in scheduler.jobs.values():
                walltime = job.launch.walltime
                lead = min(_LONGEST_LEAD, walltime / 2 if walltime else _LONGEST_LEAD)
                idle = [w for w in scheduler.workers_of(job) if w.address not in self._saves]
                if job.deadline and time.time() > job.deadline - lead and idle:
                    ahead.add(task := asyncio.create_task(self._save_ahead(job, idle)))
                    task.add_done_callback(ahead.discard)

    async def _save_ahead(self, job: Job, workers: list[WorkerState]) -> None:
        trouble = await self.save(workers, all_of_them=True)
        if job.state not in DRAINS:
            job.hold = Hold(trouble) if trouble else None

    async def _tidy(self) -> None:
        def listed() -> list[Path]:
            return [each / name for each in self._folders.folders for name, _ in sizes_in(each)]

        def delete(paths: list[Path]) -> None:
            for path in paths:
                with contextlib.suppress(OSError):
                    path.unlink()

        paths = await asyncio.to_thread(listed)
        if self._saves:  # some of those may be its own
            self._has_garbage = True
            return
        wanted = {stored.path for stored in self._stored.values()}
        await asyncio.to_thread(delete, [path for path in paths if str(path) not in wanted])
