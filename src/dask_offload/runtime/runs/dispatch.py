"""Hand staged runs to jobs. Runs in the scheduler, so that they go on with no Jupyter.

A run asks for a lease only once a share has room for it, so a long queue costs the scheduler
little. One with ranks asks once it is the oldest, and so keeps its place from younger ones.
A run's start is on disk before its command starts.
"""

from __future__ import annotations

import asyncio
import contextlib
import functools
import itertools
import json
import math
import signal
import time
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from ..jobs.base import JobScheduler
from ..jobs.job import Job
from ..jobs.lease import Lease
from ..jobs.ranks import count_ranks
from ..jobs.shares import device_ids, lease_for_ranks, supply_of
from ..jobs.state import RETIRED, Event, State
from ..protocol.jobs import RunEnded, StartRun, StopRun
from . import ranked, workspace
from .assignment import Capacity, expected_seconds, lost_pool, place, why_impossible
from .journal import JOURNAL_FILE, Fields, Journal, StoredRun
from .resuming import notice_seconds
from .supervisor import ENDING_SIGNALS, GRACE_SECONDS

_TICK = 0.25
_TIME_SHARE = 0.2  # of the scheduler's time, at most, however long the queue
_CLOCK_SLACK = 5
_KILLED = [128 + number for number in (*ENDING_SIGNALS, signal.SIGKILL)]


@dataclass
class _Attempt:
    run: StoredRun
    job: Job  # one with ranks may yet get another
    lease: Lease
    task: asyncio.Task[None] | None = None  # once its lease is granted
    has_begun: bool = False
    told_to_stop: bool = False
    # For `StoredRun.ending`:
    outcome: tuple[int | None, str | None, str | None, bool, int | None] | None = None


def _is_too_short(job: Job, seconds: float) -> bool:
    """Before half of a job's time is used, a new one would be little better."""
    now = time.time()
    return job.deadline is not None and job.deadline - now < min(seconds, now - job.joined)


def _cause(job: Job, fault: str | None) -> str:
    if job.left is None:
        return fault or "something else ended its processes"
    if job.left > (job.deadline or math.inf) - _CLOCK_SLACK:
        return f"job {job.id} reached its walltime"
    return f"job {job.id} ended"


class Dispatcher:
    """Has launchers carry out the staged runs, and writes their starts and ends to the journal."""

    def __init__(self, scheduler: JobScheduler, folder: Path) -> None:
        self._scheduler, self._folder = scheduler, folder
        self._journal = Journal(folder.parent / JOURNAL_FILE)
        self._attempts: dict[int, _Attempt] = {}  # by run
        self._wake = asyncio.Event()
        self._writing = asyncio.Lock()
        self._seen = 0
        self._staged: list[StoredRun] = []
        self._running: list[StoredRun] = []
        self._load: dict[str, float] = {}  # by pool: the jobs that the staged runs would fill
        self._next_length: dict[str, float] = {}  # and what the oldest is expected to take
        self._trouble: str | None = None
        scheduler.reporters.append(lambda report: replace(report, run_trouble=self._trouble))

    async def run(self) -> None:
        while True:
            self._wake.clear()
            began = time.process_time()
            try:
                await self.step()
            except OSError as error:  # a full disk must not end the runs that are running
                self._trouble = f"Runs cannot start or be marked as ended: {error}."
                self._scheduler.demand.staged = {}  # or idle jobs would be held for ever
                for attempt in filter(_is_over, self._attempts.values()):
                    self._scheduler.leases.end(attempt.lease)
            await asyncio.sleep(min(1, (time.process_time() - began) / _TIME_SHARE))
            with contextlib.suppress(asyncio.TimeoutError):
                await asyncio.wait_for(self._wake.wait(), _TICK)

    async def close(self) -> None:
        """Mark the running runs as cut off, since the scheduler ends and its jobs with it."""
        with contextlib.suppress(OSError):
            await self._record(self._attempts.values())
            await asyncio.to_thread(self._journal.cut_off, self._is_ours, "its cluster stopped")

    def _is_ours(self, run: StoredRun) -> bool:
        return run.start == self._folder.name

    async def step(self) -> None:
        async with self._writing:
            if self._trouble:
                await asyncio.to_thread(self._journal.probe)
                self._trouble = None
            await self._record(filter(_is_over, self._attempts.values()))
            await asyncio.to_thread(self._survey)
        stopping = (self._attempts.get(run.id) for run in self._running if run.stopping)
        for attempt in stopping:
            if attempt and attempt.has_begun and not attempt.told_to_stop:
                attempt.told_to_stop = True
                attempt.job.tell(StopRun(attempt.run.id))
        self._drop_unwanted()
        is_held = any(run.awaited for run in self._running)
        if self._staged and not is_held:
            self._give_up_short_jobs()
            self._place([run for run in self._staged if run.id not in self._attempts])
        leased = self._load_of(run for run in self._staged if run.id in self._attempts)
        left = {pool: max(0, jobs - leased.get(pool, 0)) for pool, jobs in self._load.items()}
        self._scheduler.demand.staged = {} if is_held else left

    def _drop_unwanted(self) -> None:
        """A run that was stopped as it waited keeps no place."""
        if waiting := {i for i, attempt in self._attempts.items() if attempt.task is None}:
            dropped = [self._attempts.pop(i) for i in waiting - {run.id for run in self._staged}]
            for attempt in dropped:
                self._scheduler.leases.end(attempt.lease)

    def _survey(self) -> None:
        shapes = self._scheduler.pools.shapes

        def impossible(run: StoredRun) -> tuple[str, str] | None:
            if (launch := shapes.get(run.pool)) is None:
                return "pool", lost_pool(run)
            supply = launch.resources
            return why_impossible(run.resources, run.gpus, supply, launch, launch.local, run.ranks)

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

    def _load_of(self, runs: Iterable[StoredRun]) -> dict[str, float]:
        load: defaultdict[str, float] = defaultdict(float)
        for run in runs:
            ranks = count_ranks(self._scheduler.pools.shapes[run.pool], run.ranks or 0)
            load[run.pool] += self._scheduler.demand.share_of(run.resources, run.pool, ranks)
        return load

    def _place(self, staged: list[StoredRun]) -> None:
        """No run overtakes one with ranks that has no place yet, nor does that overtake any."""
        for pool in self._load:
            own = (run for run in staged if run.pool == pool)
            for has_ranks, alike in itertools.groupby(own, key=lambda run: bool(run.ranks)):
                runs = list(alike)
                if not (all(map(self._ask_for_ranks, runs)) if has_ranks else self._ask(runs)):
                    break

    def _ask(self, runs: list[StoredRun]) -> bool:
        """Returns whether all have found room."""
        pool = runs[0].pool
        for run, capacity, devices in place(runs, self._capacities(pool)):
            job, share = capacity.job, capacity.share
            lease = Lease(run.name, pool, run.resources, job, [share], devices, is_pinned=True)
            self._queue(_Attempt(run, self._scheduler.jobs[job], lease))
        return all(run.id in self._attempts for run in runs)

    def _ask_for_ranks(self, run: StoredRun) -> bool:
        """Unless there is no job, or an older one with ranks still waits for its seats."""
        job = next(self._scheduler.open_jobs(run.pool), None)
        leases = (each.lease for each in self._attempts.values() if each.task is None)
        if job is None or any(e.width and e.pool == run.pool and not e.is_taken for e in leases):
            return False
        ranks = count_ranks(job.launch, run.ranks or 0)
        self._queue(_Attempt(run, job, lease_for_ranks(run.name, job.launch, ranks, run.resources)))
        return True

    def _queue(self, attempt: _Attempt) -> None:
        self._attempts[attempt.run.id] = attempt
        self._scheduler.leases.ask(attempt.lease, functools.partial(self._begin, attempt))

    def _capacities(self, pool: str) -> list[Capacity]:
        scheduler, launch, capacities = self._scheduler, self._scheduler.pools.shapes[pool], []
        loads: defaultdict[tuple[Job, int], Counter[int]] = defaultdict(Counter)
        for job, share, worker in scheduler.open_shares(pool):
            node = launch.node_of(share)
            capacity = Capacity(
                job.id,
                share,
                threads=supply_of(launch, share).cores + len(worker.long_running),
                supply=launch.resources,
                devices=device_ids(launch, share),
                deadline=job.deadline or 2.0**62,
                # One for the node, since a run may name another share's device.
                device_load=loads[job, node] if launch.gpus >= launch.node_workers else Counter(),
                is_ending=_is_too_short(job, 2 * notice_seconds(launch.walltime)),
            )
            # As many as it has threads are enough to fill it.
            for task in itertools.islice(worker.processing, capacity.threads):
                capacity.take(task.resource_restrictions or {})
            for lease in job.leases_on(share):
                devices = capacity.devices if lease.width else lease.devices
                capacity.take(lease.needs, devices, lease.cores_on(share))
            capacities.append(capacity)
        return capacities

    def _begin(self, attempt: _Attempt, refusal: str | None) -> None:
        if not refusal:
            attempt.job = self._scheduler.jobs[str(attempt.lease.job)]
            attempt.task = asyncio.create_task(self._carry_out(attempt))
            attempt.task.add_done_callback(lambda _: self._wake.set())

    async def _carry_out(self, attempt: _Attempt) -> None:
        job, lease = attempt.job, attempt.lease
        if "GPU" in lease.needs:  # an idle kernel keeps the GPU's memory
            await self._scheduler.kernels.send_idle_away(job, lease.shares)
        if (run := await self._write_start(attempt)) is None:
            return
        notice = notice_seconds(job.launch.walltime) if run.resume else None
        order = StartRun(json.dumps(vars(run)), lease.shares[0], list(lease.devices), notice)
        begun, grace = functools.partial(setattr, attempt, "has_begun", True), 0.0
        try:
            if lease.ranks:
                ended = await ranked.carry_out(job, run, lease.ranks, order, begun)
            else:
                begun()
                ended = await job.link_of(order.share).ask(order)
        except OSError as error:  # its supervisor may outlive the launcher, to let it save
            ended, grace = RunEnded(None, interrupted=True, fault=str(error)), GRACE_SECONDS + 1
        # A program that saves its state may well exit with 0 on Slurm's SIGTERM, as Lightning does.
        is_cut_off = ended.interrupted
        if (is_cut_off or ended.exit_code in _KILLED or run.resume) and not attempt.told_to_stop:
            await asyncio.sleep(1)  # Slurm ends a job by signalling each process, in any order
            is_cut_off |= job.left is not None
        cause = _cause(job, ended.fault) if is_cut_off else None
        fault = None if grace else ended.fault
        attempt.outcome = ended.exit_code, cause, fault, ended.signalled, ended.rank
        if ended.signalled and ended.exit_code and not attempt.told_to_stop:
            self._give_up(job)  # or the run would start on it again
        if run.snapshot or run.retries or run.resume:
            await asyncio.sleep(grace)
            with contextlib.suppress(OSError):  # its log says so
                await asyncio.to_thread(workspace.close, workspace.folder_of(run))

    async def _write_start(self, attempt: _Attempt) -> StoredRun | None:
        """None where it is not to start after all."""

        def starting(runs: Mapping[int, StoredRun]) -> dict[int, Fields]:
            run = runs.get(attempt.run.id)
            if run is None or run.state != "staged" or any(r.awaited for r in runs.values()):
                return {}
            fresh: Fields = dict.fromkeys(("ended", "exit_code", "cause")) | {"cut_off": False}
            fresh["is_read"] = True
            if size := attempt.lease.width:
                fresh |= {"world_size": max(size, run.world_size or 0), "failed_rank": None}
            where = {"start": self._folder.name, "job": attempt.job.id, "started": time.time()}
            return {run.id: {"state": "running", "attempts": run.attempts + 1} | where | fresh}

        async with self._writing:
            if attempt.job.state is not State.SERVING:
                return None
            try:
                return (await asyncio.to_thread(self._journal.change, starting)).get(attempt.run.id)
            except OSError as error:
                self._trouble = f"Runs cannot start: {error}."
                return None

    async def _record(self, attempts: Iterable[_Attempt]) -> None:
        """Write how they ended, and only then let others have their place."""
        ended = list(attempts)

        def endings(runs: Mapping[int, StoredRun]) -> dict[int, Fields]:
            return {
                run.id: run.ending(*each.outcome)
                for each in ended
                if each.outcome and (run := runs.get(each.run.id)) and run.state == "running"
            }

        for each in ended:
            if each.task is None:  # or it could be granted while the others are written
                self._scheduler.leases.end(each.lease)
        if any(each.outcome for each in ended):
            await asyncio.to_thread(self._journal.change, endings)
        for each in ended:
            self._attempts.pop(each.run.id, None)
            self._scheduler.leases.end(each.lease)


def _is_over(attempt: _Attempt) -> bool:
    """It has ended, or its job has stopped serving before its lease was granted."""
    if attempt.task:
        return attempt.task.done()
    return (
        attempt.job.state is not State.SERVING if attempt.lease.is_pinned else not attempt.lease.job
    )
