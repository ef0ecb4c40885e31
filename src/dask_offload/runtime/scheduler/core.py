"""Dask's scheduler, extended for workers that come in jobs, which end. Runs in the scheduler."""

from __future__ import annotations

import asyncio
import time
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from distributed.comm.core import Comm
from distributed.scheduler import TaskState, WorkerState

from ..cells.background_table import BackgroundCells
from ..cells.kernel_table import Kernels
from ..compat.dashboard import LazyApplication
from ..compat.messaging import NO_ANSWER, on_connection
from ..compat.scheduler import EXPECTED, fail_killed, killed, mark_closing
from ..jobs.base import JobScheduler
from ..jobs.drain import Drains
from ..jobs.job import Job, Node, job_id
from ..jobs.leases import Leases
from ..jobs.link import Link
from ..jobs.state import Event
from ..launch import Launch
from ..protocol.jobs import Join, TimeLeft
from ..protocol.kernel import WaitForWorkers
from ..protocol.server import Release, Report, SaveVariables
from ..task import REQUEUE_MARK
from ..tasks.client_code import ClientCode
from ..tasks.connectivity import Connectivity
from ..tasks.output_relay import OutputRelay
from ..tasks.pool_keeping import PoolKeeping
from ..tasks.worker_deaths import WorkerDeaths

_NEWS_SECONDS = 5


class OffloadScheduler(JobScheduler):
    """The scheduler of a cluster. It admits jobs, and decides what their ends mean for tasks."""

    def __init__(self, launch: Launch, **options: Any) -> None:
        self.on_close: Callable[[], None] = lambda: None
        super().__init__(launch, **options)
        self._connectivity = Connectivity(self)
        on_connection(self, Join, self._admit)
        on_connection(self, WaitForWorkers, self._await_workers)
        relay = OutputRelay(self)
        self._deaths, self._client_code = WorkerDeaths(self, relay), ClientCode(self, relay)
        self.reporters.append(self._add_warnings)
        self.kernels = Kernels(self)
        BackgroundCells(self)
        self.drains = Drains(self)
        self.calls[Release] = self._release
        self.calls[SaveVariables] = self._save_variables
        if launch.pools:
            PoolKeeping(self)
        self.leases = Leases(self)  # last, since it narrows what the pools allow

    async def _release(self, call: Release) -> list[str]:
        if call.job is None:
            await self.kernels.let_leases_end()
        return self.drains.release(call.job)

    def before_stop(self, why: str = "its cluster was stopped") -> asyncio.Future[None]:
        """End all remote kernels, once, and let no more cells begin."""
        if self.stopping is None:
            self.stopping = asyncio.create_task(self.kernels.end(list(self.jobs.values()), why))
        return asyncio.shield(self.stopping)

    async def _save_variables(self, call: SaveVariables) -> bool:
        done, _ = await asyncio.wait([self.before_stop()], timeout=call.patience)
        return bool(done)

    def _add_warnings(self, report: Report) -> Report:
        notes = self._connectivity.notes
        notes += [text for text, until in self.notices.values() if time.monotonic() < until]
        notes += dict.fromkeys(self._client_code.notes.values())
        stalls = self._connectivity.stalls(self)[:1]
        return replace(report, notes=notes, stalls=stalls, stale_modules=self._client_code.stale)

    def serve_http(self, routes: list[Any]) -> None:
        self.dashboard_server = LazyApplication(routes, self).server

    async def close(self, *args: Any, **kwargs: Any) -> None:
        await self.before_stop()
        self.on_close()
        for job in self.jobs.values():
            job.take(Event.LEFT)
        await super().close(*args, **kwargs)

    async def _admit(self, comm: Comm, join: Join) -> object:
        """Hold a launcher's connection for as long as its job lives."""
        entry, node = self.jobs.get(join.job), Node(join.node, Link(comm))
        if entry is None or join.number in entry.nodes:  # or it has been started anew
            deadline = None if join.left is None else time.time() + join.left
            entry = self.jobs[join.job] = Job(join.job, self.pools.shapes[join.pool], deadline)
        entry.nodes[join.number], entry.prologue_warning = node, join.warning
        self.news.set()
        if entry.left:
            node.link.close()
        elif len(entry.nodes) > 1 and entry.deadline:  # the server's may have come before this node
            node.link.tell(TimeLeft(entry.deadline - time.time()))
        await node.link.serve(self.from_launchers, entry, node)
        entry.take(Event.LEFT)
        self.kernels.lose(entry)
        self.news.set()
        for worker in self.workers_of(entry):
            await self.remove_worker(worker.address, stimulus_id=f"job-ended-{time.time()}")
        return NO_ANSWER

    async def _await_workers(self, comm: Comm, wanted: WaitForWorkers) -> bool:
        """Counts as demand, so that an adaptive cluster asks for the jobs."""
        give_up = time.monotonic() + wanted.patience
        pools = self.pools.plain if wanted.plain else list(self.pools.shapes)
        with self.demand.waiting_for(wanted.n, pools):
            while len(self.pools.running_in(*pools)) < wanted.n:
                if why := self.pools.why_closed(pools):
                    raise RuntimeError(why)
                if comm.closed() or time.monotonic() > give_up:
                    return False
                await asyncio.sleep(0.05)
        return True

    async def before_scatter(self, comm: Comm, workers: Any) -> tuple[bool, Any]:
        """Dask gives up after seconds without a worker, but a queue can take an hour."""
        wanted = WaitForWorkers(1, float("inf"), plain=workers is None)
        goes_on = await self._await_workers(comm, wanted)
        if workers is None and self.pools.reserved:
            workers = [worker.address for worker in self.running - self.pools.reserved]
        return goes_on, workers

    def on_retry(self, keys: Any) -> None:
        self.demand.note_request(keys)

    def on_task_error(
        self, task: TaskState, worker: WorkerState, text: str, seconds: float
    ) -> Exception | None:
        """A task that raised Requeue runs again on another job, unless it does so in vain."""
        job = self.jobs.get(job_id(worker))
        if job and text.startswith(REQUEUE_MARK):
            limits = self.retry_limits[job.launch.pool]
            if why := limits.requeued(task.key, f"Task {task.key!r}", seconds):
                task.retries = 0
                return killed(task, worker, why)
            self.drains.change(job, Event.RETIRE)
            task.retries += 1
        return None

    async def remove_worker(self, address: str, **options: Any) -> Any:
        """Dask blames a worker's death on its tasks. They are not to blame when the job ended."""
        worker = self.workers.get(address)
        job = self.jobs.get(job_id(worker)) if worker else None
        if worker and job:
            if worker.processing and not job.left:
                mark_closing(self, worker, options["stimulus_id"])
                await self._await_cause(job, address)
            if job.left and address in self.workers:
                options[EXPECTED] = True
                self._fail_hopeless_tasks(job, worker)
            elif address in self.workers:
                self._deaths.account_for(job, worker)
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

    def _fail_hopeless_tasks(self, job: Job, worker: WorkerState) -> None:
        limits = self.retry_limits[job.launch.pool]
        for task, seconds in list(worker.executing.items()):
            if task.processing_on is worker and (
                why := limits.job_ended(task.key, f"Task {task.key!r}", job, seconds)
            ):
                fail_killed(self, task, worker, why)
