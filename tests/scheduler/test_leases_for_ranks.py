"""A lease of several ranks has all its shares at once, in its turn, on one node or on several."""

import asyncio
import random
from types import SimpleNamespace

import pytest

from dask_offload.runtime.jobs.lease import Amount, Lease
from dask_offload.runtime.jobs.ranks import count_ranks, why_too_many_gpus, why_too_many_ranks
from dask_offload.runtime.jobs.shares import lease_for_ranks, needs_of_a_cell, supply_of
from dask_offload.runtime.pools import MAIN
from support.one_loop import Task, settle, until

pytestmark = pytest.mark.anyio

GPUS = {"nodes": 2, "workers": 4, "cores": 2, "gpus": 2, "resources": {"GPU": 1}}


def ask(cluster, ranks=0, **place):
    launch = cluster.scheduler.launch
    lease = Lease("cell", MAIN, needs_of_a_cell(launch))
    lease = lease_for_ranks("wide", launch, ranks) if ranks else lease
    vars(lease).update(place)
    cluster.scheduler.leases.ask(lease, lambda _: None)
    return lease


async def granted(lease):
    await until(lambda: lease.granted)
    return lease


@pytest.mark.parametrize(
    ("shape", "ranks", "expected"),  # of each rank: its share, group, local rank and devices
    [
        (GPUS, 2, [(0, 0, 0, [0, 1]), (1, 0, 1, [0, 1])]),
        (GPUS, 3, [(0, 0, 0, [0, 1]), (1, 0, 1, [0, 1]), (2, 1, 0, [0])]),
        ({"gpus": 4, "resources": {"GPU": 4}}, 2, [(0, 0, 0, [0, 1]), (0, 0, 1, [0, 1])]),
        ({"gpus": 2, "workers": 3, "cores": 3}, 2, [(0, 0, 0, [0, 1]), (1, 0, 1, [0, 1])]),
        (
            {"nodes": 2, "workers": 2, "cores": 3},
            4,
            [(0, 0, 0, []), (0, 0, 1, []), (1, 1, 0, []), (1, 1, 1, [])],
        ),
    ],
)
async def test_ranks_sit_evenly_on_the_fewest_nodes(start_cluster, shape, ranks, expected):
    cluster = await start_cluster(**shape)
    await cluster.add_nodes()
    lease = await granted(ask(cluster, ranks))
    assert [(r.share, r.group_rank, r.local_rank, r.devices) for r in lease.ranks] == expected
    assert [(r.rank, r.world_size) for r in lease.ranks] == [(n, ranks) for n in range(ranks)]


async def test_a_pinned_one_has_rank_0_in_its_share_and_can_have_its_place_again(start_cluster):
    cluster = await start_cluster(**GPUS)
    job, _ = await cluster.add_nodes()
    lease = await granted(ask(cluster, 4, job=job.id, shares=[3], is_pinned=True))
    assert ([r.share for r in lease.ranks], lease.devices) == ([3, 2, 0, 1], [1, 0])
    cluster.scheduler.leases.ask(second := lease.again(), lambda _: None)
    assert not second.is_taken
    cluster.scheduler.leases.end(lease)
    assert (await granted(second)).ranks == lease.ranks


async def test_it_waits_for_tasks_on_every_node_and_then_keeps_them_off(start_cluster):
    cluster = await start_cluster(nodes=2, workers=2, cores=2)
    await cluster.add_nodes()
    running = await cluster.running_task(workers=["1-1"])
    lease = ask(cluster, 4)
    waiting = Task(cluster.client, "waiting")
    await settle()
    assert not lease.granted
    await running.finish()
    await granted(lease)
    await settle()
    assert not waiting.ran_on
    cluster.scheduler.leases.end(lease)
    await waiting.finish()


async def test_younger_leases_do_not_starve_it_but_use_what_it_does_not_need(start_cluster):
    cluster = await start_cluster(**GPUS)
    await cluster.add_nodes()
    first = [await granted(ask(cluster)) for _ in range(4)]
    wide, younger = ask(cluster, 2), ask(cluster)
    cluster.scheduler.leases.end(first[0])
    await settle()
    assert not (wide.granted or younger.granted)
    cluster.scheduler.leases.end(first[3])
    assert (await granted(younger)).shares == [3]
    cluster.scheduler.leases.end(first[1])
    assert (await granted(wide)).shares == [0, 1]


async def test_it_asks_for_as_many_jobs_as_it_would_fill(start_cluster):
    cluster = await start_cluster(**GPUS)
    for ranks, jobs in ((3, 1), (3, 2), (2, 3), (2, 3), (1, 4)):
        ask(cluster, ranks)
        await settle()
        await until(lambda jobs=jobs: cluster.report.demand == jobs)


@pytest.mark.parametrize(
    "shape", [GPUS, {"nodes": 2, "workers": 4, "cores": 3}], ids=["GPUs", "cores"]
)
async def test_any_mix_of_leases_is_served_and_none_shares_a_seat(start_cluster, shape):
    cluster, dice = await start_cluster(**shape), random.Random(27)
    job = cluster.known((await cluster.add_nodes())[0])
    most, live = count_ranks(job.launch, "all"), []
    for turn in range(10_000):
        if turn < 80:
            pin = {"job": job.id, "shares": [dice.randrange(4)], "is_pinned": True}
            live.append(ask(cluster, dice.randint(0, most), **(pin if turn % 4 == 0 else {})))
        for share in range(4):
            taken = Amount.of([each for each in job.leases_on(share) if each.is_taken], share)
            assert taken.cores <= supply_of(job.launch, share).cores
            assert taken.resources.get("GPU", 0) <= 1
        if len(live) > 5 or turn >= 80:
            ending = dice.choice(await until(lambda: [each for each in live if each.granted]))
            cluster.scheduler.leases.end(ending)
            live.remove(ending)
        await asyncio.sleep(0)
        if not live:
            break
    assert not (live or job.leases)


def test_more_than_a_job_has_is_refused_with_the_field_to_change():
    cpu, gpu = SimpleNamespace(nodes=1, cores=4, gpus=0), SimpleNamespace(nodes=2, cores=8, gpus=2)
    assert [why_too_many_ranks(job, n) for job in (cpu, gpu) for n in (4, "all")] == [None] * 4
    assert why_too_many_ranks(cpu, 5, local=True).endswith("raise cores in the spec.")
    assert "has 4 on its 2 nodes. Ask for fewer ranks, or raise gpus or nodes" in (
        why_too_many_ranks(gpu, 5)
    )
    assert (why_too_many_gpus(gpu, 2), why_too_many_gpus(gpu, "all")) == (None, None)
    assert "a node of this cluster has 2 GPUs" in why_too_many_gpus(gpu, 3)
    assert "Set gpus" in why_too_many_gpus(cpu, "all")
