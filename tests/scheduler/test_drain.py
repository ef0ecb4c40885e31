"""Giving a job back waits for its work, and loses nothing."""

import threading

import pytest

from dask_offload.runtime.jobs.state import State
from dask_offload.runtime.protocol.cells import KernelEnded
from support.one_loop import Task, settle, until

pytestmark = pytest.mark.anyio


async def test_a_running_task_ends_there_and_its_result_and_the_queue_move(cluster):
    job = await cluster.add_job()
    running, waiting = await cluster.running_task(), Task(cluster.client, "waiting")
    await until(lambda: "waiting" in job.workers[0].state.tasks)
    cluster.order(drain=[job])
    await cluster.reaches(job, State.DRAINING)
    staying = await cluster.add_job()
    await waiting.finish()
    assert cluster.known(job).state is State.DRAINING
    await running.finish()
    await cluster.reaches(job, State.GIVEN_BACK)
    assert (running.ran_on, waiting.ran_on) == (["1-0"], ["2-0"])
    assert (staying.workers[0].data["task"], cluster.stored_files()) == ("task", [])


@pytest.mark.parametrize("work", ["cell", "run"])
async def test_a_drain_waits_for_a_lease_and_grants_no_other(start_cluster, work):
    cluster = await start_cluster(cores=2)
    job, notebook = await cluster.add_job(), await cluster.notebook()
    if work == "cell":
        await notebook.begin_cell()
    else:
        cluster.stage()
        await until(lambda: job.started)
    cluster.order(drain=[job])
    await cluster.reaches(job, State.DRAINING)
    late = cluster.stage()
    await settle()
    assert cluster.known(job).state is State.DRAINING
    notebook.end_cell()
    for run in job.started:
        job.end_run(run)
    await cluster.reaches(job, State.GIVEN_BACK)
    assert (job.kernels, cluster.run(late).state) == ({}, "staged")


async def test_a_drain_is_taken_back(cluster):
    job = await cluster.add_job()
    running = await cluster.running_task()
    cluster.order(drain=[job])
    await cluster.reported(job, "draining")
    waiting = Task(cluster.client, "waiting")
    cluster.order()
    await cluster.reaches(job, State.SERVING)
    await running.finish()
    await waiting.finish()
    await settle()
    assert (cluster.known(job).state, waiting.ran_on) == (State.SERVING, ["1-0"])


async def hold_with_a_kernel(cluster, job):
    notebook = await cluster.notebook()
    await notebook.begin_cell()
    job.report(notebook.session, hold="lock cannot be pickled")
    notebook.end_cell()
    cluster.order(drain=[job])
    await cluster.reported(job, "stuck")
    return notebook


async def test_a_kernel_holds_its_job_which_still_takes_that_kernels_cells(cluster):
    job = await cluster.add_job()
    notebook = await hold_with_a_kernel(cluster, job)
    assert cluster.report.jobs[job.id].hold == "lock cannot be pickled"
    assert await notebook.begin_cell() == job.id
    job.report(notebook.session, hold=None)
    notebook.end_cell()
    await cluster.reaches(job, State.GIVEN_BACK)


async def test_releasing_one_job_overrides_its_hold_and_stores_its_results(cluster):
    job, future = await cluster.add_job(), await cluster.result(str, 5)
    notebook = await hold_with_a_kernel(cluster, job)
    assert await cluster.release(job) == [job.id]
    assert (await notebook.hear(KernelEnded)).cause == "ended, since its job was released"
    await cluster.reaches(job, State.GIVEN_BACK)
    await until(lambda: not cluster.scheduler.workers)
    assert await cluster.fetch(future) == "5"


async def test_releasing_the_idle_jobs_leaves_the_busy_one(cluster):
    busy = await cluster.add_job()
    await cluster.running_task()
    idle = await cluster.add_job()
    assert await cluster.release() == [idle.id]
    await cluster.reaches(idle, State.GIVEN_BACK)
    assert cluster.known(busy).state is State.SERVING


def _lock():
    return threading.Lock()


async def test_a_result_that_cannot_be_pickled_holds_until_it_is_deleted(cluster):
    job = await cluster.add_job()
    future = await cluster.result(_lock)
    cluster.order(drain=[job])
    await cluster.reported(job, "stuck")
    assert f"{future.key!r} cannot be pickled" in cluster.report.jobs[job.id].hold
    future.release()
    await cluster.reaches(job, State.GIVEN_BACK)


async def test_a_hold_ends_at_stop_after_and_its_result_says_why_it_was_lost(cluster):
    job = await cluster.add_job()
    future = await cluster.result(_lock)
    cluster.order(drain=[job])
    await cluster.reported(job, "stuck")
    cluster.order(drain=[job], stop_after=0)
    await cluster.reaches(job, State.GIVEN_BACK)
    await until(lambda: future.status == "error")
    with pytest.raises(RuntimeError, match=r"was lost, since .* stop_after .* cannot be pickled"):
        await future
