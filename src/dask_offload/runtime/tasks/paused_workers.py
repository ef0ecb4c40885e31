"""Restart a worker that stays paused for its memory with no task running. Runs in the scheduler.

What fills it is then no result, which Dask would have spilled, and nothing will ever free it.
"""

from __future__ import annotations

import asyncio
import logging
import time
from collections.abc import Iterator
from dataclasses import dataclass, field

from distributed.core import Status
from distributed.scheduler import WorkerState

from ..compat.messaging import ask_worker
from ..compat.scheduler import end_worker, is_sending, run_elsewhere, set_status
from ..jobs.base import JobScheduler
from ..jobs.job import Job, job_id
from ..jobs.state import DRAINS
from ..protocol.jobs import Pause
from ..protocol.server import Stall
from ..wording import describe_bytes

logger = logging.getLogger("distributed.offload")

PATIENCE = 30
_SAID_AFTER = 2
_ECHO_SECONDS = 0.5  # a worker reports each status that it is given, and that may cross the next


@dataclass
class _Pause:
    spilled: int
    since: float = field(default_factory=time.monotonic)
    tried: float = field(default_factory=time.monotonic)
    failure: str | None = None  # why it cannot be restarted
    restart: asyncio.Task[None] | None = None


def _fullness(worker: WorkerState) -> str:
    return f"its memory ({describe_bytes(worker.memory_limit)}) is nearly full with no task running"


class PausedWorkers:
    """Times each such pause, and has the worker's results stored before its restart."""

    def __init__(self, scheduler: JobScheduler) -> None:
        self._scheduler = scheduler
        self._pauses: dict[WorkerState, _Pause] = {}
        self._restarted: set[object] = set()  # by name

    @property
    def stalls(self) -> Iterator[Stall]:
        for worker, pause in self._pauses.items():
            paused = f"A worker is paused, because {_fullness(worker)}."
            if pause.failure:
                advice = "Delete its futures, or release the job and ask for more memory."
                text = f"{paused} It is not restarted, because {pause.failure}. {advice}"
                yield Stall(job_id(worker), text, needs_user=True)
            elif time.monotonic() > pause.since + _SAID_AFTER:
                text = f"{paused} After {PATIENCE} s it is restarted, and keeps its results."
                yield Stall(job_id(worker), text)

    def why_hopeless(self, workers: list[WorkerState]) -> str | None:
        """A sentence, where each of these is paused and none can be restarted."""
        pauses = {each: self._pauses.get(each) for each in workers}
        if not all(pause and pause.failure and not pause.restart for pause in pauses.values()):
            return None
        jobs = set(map(job_id, workers))
        return next((f"Job {s.job}: {s.text}" for s in self.stalls if s.job in jobs), None)

    def look(self) -> None:
        earlier, now = self._pauses, time.monotonic()
        self._pauses = {worker: pause for worker, pause in earlier.items() if pause.restart}
        for worker in self._scheduler.workers.values():
            job = self._scheduler.jobs.get(job_id(worker))
            idle = worker.status == Status.paused and not worker.executing
            if not idle or not job or job.silent or worker in self._pauses:
                continue
            pause = earlier.get(worker)
            if not pause or worker.memory.spilled > pause.spilled:  # it is still making room
                pause = _Pause(worker.memory.spilled)
            self._pauses[worker] = pause
            if now > pause.tried + PATIENCE and not is_sending(worker):
                pause.restart = asyncio.create_task(self._try_restart(job, worker, pause))

    async def _try_restart(self, job: Job, worker: WorkerState, pause: _Pause) -> None:
        scheduler = self._scheduler
        try:
            pause.failure = await self._restart(job, worker)
        except Exception as error:
            logger.exception("Worker %s could not be restarted", worker.name)
            pause.failure = f"it does not answer ({error})"
        await asyncio.sleep(_ECHO_SECONDS)
        if scheduler.workers.get(worker.address) is worker and job.state not in DRAINS:
            set_status(scheduler, worker, Status.paused)
        pause.restart, pause.tried = None, time.monotonic()

    async def _restart(self, job: Job, worker: WorkerState) -> str | None:
        """Returns why it cannot be done without a loss."""
        scheduler = self._scheduler
        set_status(scheduler, worker, Status.closing_gracefully)
        paused = await ask_worker(scheduler, worker.address, Pause())
        if paused.running:
            return None  # a task that was cancelled, and may yet free its memory
        for task in list(worker.processing):
            run_elsewhere(scheduler, task.key, worker)
        if worker.actors:
            return "it holds an actor"
        if worker.name in self._restarted and not paused.has_run_a_task:
            return "it is as full right after a restart"
        trouble = await scheduler.keeper.save([worker], all_of_them=True)
        if not all(map(scheduler.keeper.is_safe, worker.has_what)):
            return trouble or "its results are still being saved"
        logger.warning("Restarting worker %s, because %s", worker.name, _fullness(worker))
        await end_worker(scheduler, worker)
        self._restarted.add(worker.name)
        scheduler.give_notice(
            "restart",
            f"A worker of job {job.id} was restarted, because {_fullness(worker)}. Some task "
            "keeps memory after its end, as in a global variable or a cache.",
        )
        return None
