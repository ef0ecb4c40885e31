"""A run's ranks start together, in their turn, and end together."""

import pytest

from support.one_loop import settle, until

pytestmark = pytest.mark.anyio


@pytest.fixture
async def cluster(start_cluster):
    return await start_cluster(nodes=2, workers=2, cores=2)


@pytest.fixture
async def nodes(cluster):
    return await cluster.add_nodes()


async def started(cluster, nodes, **fields):
    run = cluster.stage(ranks="all", **fields)
    await until(lambda: [len(node.running) for node in nodes] == [2, 2])
    return run


async def test_it_completes_once_every_rank_has(cluster, nodes):
    run = await started(cluster, nodes)
    for rank in range(4):
        await settle()
        assert cluster.run(run).state == "running"
        nodes[rank // 2].end_run(run, rank=rank)
    done = await cluster.run_is(run, "completed")
    assert (done.world_size, done.failed_rank) == (4, None)


async def test_the_first_to_fail_is_named_and_not_one_that_only_lost_it(cluster, nodes):
    run = await started(cluster, nodes)
    nodes[0].end_run(run, 1, rank=0, lost_peer=True)
    await settle()
    nodes[1].end_run(run, 7, rank=3)
    nodes[1].end_run(run, 1, rank=2, lost_peer=True)
    nodes[0].end_run(run, 1, rank=1, lost_peer=True)
    failed = await cluster.run_is(run, "failed")
    assert (failed.failed_rank, failed.exit_code) == (3, 7)


async def test_one_failure_ends_all_and_a_retry_starts_all(cluster, nodes):
    run = await started(cluster, nodes, retries=1)
    nodes[1].end_run(run, 3, rank=2)
    await until(lambda: [node.started for node in nodes] == [[run] * 4] * 2)
    nodes[0].end_run(run, 4, rank=1)
    failed = await cluster.run_is(run, "failed")
    assert (failed.failed_rank, failed.exit_code, nodes[1].running) == (1, 4, {})


async def test_ranks_that_save_at_the_jobs_end_are_left_to_finish(cluster, nodes):
    run = await started(cluster, nodes, resume=True)
    for rank in (3, 2, 1, 0):
        await settle()
        nodes[rank // 2].end_run(run, 1, rank=rank, signalled=True)
    resumed = await cluster.run_is(run, "staged")
    assert (resumed.resumes, resumed.failed_rank) == (1, None)


async def test_a_lost_node_cuts_it_off(cluster, nodes):
    run = await started(cluster, nodes)
    nodes[1].link.close()
    assert (await cluster.run_is(run, "failed")).cause == f"job {nodes[0].id} ended"


async def test_a_store_that_fails_ends_ranks_that_would_wait_for_it(cluster, nodes, monkeypatch):
    monkeypatch.setattr("dask_offload.runtime.runs.ranked._CULPRIT_SECONDS", 0)
    run = await started(cluster, nodes)
    nodes[0].store_fault.set_result("There is no torch.")
    assert (await cluster.run_is(run, "failed")).cause == "There is no torch."


async def test_it_keeps_its_turn_and_a_stop_gives_up_the_place_that_it_waits_for(cluster, nodes):
    older = cluster.stage()
    wide, narrow, younger = cluster.stage(ranks=4), cluster.stage(ranks=2), cluster.stage()
    await until(lambda: nodes[0].started and cluster.report.demand == 2)
    await settle()
    assert [node.started for node in nodes] == [[older], []]
    cluster.journal.change(lambda _: {wide: {"state": "stopped"}})
    await until(lambda: [node.started for node in nodes] == [[older, younger], [narrow] * 2])


async def test_one_that_no_longer_fits_the_spec_fails_and_asks_for_no_job(cluster):
    failed = await cluster.run_is(cluster.stage(ranks=5), "failed")
    assert ("raise cores" in failed.cause, cluster.report.demand) == (True, 0)
