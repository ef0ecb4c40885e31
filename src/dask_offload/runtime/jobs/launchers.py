"""Stay in touch with each job's launchers. Runs in the scheduler.

A launcher runs no task, so it is silent only when its whole job is stopped, as by a suspension.
"""

from __future__ import annotations

import os
import time
from dataclasses import replace

from ..compat.scheduler import mark_frozen
from ..launch import PROLOGUE_VARIABLE
from ..protocol.jobs import Alive
from ..protocol.server import GpuReport, Report
from .base import JobScheduler
from .job import Job, Node
from .state import Event

_SILENT_SECONDS = 10
_LATE_SECONDS = 3


def _note_life(_: Job, node: Node, alive: Alive) -> None:
    node.log_trouble, node.heard = alive.log_trouble, time.monotonic()
    since = {gpu.id: gpu.idle_since for gpu in node.gpus}
    node.gpus = [
        replace(gpu, idle_since=since.get(gpu.id) or time.time()) if gpu.utilization == 0 else gpu
        for gpu in alive.gpus
    ]


def _gpus_of(job: Job) -> list[GpuReport]:
    return [gpu for _, node in sorted(job.nodes.items()) for gpu in node.gpus]


class Launchers:
    """Passes on warnings and GPUs' readings, and keeps a suspended job's workers for its return."""

    def __init__(self, scheduler: JobScheduler) -> None:
        self._scheduler = scheduler
        self._last_look = time.monotonic()
        scheduler.from_launchers[Alive] = _note_life
        scheduler.reporters.append(self._add_news)

    def _add_news(self, report: Report) -> Report:
        jobs = self._scheduler.live_jobs()
        unwritten = [
            f"The log of job {job.id} cannot be written ({node.log_trouble}). Its tasks go on, "
            "but what they print is not kept there. Free some space."
            for job in jobs
            for node in job.nodes.values()
            if node.log_trouble
        ]
        prologues = [
            os.environ.get(PROLOGUE_VARIABLE),
            next((job.prologue_warning for job in jobs if job.prologue_warning), None),
        ]
        notes = [*report.notes, *unwritten[:1], *dict.fromkeys(filter(None, prologues))]
        gpus = {job.id: readings for job in jobs if (readings := _gpus_of(job))}
        return replace(report, notes=notes, gpus=gpus)

    def look(self) -> None:
        now, jobs = time.monotonic(), self._scheduler.live_jobs()
        was_busy, self._last_look = now > self._last_look + _LATE_SECONDS, now
        for job in jobs:
            if not was_busy:  # or what it said may be still unread
                job.silent = any(now > node.heard + _SILENT_SECONDS for node in job.nodes.values())
            self._keep_workers(job)

    def _keep_workers(self, job: Job) -> None:
        scheduler, orders = self._scheduler, self._scheduler.orders
        workers = scheduler.workers_of(job)
        for worker in workers:
            mark_frozen(scheduler, worker, frozen=job.silent)
        if not job.silent:
            return
        if orders is None or job.id in orders.suspended:
            for worker in workers:
                worker.last_seen = time.time()  # or Dask drops it after some minutes
        is_empty = not (scheduler.work_on(job) or any(each.has_what for each in workers))
        is_empty &= not any(scheduler.kernels.count_on(job, n) for n in range(job.launch.workers))
        if orders and job.id in orders.drain and is_empty:  # it cannot answer a drain
            job.take(Event.EMPTIED)
