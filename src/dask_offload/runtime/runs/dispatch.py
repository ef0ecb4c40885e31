"""Hand staged runs to workers. Runs in the scheduler, so that they go on with no Jupyter.

A run becomes a Dask task only once a worker has room for it, so a long queue costs the scheduler
little. The task must then claim its run here. A claim is granted once, and is on disk before the
command starts, so it does no harm that Dask repeats the tasks of a lost worker.
"""

from __future__ import annotations

import asyncio
import contextlib
import itertools
import json
import logging
import math
import signal
import time
from collections import Counter, defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from dask.utils import key_split
from distributed import Client, Future
from distributed.core import Status
from distributed.scheduler import WorkerState

from ..compat.messaging import ask_worker, on_request
from ..jobs import shares
from ..jobs.base import JobScheduler
from ..jobs.job import Job, job_id
from ..jobs.state import RETIRED, Event, State
from ..protocol.jobs import Claim, ClaimRun, EndRun, StopRun
from . import workspace
from .assignment import Capacity, expected_seconds, lost_pool, place, why_impossible
from .journal import JOURNAL_FILE, Fields, Journal, StoredRun
from .resuming import notice_seconds
from .supervisor import GRACE_SECONDS
from .task import execute

logger = logging.getLogger("distributed.offload")

_TICK = 0.25
_TIME_SHARE = 0.2  # of the scheduler's time, at most, however long the queue
_CLOCK_SLACK = 5
_KILLED = (128 + signal.SIGTERM, 128 + signal.SIGKILL)


@dataclass
class _Offer:
    run: StoredRun
    worker: WorkerState
    devices: list[int]
    future: Future[None]
    claimed: bool = False
    told_to_stop: bool = False
    outcome: tuple[int | None, str | None, str | None, bool] | None = None  # for `StoredRun.ending`
    clearing: asyncio.Task[None] | None = None  # the outcome is recorded only after this


async def _clear_up(run: StoredRun, seconds: float) -> None:
    """Let the run's processes end, and move what they wrote where its worker has not."""
    await asyncio.sleep(seconds)
    with contextlib.suppress(OSError):  # its log says so
        await asyncio.to_thread(workspace.close, workspace.folder_of(run))


def _task_key(run: StoredRun, serial: int) -> str:
    """The dashboard shows a key up to the first hyphen that no word follows."""
    key = f"{run.name}-{run.id}.{serial}"
    if key_split(key) == run.name:
        return key
    return run.name.replace("-", "\N{NON-BREAKING HYPHEN}") + key[len(run.name) :]


def _is_too_short(job: Job, seconds: float) -> bool:
    """Before half of a job's time is used, a new one would be little better."""
    now = time.time()
    return job.deadline is not None and job.deadline - now < min(seconds, now - job.joined)


class Dispatcher:
    """Offers staged runs to workers, and writes their starts and ends to the journal."""

    def __init__(self, scheduler: JobScheduler, folder: Path, address: str) -> None:
        self._scheduler, self._folder, self._address = scheduler, folder, address
        self._journal = Journal(folder.parent / JOURNAL_FILE)
        self._client: Client | None = None
        self._offers: dict[str, _Offer] = {}  # by task key
        self._serials = itertools.count(1)
        self._wake = asyncio.Event()
        self._writing = asyncio.Lock()
        self._seen = 0
        self._staged: list[StoredRun] = []
        self._running: list[StoredRun] = []
        self._load: dict[str, float] = {}  # by pool: the jobs that the staged runs would fill
        self._next_length: dict[str, float] = {}  # and what the oldest is expected to take
        self._trouble: str | None = None
        on_request(scheduler, ClaimRun, self._claim)
        on_request(scheduler, EndRun, self._end)
        scheduler.reporters.append(lambda report: replace(report, run_trouble=self._trouble))

    async def run(self) -> None:
        while True:
            self._wake.clear()
            began = time.process_time()
            try:
                await self._step()
            except OSError as error:  # a full disk must not end the runs that are running
                self._trouble = f"Runs cannot start or be marked as ended: {error}."
                self._scheduler.demand.staged = {}  # or idle jobs would be held for ever
            await asyncio.sleep(min(1, (time.process_time() - began) / _TIME_SHARE))
            with contextlib.suppress(asyncio.TimeoutError):
                await asyncio.wait_for(self._wake.wait(), _TICK)

    async def close(self) -> None:
        """Mark the running runs as cut off, since the scheduler ends and its jobs with it."""
        with contextlib.suppress(OSError):
            await self._record_outcomes(at_once=True)
            await asyncio.to_thread(self._journal.cut_off, self._is_ours, "its cluster stopped")
        if self._client:
            await self._client.close()

    def _is_ours(self, run: StoredRun) -> bool:
        return run.start == self._folder.name

    async def _step(self) -> None:
        async with self._writing:
            self._notice_losses()
            if self._trouble:
                await asyncio.to_thread(self._journal.probe)
                self._trouble = None
            await self._record_outcomes()
            await asyncio.to_thread(self._survey)
        await self._pass_on_stops()
        demand, offered = self._scheduler.demand, {o.run.id for o in self._offers.values()}
        held = any(run.awaited for run in self._running)
        # These count as tasks, though only once they have reached the scheduler.
        arrived = (offer for key, offer in self._offers.items() if key in self._scheduler.tasks)
        unclaimed = [offer.run for offer in arrived if not offer.claimed]
        counted = self._load_of(unclaimed)
        left = {pool: max(0, jobs - counted.get(pool, 0)) for pool, jobs in self._load.items()}
        demand.staged = {} if held else left
        if self._staged and self._scheduler.running and not held:
            self._give_up_short_jobs()
            await self._offer([run for run in self._staged if run.id not in offered])

    def _survey(self) -> None:
        shapes = self._scheduler.pools.shapes

        def impossible(run: StoredRun) -> tuple[str, str] | None:
            if (launch := shapes.get(run.pool)) is None:
                return "pool", lost_pool(run)
            supply = launch.resources
            return why_impossible(run.resources, run.gpus, supply, launch.gpus, launch.local)

        def refusals(runs: Mapping[int, StoredRun]) -> dict[int, Fields]:
            return {
                run.id: {"state": "failed", "ended": time.time(), "cause": why[1], "cut_off": False}
                for run in runs.values()
                if run.state == "staged" and (why := impossible(run))
            }

        with self._journal.reading() as runs:
            if self._journal.version == self._seen:
                return
            if not all(self._is_ours(run) for run in runs.values() if run.state == "running"):
                self._journal.cut_off(lambda run: not self._is_ours(run), "its scheduler died")
            if refusals(runs):  # the spec has changed since they were staged
                self._journal.change(refusals)
            self._staged = [run for run in runs.values() if run.state == "staged"]
            self._running = [run for run in runs.values() if run.state == "running"]
            self._load, self._seen = self._load_of(self._staged), self._journal.version
            oldest = {run.pool: run for run in reversed(self._staged)}
            self._next_length = {
                pool: 2 * notice_seconds(shapes[pool].walltime)
                if run.resume
                else expected_seconds(run, reversed(list(runs.values())))
                for pool, run in oldest.items()
            }

    def _give_up_short_jobs(self) -> None:
        """Unlike a task, a run that is cut off is lost. So it waits for a job that has the time."""
        for job in self._scheduler.jobs.values():
            if _is_too_short(job, self._next_length.get(job.launch.pool, -math.inf)):
                self._give_up(job)

    def _give_up(self, job: Job) -> None:
        """Once: one that a variable holds goes back to work for each of that notebook's cells."""
        if job.state not in RETIRED:
            self._scheduler.drains.change(job, Event.RETIRE)

    def _load_of(self, runs: list[StoredRun]) -> dict[str, float]:
        load: defaultdict[str, float] = defaultdict(float)
        for run in runs:
            load[run.pool] += self._scheduler.demand.share_of(run.resources, run.pool)
        return load

    async def _offer(self, staged: list[StoredRun]) -> None:
        if self._client is None or self._client.status != "running":
            self._client = await Client(
                self._address,
                name="offload-runs",
                security=self._scheduler.launch.security(self._folder),
                asynchronous=True,
                set_as_default=False,
            )
        placings = [
            place([run for run in staged if run.pool == pool], self._capacities(pool))
            for pool in self._load
        ]
        for run, capacity, devices in itertools.chain(*placings):
            key = _task_key(run, next(self._serials))
            future = self._client.submit(
                execute, key=key, workers=[capacity.address], resources=run.resources or None
            )
            self._offers[key] = _Offer(
                run, self._scheduler.workers[capacity.address], devices, future
            )

    def _capacities(self, pool: str) -> list[Capacity]:
        scheduler, launch, capacities = self._scheduler, self._scheduler.pools.shapes[pool], {}
        own_devices = launch.gpus >= launch.workers
        for job in (job for job in scheduler.jobs.values() if job.launch is launch):
            load: Counter[int] = Counter()  # shared, since a run may name another worker's device
            for worker in scheduler.workers_of(job):
                if worker.status != Status.running or job.state is not State.SERVING:
                    continue
                index = int(str(worker.name).rpartition("-")[2])
                capacities[worker.address] = capacity = Capacity(
                    worker.address,
                    threads=worker.nthreads + len(worker.long_running),
                    supply=launch.resources,
                    devices=shares.device_ids(launch, index),
                    deadline=job.deadline or 2.0**62,
                    device_load=load if own_devices else Counter(),
                    is_ending=_is_too_short(job, 2 * notice_seconds(launch.walltime)),
                )
                # As many as it has threads are enough to fill it.
                others = (task for task in worker.processing if task.key not in self._offers)
                for task in itertools.islice(others, capacity.threads):
                    capacity.take(task.resource_restrictions or {})
        for offer in self._offers.values():
            if offer.worker.address in capacities:
                capacities[offer.worker.address].take(offer.run.resources, offer.devices)
        return list(capacities.values())

    async def _claim(self, request: ClaimRun) -> Claim | None:
        """What to run, or None where this task is not to run anything."""
        async with self._writing:
            offer = self._offers.get(request.key)
            if offer is None or offer.claimed:
                return None
            run_id, job = offer.run.id, job_id(offer.worker)

            def starting(runs: Mapping[int, StoredRun]) -> dict[int, Fields]:
                run = runs.get(run_id)
                if run is None or run.state != "staged" or any(r.awaited for r in runs.values()):
                    return {}
                fresh = dict.fromkeys(("ended", "exit_code", "cause")) | {"cut_off": False}
                fresh["is_read"] = True
                where = {"start": self._folder.name, "job": job, "started": time.time()}
                return {run_id: {"state": "running", "attempts": run.attempts + 1} | where | fresh}

            try:
                run = (await asyncio.to_thread(self._journal.change, starting)).get(run_id)
            except OSError as error:
                logger.warning("Run %s cannot be started: %s", run_id, error)
                self._trouble = f"Runs cannot start: {error}."
                return None
            offer.claimed = run is not None
            self._wake.set()
            walltime = self._scheduler.pools.shapes[offer.run.pool].walltime
            notice = notice_seconds(walltime) if offer.run.resume else None
            return Claim(json.dumps(vars(run)), offer.devices, notice) if run else None

    async def _end(self, end: EndRun) -> None:
        offer, interrupted = self._offers.get(end.key), end.interrupted
        if offer is None:
            return
        job = self._scheduler.jobs.get(job_id(offer.worker))
        # A program that saves its state may well exit with 0 on Slurm's SIGTERM, as Lightning does.
        is_doubtful = interrupted or end.exit_code in _KILLED or offer.run.resume
        if is_doubtful and not offer.told_to_stop:
            await asyncio.sleep(1)  # Slurm ends a job by signalling each process, in any order
            interrupted |= job is None or job.left is not None
        cause = self._cause(offer, end.fault) if interrupted else None
        offer.outcome = (end.exit_code, cause, end.fault, end.signalled)
        if offer.run.snapshot:
            self._clear_up(offer, 0)
        if job and end.signalled and end.exit_code and not offer.told_to_stop:
            self._give_up(job)  # or the run would start on it again
        self._wake.set()

    def _clear_up(self, offer: _Offer, seconds: float) -> None:
        if offer.clearing is None:
            offer.clearing = asyncio.create_task(_clear_up(offer.run, seconds))
            offer.clearing.add_done_callback(lambda _: self._wake.set())

    def _cause(self, offer: _Offer, fault: str | None = None) -> str:
        job = self._scheduler.jobs.get(job_id(offer.worker))
        if job and job.left is None:
            return fault or "its worker died or was restarted"
        if job and job.left and job.left > (job.deadline or math.inf) - _CLOCK_SLACK:
            return f"job {job.id} reached its walltime"
        return f"job {job_id(offer.worker)} ended"

    def _notice_losses(self) -> None:
        for key, offer in list(self._offers.items()):
            gone = self._scheduler.workers.get(offer.worker.address) is not offer.worker
            over = gone or offer.future.done()
            if offer.claimed and over and offer.outcome is None:
                offer.outcome = (None, self._cause(offer), None, False)
                # Its supervisor outlives the worker, and gives it time to save.
                if offer.run.snapshot or offer.run.retries or offer.run.resume:
                    self._clear_up(offer, GRACE_SECONDS + 1)
            elif not offer.claimed and (over or offer.worker.status != Status.running):
                self._offers.pop(key).future.release()

    async def _record_outcomes(self, at_once: bool = False) -> None:
        ended = {
            key: offer
            for key, offer in self._offers.items()
            if offer.outcome and (at_once or offer.clearing is None or offer.clearing.done())
        }

        def endings(runs: Mapping[int, StoredRun]) -> dict[int, Fields]:
            return {
                run.id: run.ending(*offer.outcome)
                for offer in ended.values()
                if offer.outcome and (run := runs.get(offer.run.id)) and run.state == "running"
            }

        if ended:
            await asyncio.to_thread(self._journal.change, endings)
        for key in ended:
            # Cancelled while it returns, a task would be missing from the dashboard's history.
            future = self._offers.pop(key).future
            _keep(asyncio.create_task(_release_when_done(future)))

    async def _pass_on_stops(self) -> None:
        stopping = {run.id for run in self._running if run.stopping}
        for key, offer in self._offers.items():
            is_running = offer.claimed and offer.outcome is None
            if is_running and offer.run.id in stopping and not offer.told_to_stop:
                offer.told_to_stop = True
                _keep(asyncio.create_task(self._tell_to_stop(key, offer)))

    async def _tell_to_stop(self, key: str, offer: _Offer) -> None:
        try:
            await ask_worker(self._scheduler, offer.worker.address, StopRun(key))
        except OSError:
            offer.told_to_stop = False


_background: set[asyncio.Task[None]] = set()


def _keep(task: asyncio.Task[None]) -> None:
    _background.add(task)
    task.add_done_callback(_background.discard)


async def _release_when_done(future: Future[None]) -> None:
    give_up = time.monotonic() + 1
    while not future.done() and time.monotonic() < give_up:  # noqa: ASYNC110
        await asyncio.sleep(0.02)
    future.release()
