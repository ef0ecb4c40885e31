"""Thousands of seeded histories through the real reconciler, against a Slurm that misbehaves."""

import asyncio
import collections
import random

import pytest

from dask_offload.batch.errors import BatchRefused, BatchUnreachable
from dask_offload.batch.jobs import NewJob, Sighting
from dask_offload.manager import transitions
from dask_offload.manager.plan import Plan, has_given_up, plan
from dask_offload.manager.reconciler import Reconciler
from dask_offload.manager.record import Outcome, Record
from dask_offload.model.spec import Adaptive, Fixed
from dask_offload.runtime.protocol.server import JobReport, Report
from support.records import new_record

WALLTIME = 1800


class Crash(BaseException):
    pass


class World:
    """Slurm and the scheduler. It checks each request against what it alone knows to be true."""

    steady_interval = 30

    def __init__(self, chance):
        self.chance, self.now, self.faults, self.demand = chance, 1000.0, 0.25, 0
        self.jobs = {"stranger": {"ours": False, "starts": 0, "ends": float("inf")}}
        self.actions, self.late, self.hidden = 0, None, set()
        self.seen = collections.Counter()
        self.record = new_record(self.any_scaling())
        self.disk = self.record.model_dump_json()
        self.restart()

    def any_scaling(self):
        jobs = self.chance.randint(0, 5)
        return self.chance.choice(
            [Fixed(jobs=jobs), Adaptive(minimum=self.chance.randint(0, jobs), maximum=jobs + 1)]
        )

    def restart(self):
        self.record = Record.model_validate_json(self.disk)
        transitions.note_adoption(self.record.start, self.now)
        self.reconciler = Reconciler(self.record, self, self.save, lambda: self.now)

    async def save(self):
        self.disk = self.record.model_dump_json()

    def live(self):
        return {i: job for i, job in self.jobs.items() if job["ours"] and self.now < job["ends"]}

    def fault(self, name):
        happens = self.chance.random() < self.faults / 3
        self.seen[name] += happens
        return happens

    async def submit(self, count, pool):
        self.actions += 1
        assert self.record.state == "running"
        if self.fault("refusal"):
            raise BatchRefused(self.chance.choice(["QOSMaxSubmitJobPerUserLimit", "Invalid qos"]))
        if self.fault("late submission"):
            self.late = self.now + 2
            raise BatchUnreachable("timed out")
        new = self.add_jobs(self.chance.choice([1, count]))
        expiring = {job.id for job in self.record.start.jobs if job.expiring}
        for job in expiring & self.live().keys():
            assert self.jobs[job]["ends"] - self.now <= WALLTIME / 2 + 1
            self.seen["successor"] += 1
        # A job that a listing left out is rightly replaced, and trimmed once it shows again.
        counted = self.live().keys() - expiring - self.hidden
        assert len(counted) <= self.record.resolved.scaling.maximum
        if self.fault("lost reply"):
            raise BatchUnreachable("timed out")
        if self.fault("crash in sbatch"):
            raise Crash
        return new

    def add_jobs(self, count):
        new = []
        for _ in range(count):
            starts = self.now + self.chance.choice([1, 20, 900])
            new.append(NewJob(str(len(self.jobs))))
            self.jobs[new[-1].id] = {"ours": True, "starts": starts, "ends": starts + WALLTIME}
        return new

    async def cancel(self, jobs):
        self.actions += 1
        if self.fault("scancel unheard"):
            raise BatchUnreachable("timed out")
        for job in (self.jobs[record.id] for record in jobs):
            assert job["ours"]
            assert not job.get("cancelled")
            job.update(cancelled=True, ends=min(job["ends"], self.now), why="CANCELLED")
        if self.fault("scancel reply lost"):
            raise BatchUnreachable("timed out")

    async def look(self, asked_since):
        if self.fault("squeue fails"):
            raise BatchUnreachable("timed out")
        listed = {i: j for i, j in self.jobs.items() if j["ours"] and self.now < j["ends"] + 300}
        self.hidden = set()
        if self.record.state == "running" and listed and self.fault("job left out"):
            self.hidden = {self.chance.choice(sorted(listed))}
        return self.now, {i: self.sighting(j) for i, j in listed.items() if i not in self.hidden}

    def sighting(self, job):
        if self.now >= job["ends"]:
            return Sighting("ended", job.get("why", "TIMEOUT"))
        if self.now < job["starts"]:
            return Sighting("pending", "Priority")
        return Sighting("running", start=job["starts"], deadline=job["ends"])

    async def log_tail(self, job):
        return None

    async def step(self, seconds):
        for job in plan(self.record, self.now).drain:
            if job in self.live():
                self.jobs[job].update(ends=self.now, why="COMPLETED", drained=True)
        self.now += seconds
        if self.late and self.now >= self.late:
            self.late = None
            self.add_jobs(1)
        reports = {
            i: JobReport(workers=1, deadline=job["ends"])
            if self.now < job["ends"]
            else JobReport(left=job["ends"], drained=job.get("drained", False))
            for i, job in self.jobs.items()
            if job["ours"] and job["starts"] < min(self.now, job["ends"]) > self.now - 1000
        }
        report = Report(address="", demand=self.demand, recent_demand=self.demand, jobs=reports)
        self.reconciler.take_report(report)
        try:
            await self.reconciler.step()
            await self.save()
        except Crash:
            self.restart()

    async def disturb(self):
        event = self.chance.choice(["scale", "demand", "demand", "restart", "lose", "", ""])
        if event == "scale":
            scaling = {"scaling": self.any_scaling()}
            self.record.resolved = self.record.resolved.model_copy(update=scaling)
            transitions.forgive(self.record.start)
            await self.save()
        elif event == "demand":
            self.demand = self.chance.choice([0, 0, 1, 2, 9])
        elif event == "restart":
            self.restart()
        elif event == "lose" and self.live():
            job = self.jobs[self.chance.choice(sorted(self.live()))]
            job.update(ends=self.now, why=self.chance.choice(["NODE_FAIL", "PREEMPTED", "FAILED"]))


async def history(seed):
    world = World(random.Random(seed))
    for _ in range(16):
        await world.disturb()
        await world.step(world.chance.choice([0.2, 1, 5, 40, 400, 800]))

    if seed % 2:
        transitions.note_stop(world.record, Outcome(message=""), world.now)
        await world.save()
        while world.record.start.live_jobs or world.record.start.retry.unsure_since:
            await world.step(10)
        assert not world.live()
        return world.seen

    # From here on Slurm behaves and no job runs out of time.
    world.faults = 0
    transitions.forgive(world.record.start)
    for _ in range(8):
        for job in world.live().values():
            job["starts"] = min(job["starts"], world.now)
            job["ends"] = job["ends"] if job["ends"] < world.now + 1000 else 1e9
        await world.step(150)
    for job in world.live().values():
        job["ends"] = 1e9
    await world.step(31)
    scaling, actions = world.record.resolved.scaling, world.actions
    await world.step(31)
    if not has_given_up(world.record.start):
        assert len(world.live()) == max(scaling.minimum, min(world.demand, scaling.maximum))
        assert (world.actions, plan(world.record, world.now)) == (actions, Plan())
    return world.seen


@pytest.mark.parametrize(
    "seeds", [range(150), pytest.param(range(150, 2000), marks=pytest.mark.slow)], ids=str
)
def test_no_history_leaks_doubles_or_overshoots(seeds):
    async def histories():
        seen = collections.Counter()
        for seed in seeds:
            try:
                seen += await history(seed)
            except AssertionError as error:
                raise AssertionError(f"Seed {seed}") from error
        return seen

    seen = asyncio.run(histories())
    assert len(seen) == 9  # each kind of trouble did come up
    assert min(seen.values()) > len(seeds) // 50
