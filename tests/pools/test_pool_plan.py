"""The plan and the demand of a cluster with a GPU pool, `main`, and a pool `cpu`."""

import asyncio
import itertools
from dataclasses import dataclass, field, replace
from types import SimpleNamespace

import pytest

from dask_offload.batch.errors import BatchRefused, BatchUnreachable
from dask_offload.batch.jobs import NewJob, Sighting
from dask_offload.manager import transitions
from dask_offload.manager.messages import headline, shortfalls, why_closed
from dask_offload.manager.plan import plan
from dask_offload.manager.reconciler import Reconciler
from dask_offload.manager.record import JobRecord, PoolRecord, Record
from dask_offload.manager.views.job import job_view
from dask_offload.model.runs import RunCounts
from dask_offload.model.spec import Adaptive, Fixed, ResolvedPool
from dask_offload.runtime.jobs.demand import Demand
from dask_offload.runtime.jobs.pools import Pools
from dask_offload.runtime.pools import PLENTY
from dask_offload.runtime.protocol.server import JobReport, PoolOrders, PoolReport, Report
from support.records import new_record

NOW = 10_000.0
UP_TO_9 = Adaptive(maximum=9)


def mixed(demand=(0, 0), jobs=(0, 0), limit=None, cpu=UP_TO_9):
    """Each pair is of main and cpu."""
    cpus = PoolRecord(cores=8, gpus=0, submit_limit=limit, queues_with=["main"])
    record = new_record(UP_TO_9, pools={"cpu": cpus}, submit_limit=limit, queues_with=["cpu"])
    pools = {"cpu": ResolvedPool(cores=8, workers_per_job=1, scaling=cpu)}
    record.resolved = record.resolved.model_copy(update={"pools": pools})
    report = record.start.report = Report(address="")
    for pool, wanted, present in zip(("main", "cpu"), demand, jobs, strict=True):
        report.pools[pool] = PoolReport(wanted, max(wanted, present))
        for name in (f"{pool}{number}" for number in range(present)):
            record.start.jobs.append(JobRecord(id=name, pool=pool, submitted=0, phase="running"))
            report.jobs[name] = JobReport(workers=1, pool=pool)
    return record


class Slurm:
    """It takes `room` more jobs, and none of the pool `barred`."""

    steady_interval = 30

    def __init__(self, record, room=99, barred=None):
        self.record, self.room, self.barred = record, room, barred
        self.now, self.looks, self.ids = NOW, 0, map(str, itertools.count())
        self.queue = {job.id for job in record.start.jobs}
        self.reconciler = Reconciler(record, self, self.save, lambda: self.now)

    async def save(self):
        self.disk = self.record.model_dump_json()

    async def submit(self, count, pool):
        if pool == self.barred or not self.room:
            raise BatchRefused("Invalid qos" if self.room else "QOSMaxSubmitJobPerUserLimit")
        self.room -= 1
        self.queue.add(name := next(self.ids))
        return [NewJob(name)]

    async def look(self, asked_since):
        self.looks += 1
        return self.now, dict.fromkeys(self.queue, Sighting("running"))

    async def log_tail(self, job):
        return None

    def run(self, seconds):
        """Returns how many jobs each pool then has."""

        async def steps():
            for _ in range(seconds):
                await self.reconciler.step()
                for job in self.record.start.live_jobs:
                    if job.id in self.queue and job.id in plan(self.record, self.now).drain:
                        self.queue.remove(job.id)
                        job.dismissed = job.cancelled = True
                        self.room += 1
                self.now += 1

        asyncio.run(steps())
        return tuple(len(self.record.start.live_jobs_of(pool)) for pool in ("main", "cpu"))


@pytest.mark.parametrize("is_known", [True, False], ids=["known limit", "only refusals"])
@pytest.mark.parametrize(
    ("demand", "jobs", "limit", "cpu", "outcome"),
    [
        ((0, 5), (0, 0), 99, UP_TO_9, (0, 5)),
        ((2, 0), (0, 0), 99, UP_TO_9, (2, 0)),
        ((9, 9), (0, 0), 4, UP_TO_9, (3, 1)),
        ((1, 9), (0, 0), 4, UP_TO_9, (1, 3)),
        ((1, 9), (0, 4), 4, UP_TO_9, (1, 3)),
        ((1, 0), (0, 4), 4, Fixed(jobs=4), (1, 3)),
        ((1, 0), (0, 1), 1, UP_TO_9, (1, 0)),
        ((1, 0), (0, 1), 1, Fixed(jobs=1), (1, 0)),
        ((1, 1), (0, 1), 1, UP_TO_9, (0, 1)),
    ],
)
def test_no_pool_uses_up_the_limit_while_another_has_work_and_no_job(
    demand, jobs, limit, cpu, outcome, is_known
):
    slurm = Slurm(mixed(demand, jobs, limit if is_known else None, cpu), room=limit - sum(jobs))
    assert slurm.run(40) == outcome
    assert {slurm.run(1) for _ in range(150)} == {outcome}


def test_a_refused_pool_gives_up_alone_and_holds_no_place():
    record = mixed((1, 4), limit=4)
    assert Slurm(record, barred="main").run(30) == (0, 4)
    assert "Pool main gave up" in why_closed(record.start, "main")
    assert why_closed(record.start, "cpu") is None
    assert list(shortfalls(record, NOW + 30)) == ["main"]


def test_a_pools_trouble_heads_the_card_unless_only_other_work_is_going_on():
    record = mixed((1, 4))
    Slurm(record, barred="main").run(30)
    record.start.report = replace(record.start.report, workers=4, tasks=4)
    assert headline(record, [], RunCounts(), NOW)[0].startswith("Pool main: No more jobs")
    record.start.report.pools["main"] = PoolReport()
    assert headline(record, [], RunCounts(), NOW) == ("4 workers busy with 4 tasks.", "none")


def test_a_call_hears_why_its_own_pool_waits_and_not_another():
    record = mixed((1, 0))
    record.start.report = replace(record.start.report, tasks=1)
    for pool, reason in (("cpu", "BeginTime"), ("main", "Resources")):
        record.start.jobs.append(JobRecord(id=pool, pool=pool, submitted=NOW, reason=reason))
    jobs = [job_view(record, job, NOW) for job in record.start.jobs]
    assert headline(record, jobs, RunCounts(), NOW)[0].startswith("2 waiting. Job main: ")


def test_two_pools_ask_slurm_as_often_as_one():
    one, two = Slurm(mixed((0, 4))), Slurm(mixed((2, 2)))
    assert (one.run(600), two.run(600)) == ((0, 4), (2, 2))
    assert one.looks == two.looks


def test_a_job_whose_submission_was_not_answered_is_found_in_its_pool():
    class Deaf(Slurm):
        async def submit(self, count, pool):
            await super().submit(count, pool)
            raise BatchUnreachable("timed out")

    slurm = Deaf(mixed((0, 1)))
    slurm.run(1)
    successor = Slurm(Record.model_validate_json(slurm.disk))
    successor.queue = slurm.queue
    assert successor.run(10) == (0, 1)
    assert len(successor.queue) == 1


def test_each_pool_is_renewed_and_released_by_its_own_times():
    record = mixed((1, 1), (1, 1))
    for job, walltime in zip(record.start.jobs, (600, 6000), strict=True):
        job.had_workers, job.started, job.deadline = True, NOW - 500, NOW - 500 + walltime
    transitions.note_time(record, NOW)
    assert plan(record, NOW).missing == {"main": 1}

    record.start.is_auto_release, record.start.queue_wait = True, 100
    record.start.pools["cpu"].queue_wait = 400
    transitions.note_release_after(record)
    assert [pool.release_after for pool in record.resolved.all_pools.values()] == [200, 300]


@dataclass(eq=False)
class Task:
    resource_restrictions: dict | None = None
    key: str = "task"
    state: str = "no-worker"
    loose_restrictions: bool = False
    worker_restrictions = host_restrictions = processing_on = None


@dataclass(eq=False)
class Worker:
    resources: dict
    processing: list = field(default_factory=list)


def shape(name, slots, **resources):
    resources[f"pool-{name}"] = PLENTY
    return SimpleNamespace(slots=slots, workers=1, resources=resources, has_gpu="GPU" in resources)


SHAPES = {
    "main": shape("main", 4, GPU=1),
    "cpu": shape("cpu", 8),
    "big": shape("big", 2, MEM=100),
    "t4": shape("t4", 4, GPU=1),
}


def measured(tasks, running=(), closed=(), workers=0):
    pools = Pools(SimpleNamespace(all_pools=SHAPES))
    pools.running = {Worker(SHAPES[name].resources) for name in running}
    pools.orders = {name: PoolOrders(0, 2, "No." if name in closed else None) for name in SHAPES}
    for task in tasks:
        pools.unplaced[tuple(pools.for_task(task))].add(task)
    demand = Demand(pools)
    with demand.waiting_for(workers, list(pools.shapes)):
        demand.measure(SimpleNamespace(workers={}, queued=[]), can_get_jobs=True)
    return {name: jobs for name, jobs in demand.by_pool.items() if jobs} or demand.unmet


def many(count, needs=None):
    return [Task(needs) for _ in range(count)]


@pytest.mark.parametrize(
    ("tasks", "situation", "jobs"),
    [
        (many(17), {}, {"cpu": 3}),
        (many(17), {"running": ["main"]}, {"cpu": 3}),
        (many(2), {"running": ["big"]}, {"big": 1}),
        (many(3), {"closed": ["cpu"]}, {"big": 2}),
        (many(3), {"closed": ["cpu", "big"]}, {"cpu": 1}),
        (many(2, {"GPU": 1}), {}, {"main": 2}),
        (many(2, {"GPU": 1}), {"running": ["t4"]}, {"main": 1, "t4": 1}),
        (many(2, {"GPU": 1}), {"closed": ["main"]}, {"t4": 2}),
        (many(2, {"GPU": 1, "pool-t4": 1}), {}, {"t4": 2}),
        (many(4, {"pool-main": 1}), {}, {"main": 1}),
        (many(1, {"MEM": 50}), {}, {"big": 1}),
        (many(24_000) + many(1, {"GPU": 1}), {}, {"cpu": 3000, "main": 1}),
        (many(1, {"GPU": 2}), {}, {"GPU=2"}),
        (many(1, {"pool-gone": 1}), {}, {"pool-gone=1"}),
        (many(1, {"GPU": 1, "MEM": 5}), {}, {"GPU=1 with MEM=5"}),
        ([Task({"TPU": 1}, loose_restrictions=True)], {}, {"cpu": 1}),
        ([], {"workers": 1}, {"cpu": 1}),
        ([], {"workers": 5}, {"cpu": 2, "big": 2, "main": 1}),
    ],
)
def test_the_jobs_that_tasks_ask_for(tasks, situation, jobs):
    assert measured(tasks, **situation) == jobs
