"""Know where each notebook's remote kernel is, and send its cells there. Runs in the scheduler."""

from __future__ import annotations

import asyncio
import contextlib
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

from distributed import Scheduler, SchedulerPlugin

from ..compat.cells import hurry_scheduler, place_again
from ..compat.messaging import ask_worker, on_request, on_stream
from ..compat.scheduler import tell_client
from ..jobs.base import JobScheduler
from ..jobs.job import Job
from ..protocol.cells import KernelEnded, KernelReady, KernelsChanged, SaveKernels, session_of
from ..protocol.server import KernelReport, Report, SignalKernel

_ANSWER_SECONDS = 10
_ORPHAN_SECONDS = 5
_UNREACHED = "its worker does not answer, so it is not known what a remote kernel there has saved"


@dataclass
class _Kernel:
    worker: str
    job: str
    instance: str
    client: str
    key: Any  # of its latest cell
    has_ended: bool = False  # the next one is best started on the same worker


class Kernels(SchedulerPlugin):
    """By session."""

    name = "offload-kernels"

    def __init__(self, scheduler: JobScheduler) -> None:
        self._scheduler = scheduler
        self._kernels: dict[str, _Kernel] = {}
        self._reports: dict[str, list[KernelReport]] = {}  # by worker
        self._signals: set[asyncio.Task[None]] = set()
        on_stream(scheduler, KernelReady, self._pass_on_ready)
        on_stream(scheduler, KernelEnded, lambda _, ended: self._end(ended))
        on_stream(scheduler, KernelsChanged, self._note_reports)
        on_request(scheduler, SignalKernel, self._signal)
        scheduler.calls[SignalKernel] = self._signal
        scheduler.reporters.append(self._add_kernels)
        scheduler.add_plugin(self)

    def update_graph(self, scheduler: Scheduler, *, keys: set[Any], **_: Any) -> None:
        for key in keys if len(keys) == 1 else ():
            if (kernel := self._kernels.get(session_of(key) or "")) and key in scheduler.tasks:
                task, kernel.key = scheduler.tasks[key], key
                task.worker_restrictions = {kernel.worker}
                task.loose_restrictions = kernel.has_ended
                hurry_scheduler(scheduler, kernel.worker)

    def transition(self, key: Any, start: str, finish: str, *args: Any, **kwargs: Any) -> None:
        """Dask never offers a new worker a task that waits and merely prefers another."""
        if finish == "no-worker" and session_of(key):
            task = self._scheduler.tasks[key]
            if task.loose_restrictions:
                task.worker_restrictions = None

    def remove_worker(self, scheduler: Scheduler, worker: str, **_: Any) -> None:
        self._reports.pop(worker, None)
        for session, kernel in list(self._kernels.items()):
            if kernel.worker == worker:
                job = self._scheduler.jobs.get(kernel.job)
                cause = (
                    f"ended with job {kernel.job}" if job and job.left else "ended with its worker"
                )
                self._end(KernelEnded(session, kernel.instance, cause, went_with_job=True))
                del self._kernels[session]

    def remove_client(self, scheduler: Scheduler, client: str) -> None:
        """A kernel ends with its notebook by itself, unless its cell is stuck in C code."""

        async def end_if_running(session: str, key: Any) -> None:
            await asyncio.sleep(_ORPHAN_SECONDS)
            await self._signal(SignalKernel(session, "lost its notebook", cell=key))

        for session, kernel in self._kernels.items():
            if kernel.client == client and not kernel.has_ended:
                self._signals.add(task := asyncio.create_task(end_if_running(session, kernel.key)))
                task.add_done_callback(self._signals.discard)

    def _pass_on_ready(self, worker: str, ready: KernelReady) -> None:
        scheduler = self._scheduler
        if scheduler.stopping:
            return
        launch = job.launch if (job := scheduler.jobs.get(ready.job)) else scheduler.launch
        task, session = scheduler.tasks.get(ready.key), str(session_of(ready.key))
        for client in (task and task.who_wants) or ():
            self._kernels[session] = _Kernel(
                worker, ready.job, ready.instance, client.client_key, ready.key
            )
            ready = replace(ready, gpus=launch.gpus, withheld=launch.withheld, kept=launch.kept)
            self._tell(client.client_key, replace(ready, places=launch.places))
            hurry_scheduler(scheduler, client.client_key)

    def _tell(self, client: str, message: KernelReady | KernelEnded) -> None:
        tell_client(self._scheduler, client, message)

    def _end(self, ended: KernelEnded) -> None:
        kernel = self._kernels.get(ended.session)
        if kernel and kernel.instance == ended.instance and not kernel.has_ended:
            kernel.has_ended = True
            self._tell(kernel.client, ended)
            if task := self._scheduler.tasks.get(kernel.key):
                task.worker_restrictions = None
                place_again(self._scheduler, task)

    def _note_reports(self, worker: str, news: KernelsChanged) -> None:
        if worker in self._scheduler.workers:
            self._reports[worker] = news.kernels

    async def _signal(self, order: SignalKernel) -> None:
        if kernel := self._kernels.get(order.session):
            with contextlib.suppress(OSError):
                await ask_worker(self._scheduler, kernel.worker, order)

    def _add_kernels(self, report: Report) -> Report:
        return replace(report, kernels=[k for each in self._reports.values() for k in each])

    def _living(self, job: Job | None) -> list[_Kernel]:
        living = (kernel for kernel in self._kernels.values() if not kernel.has_ended)
        return [kernel for kernel in living if job is None or kernel.job == job.id]

    def has_cell(self, job: Job) -> bool:
        """Whether a cell that can only run on this job waits for it, or is about to begin."""
        tasks = (self._scheduler.tasks.get(kernel.key) for kernel in self._living(job))
        return any(
            task.state == "no-worker"
            or (task.processing_on and task not in task.processing_on.executing)
            for task in tasks
            if task
        )

    def works_in(self, job: Job) -> bool:
        """Whether a cell is at work there, with a task or not, or a process that one started."""
        reports = (each for reports in self._reports.values() for each in reports)
        return any(each.job == job.id and (each.busy or each.processes) for each in reports)

    async def save(
        self, workers: Iterable[str], order: SaveKernels
    ) -> dict[str, list[KernelReport]]:
        """Tell the kernels of those workers. Returns those that are left, by worker."""
        asked = list({kernel.worker for kernel in self._living(None)}.intersection(workers))
        answers = await asyncio.gather(*(self._save(worker, order) for worker in asked))
        return {worker: left for worker, left in zip(asked, answers, strict=True) if left}

    async def _save(self, worker: str, order: SaveKernels) -> list[KernelReport]:
        try:
            asking = ask_worker(self._scheduler, worker, order)
            return await asyncio.wait_for(asking, _ANSWER_SECONDS)
        except Exception:
            return [
                KernelReport(session, kernel.job, hold=_UNREACHED)
                for session, kernel in self._kernels.items()
                if kernel.worker == worker and not kernel.has_ended
            ]
