"""Dask's scheduler, taught that workers come in jobs, and that jobs end."""

from __future__ import annotations

import asyncio
import contextlib
import inspect
import time
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import Any

from distributed import Scheduler
from distributed.comm.core import Comm
from distributed.core import Status
from distributed.protocol.pickle import dumps
from distributed.scheduler import TaskState, WorkerState

from ..launch import DASHBOARD_SOCKET, Launch
from ..task import REQUEUE_MARK
from . import dashboard
from .client_code import ClientCode
from .connectivity import Connectivity
from .demand import Demand
from .drain import start_drain
from .jobs import Job, job_id
from .output_relay import OutputRelay
from .retry_limits import RetryLimits
from .worker_deaths import WorkerDeaths, killed

# distributed renamed the flag that says "the tasks are not to blame".
_EXPECTED = (
    "safe" if "safe" in inspect.signature(Scheduler.remove_worker).parameters else "expected"
)
_NEWS_SECONDS = 5


class OffloadScheduler(Scheduler):
    def __init__(self, launch: Launch, **options: Any) -> None:
        self.launch = launch
        self.jobs: dict[str, Job] = {}
        self.demand = Demand(launch)
        self.news = asyncio.Event()  # set for what the server should not wait a tick to hear
        self.on_close: Callable[[], None] = lambda: None
        self.calls: dict[str, Callable[..., Awaitable[object]]] = {}  # for the server to make
        self.reporters: list[Callable[[], dict[str, Any]]] = []  # each adds fields to a report
        self._retry_limits = RetryLimits(launch.walltime)
        self._connectivity = Connectivity()
        super().__init__(plugins=[self.demand, self._connectivity], dashboard=False, **options)
        self.handlers["scatter"] = self.scatter_when_ready
        self.handlers["offload_join"] = self.join
        self.handlers["offload_wait_for_workers"] = self.wait_for_workers
        self.relay, self._deaths, self._client_code = (
            OutputRelay(self),
            WorkerDeaths(self),
            ClientCode(self),
        )
        self.reporters.append(self._warnings)

    def _warnings(self) -> dict[str, Any]:
        notes = [*self._connectivity.notes, *self._deaths.notes]
        notes += dict.fromkeys(self._client_code.notes.values())
        return {"notes": notes, "stale_modules": self._client_code.stale}

    def start_http_server(self, routes: list[Any], *args: Any, **kwargs: Any) -> None:
        dashboard.serve(self, routes, Path(self.launch.sockets, DASHBOARD_SOCKET))

    async def close(self, *args: Any, **kwargs: Any) -> None:
        self.on_close()
        for job in self.jobs.values():
            job.dismiss()
        await super().close(*args, **kwargs)

    def workers_of(self, job: Job) -> list[WorkerState]:
        names = (f"{job.id}-{index}" for index in range(self.launch.workers))
        return [self.workers[self.aliases[name]] for name in names if name in self.aliases]

    async def join(self, comm: Comm, job: str, node: str, left: float | None) -> Status:
        """A launcher's connection, held for as long as its job lives."""
        deadline = None if left is None else time.time() + left
        entry = self.jobs[job] = Job(job, node, deadline, comm)
        self.news.set()
        with contextlib.suppress(OSError):
            await comm.read()
        entry.dismiss()
        self.news.set()
        for worker in self.workers_of(entry):
            await self.remove_worker(worker.address, stimulus_id=f"job-ended-{time.time()}")
        return Status.dont_reply

    async def wait_for_workers(self, comm: Comm, n: int, patience: float) -> bool:
        """Counts as demand, so that an adaptive cluster asks for the jobs."""
        give_up = time.monotonic() + patience
        with self.demand.waiting_for(n):
            while len(self.running) < n:
                if comm.closed() or time.monotonic() > give_up:
                    return False
                await asyncio.sleep(0.05)
        return True

    async def scatter_when_ready(self, comm: Comm, **arguments: Any) -> Any:
        """Dask gives up after seconds without a worker, but a queue can take an hour."""
        if not await self.wait_for_workers(comm, 1, float("inf")):
            return Status.dont_reply  # the client was interrupted
        return await self.scatter(**arguments)

    def stimulus_retry(self, keys: Any, client: str | None = None) -> Any:
        self.demand.note_request(keys)
        return super().stimulus_retry(keys, client)

    def run_elsewhere(self, key: Any, worker: WorkerState) -> None:
        if key in self.tasks:
            self._reschedule(key, worker.address, stimulus_id=f"offload-drain-{time.time()}")

    def handle_task_erred(self, key: Any, stimulus_id: str, **message: Any) -> None:
        task = self.tasks.get(key)
        worker = task.processing_on if task else None
        job = self.jobs.get(job_id(worker)) if worker else None
        if task and worker and job and str(message.get("exception_text")).startswith(REQUEUE_MARK):
            spans = [s for s in message.get("startstops") or () if s["action"] == "compute"]
            seconds = sum(span["stop"] - span["start"] for span in spans[-1:])
            if why := self._retry_limits.requeued(task, seconds):
                error = dumps(killed(task, worker, why))
                message.update(exception=error, exception_text=why, traceback=None)
                task.retries = 0
            else:
                job.spent = True
                start_drain(self, job)
                task.retries += 1
        super().handle_task_erred(key, stimulus_id, **message)

    async def remove_worker(self, address: str, **options: Any) -> Any:
        """Dask blames a worker's death on its tasks. They are not to blame when the job ended."""
        worker = self.workers.get(address)
        job = self.jobs.get(job_id(worker)) if worker else None
        if worker and job:
            if worker.processing and not job.left:
                self.handle_worker_status_change(Status.closing, worker, options["stimulus_id"])
                await self._await_cause(job, address)
            if job.left and address in self.workers:
                options[_EXPECTED] = True
                self._fail_hopeless_tasks(job, worker, options["stimulus_id"])
            elif address in self.workers:
                self._deaths.account_for(worker, options["stimulus_id"])
        self._deaths.reported.pop(address, None)
        if worker:
            self.demand.note_losing(worker)
        return await super().remove_worker(address, **options)

    async def _await_cause(self, job: Job, address: str) -> None:
        """A worker's connection closes before its nanny says why, or its launcher's closes too."""
        await asyncio.sleep(0.3)
        give_up = time.monotonic() + _NEWS_SECONDS
        while address in self.workers and time.monotonic() < give_up:
            if job.left or address in self._deaths.reported:
                return
            await asyncio.sleep(0.05)

    def _fail_hopeless_tasks(self, job: Job, worker: WorkerState, stimulus_id: str) -> None:
        for task, seconds in list(worker.executing.items()):
            if task.processing_on is worker and (
                why := self._retry_limits.job_ended(task, job, seconds)
            ):
                self.fail_task(task, worker, why, stimulus_id)

    def fail_task(self, task: TaskState, worker: WorkerState, why: str, stimulus_id: str) -> None:
        consequences = self.transition(
            task.key,
            "erred",
            exception=dumps(killed(task, worker, why)),
            exception_text=why,
            cause=task.key,
            worker=worker.address,
            stimulus_id=stimulus_id,
        )
        self.transitions(consequences, stimulus_id)
