"""Restart a worker that stays paused for its memory with no task running. Runs in the scheduler.

What fills it is then no result, which Dask would have spilled, and nothing will ever free it.
"""

from __future__ import annotations

import asyncio
import logging
import time
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from distributed.core import Status
from distributed.scheduler import WorkerState

from ..compat.messaging import ask_worker
from ..compat.scheduler import (
    Parking,
    end_worker,
    is_sending,
    run_elsewhere,
    set_status,
    worker_named,
)
from ..jobs.base import JobScheduler
from ..jobs.job import Job, job_id
from ..jobs.leaving import send_idle_kernels_away
from ..jobs.state import DRAINS
from ..protocol.jobs import Park, Pause, Unpark
from ..protocol.server import Stall
from ..wording import describe_bytes

logger = logging.getLogger("distributed.offload")

PATIENCE = 30
_SAID_AFTER = 2
_ECHO_SECONDS = 0.5  # a worker reports each status that it is given, and that may cross the next
_RETURN_SECONDS = 300
_NOTE_SECONDS = 900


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
    """Times each such pause, and carries the worker's results over its restart."""

    def __init__(self, scheduler: JobScheduler) -> None:
        self._scheduler = scheduler
        self._pauses: dict[WorkerState, _Pause] = {}
        self._parkings: dict[WorkerState, Parking] = {}
        self._restarted: set[object] = set()  # by name
        self._note, self._note_until = "", 0.0
        scheduler.before_removal.append(self._take_over)

    @property
    def notes(self) -> list[str]:
        return [self._note] if time.monotonic() < self._note_until else []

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
                job.restarts += 1
                pause.restart = asyncio.create_task(self._try_restart(job, worker, pause))

    def _take_over(self, worker: WorkerState) -> None:
        if parking := self._parkings.pop(worker, None):
            parking.take_over(worker)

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
        job.restarts -= 1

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
        if holds := await send_idle_kernels_away(scheduler, [worker.address]):
            return holds[worker.address]
        keys = [task.key for task in worker.has_what]
        order = Park(keys, was_restarted=worker.name in self._restarted)
        parked = await ask_worker(scheduler, worker.address, order)
        if parked.failure:
            return parked.failure
        logger.warning("Restarting worker %s, because %s", worker.name, _fullness(worker))
        parking = self._parkings[worker] = Parking(scheduler, worker, keys)
        successor, loaded = None, list[Any]()
        try:
            await end_worker(scheduler, worker)
            if successor := await self._successor(job, worker):
                loaded = await ask_worker(scheduler, successor.address, Unpark(parked.folder, keys))
        finally:
            self._parkings.pop(worker, None)
            is_there = successor and scheduler.workers.get(successor.address) is successor
            parking.hand_on(successor if is_there else None, loaded)
        self._restarted.add(worker.name)
        self._note_until = time.monotonic() + _NOTE_SECONDS
        self._note = (
            f"A worker of job {job.id} was restarted, because {_fullness(worker)}. Some task "
            "keeps memory after its end, as in a global variable or a cache."
        )
        return None

    async def _successor(self, job: Job, worker: WorkerState) -> WorkerState | None:
        give_up = time.monotonic() + _RETURN_SECONDS
        while not job.left and (job.silent or time.monotonic() < give_up):
            named = worker_named(self._scheduler, str(worker.name))
            if named and named is not worker and named.status != Status.init:
                return named
            await asyncio.sleep(0.05)
        return None
