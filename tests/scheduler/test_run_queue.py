"""A staged run starts once, and the journal has how it ended."""

import errno

import pytest

from dask_offload.runtime.runs.journal import Journal
from support.one_loop import Task, settle, until

pytestmark = pytest.mark.anyio


async def test_runs_ask_for_jobs_and_start_once_each_oldest_first(cluster):
    first, second = cluster.stage(), cluster.stage()
    await until(lambda: cluster.report.demand == 2)
    job = await cluster.add_job()
    await until(lambda: job.started)
    assert (cluster.run(first).state, cluster.run(first).job) == ("running", job.id)
    await settle()
    assert job.started == [first]
    job.end_run(first)
    await until(lambda: second in job.started)
    assert cluster.run(first).state == "completed"
    job.end_run(second, 3)
    assert (await cluster.run_is(second, "failed")).exit_code == 3
    await until(lambda: cluster.report.demand == 0)
    assert job.started == [first, second]


async def test_a_run_and_a_task_take_turns_on_one_core(cluster):
    job = await cluster.add_job()
    before, run = await cluster.running_task("before"), cluster.stage()
    await settle()
    assert not job.started
    await before.finish()
    await until(lambda: job.started)
    after = Task(cluster.client, "after")
    await settle()
    assert not after.ran_on
    job.end_run(run)
    await after.finish()


async def test_runs_get_a_gpu_each_and_one_that_can_never_fit_fails(start_cluster):
    cluster = await start_cluster(cores=4, gpus=2, resources={"GPU": 2})
    job = await cluster.add_job()
    greedy, *runs = (cluster.stage(resources={"GPU": need}) for need in (3, 1, 1, 1))
    assert "It needs GPU=3" in (await cluster.run_is(greedy, "failed")).cause
    await until(lambda: len(job.started) == 2)
    job.end_run(runs[1])
    await until(lambda: len(job.started) == 3)
    assert job.devices == dict(zip(runs, ([0], [1], [1]), strict=True))


async def test_a_stopped_run_ends_and_is_not_tried_again(cluster):
    job, run = await cluster.add_job(), cluster.stage(retries=1)
    await until(lambda: job.started)
    cluster.journal.change(lambda _: {run: {"stopping": True}})
    stopped = await cluster.run_is(run, "stopped")
    await until(lambda: not cluster.known(job).leases)
    assert (stopped.cut_off, job.started) == (False, [run])


async def test_a_lost_job_cuts_its_runs_off_and_only_one_with_retries_goes_on(start_cluster):
    cluster = await start_cluster(cores=2)
    job, once, twice = await cluster.add_job(), cluster.stage(), cluster.stage(retries=1)
    await until(lambda: len(job.started) == 2)
    job.link.close()
    failed = await cluster.run_is(once, "failed")
    assert (failed.cut_off, failed.cause) == (True, "job 1 ended")
    following = await cluster.add_job()
    await until(lambda: following.started)
    assert (following.started, cluster.run(twice).attempts) == ([twice], 2)


async def test_runs_are_cut_off_by_a_dead_scheduler_and_by_a_stop(cluster):
    left_over = cluster.stage(state="running", start="an earlier one", attempts=1)
    assert (await cluster.run_is(left_over, "failed")).cause == "its scheduler died"
    job, run = await cluster.add_job(), cluster.stage()
    await until(lambda: job.started)
    await cluster.dispatcher.close()
    assert (cluster.run(run).state, cluster.run(run).cause) == ("failed", "its cluster stopped")


def fill_the_disk(patch):
    def refuse(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    patch.setattr(Journal, "_append", refuse)


async def test_a_run_does_not_start_until_its_start_can_be_written(cluster, monkeypatch):
    run = cluster.stage()
    with monkeypatch.context() as patch:
        fill_the_disk(patch)
        job = await cluster.add_job()
        assert "No space left" in await until(lambda: cluster.report.run_trouble)
        await until(lambda: cluster.report.demand == 0)
        assert not job.started
    await until(lambda: job.started and not cluster.report.run_trouble)
    assert (job.started, cluster.run(run).attempts) == ([run], 1)


async def test_an_end_that_cannot_be_written_frees_the_core_and_is_kept(cluster, monkeypatch):
    job, run = await cluster.add_job(), cluster.stage()
    await until(lambda: job.started)
    with monkeypatch.context() as patch:
        fill_the_disk(patch)
        job.end_run(run)
        await Task(cluster.client, "task").finish()
        assert "No space left" in await until(lambda: cluster.report.run_trouble)
    await cluster.run_is(run, "completed")
    assert job.started == [run]
