"""Cells and runs have their cores and GPUs alone, and Dask's tasks get what is left."""

import pytest

from dask_offload.runtime.pools import MAIN
from dask_offload.runtime.protocol.cells import (
    NOTEBOOK_GONE,
    CellRefused,
    KernelEnded,
    KernelReady,
    OpenKernel,
)
from dask_offload.runtime.protocol.server import PoolOrders
from support.one_loop import Task, settle, until

pytestmark = pytest.mark.anyio

GPU = {"GPU": 1}


async def test_cells_ask_for_a_job_and_get_its_core_oldest_first(cluster):
    notebooks = [await cluster.notebook(name) for name in "abc"]
    for count, notebook in enumerate(notebooks, 1):
        notebook.queue()
        await until(lambda count=count: cluster.report.demand == count)
    await cluster.add_job()
    while notebooks:
        first = notebooks.pop(0)
        await first.hear(KernelReady)
        await settle()
        assert not any(later.heard for later in notebooks)
        first.end_cell()
    await until(lambda: cluster.report.demand == 0)


async def test_a_cell_waits_for_the_running_task_and_goes_ahead_of_those_that_wait(cluster):
    job, notebook = await cluster.add_job(), await cluster.notebook()
    running, waiting = await cluster.running_task(), Task(cluster.client, "waiting")
    await until(lambda: "waiting" in cluster.scheduler.tasks)
    notebook.queue()
    await until(lambda: job.workers[0].state.nthreads == 0)
    await settle()
    assert not notebook.heard
    await running.finish()
    await notebook.hear(KernelReady)
    await settle()
    assert not waiting.ran_on
    notebook.end_cell()
    await waiting.finish()
    assert waiting.ran_on == ["1-0"]


async def test_a_worker_that_had_no_task_as_a_lease_began_starts_none_during_it(cluster):
    job, notebook = await cluster.add_job(), await cluster.notebook()
    await notebook.begin_cell()
    notebook.end_cell()
    await until(lambda: not cluster.known(job).leases)
    await notebook.begin_cell()
    assert not cluster.scheduler.tasks
    tied = Task(cluster.client, "tied", workers=[job.workers[0].address])
    await until(lambda: "tied" in job.workers[0].state.tasks)
    await settle()
    assert not tied.ran_on
    notebook.end_cell()
    await tied.finish()


async def test_tasks_go_to_the_other_worker_while_one_is_leased(start_cluster):
    cluster = await start_cluster(cores=2, workers=2)
    await cluster.add_job()
    notebook = await cluster.notebook()
    notebook.queue()
    leased = (await notebook.hear(KernelReady)).instance
    tasks = [Task(cluster.client, f"task-{number}") for number in range(6)]
    for task in tasks:
        task.may_end.set()
    await until(lambda: all(task.future.done() for task in tasks))
    assert {name for task in tasks for name in task.ran_on} == {"1-0", "1-1"} - {leased}


async def test_a_cell_goes_to_a_free_job_and_then_stays_with_its_kernel(cluster):
    await cluster.add_job()
    busy = await cluster.running_task("busy")
    free, notebook = await cluster.add_job(), await cluster.notebook()
    assert await notebook.begin_cell() == free.id
    notebook.end_cell()
    in_the_way = await cluster.running_task("in the way", workers=["2-0"])
    await busy.finish()
    notebook.queue()
    await until(lambda: cluster.known(free).leases)
    await in_the_way.finish()
    assert (await notebook.hear(KernelReady)).job == free.id


async def test_a_cell_lends_dask_its_core_and_its_gpu_only_for_its_own_tasks(
    start_cluster,
):
    cluster = await start_cluster(gpus=1, resources=GPU)
    job, notebook = await cluster.add_job(), await cluster.notebook()
    await notebook.begin_cell()
    on_gpu, plain = Task(cluster.client, "gpu", resources=GPU), Task(cluster.client, "plain")
    job.report(notebook.session, clients=["its own"])
    await plain.finish()
    await settle()
    assert not on_gpu.ran_on
    job.report(notebook.session, clients=["its own", cluster.client.id])
    await on_gpu.finish()


async def test_a_run_and_a_cell_never_share_a_gpu(start_cluster):
    cluster = await start_cluster(cores=4, gpus=1, resources=GPU)
    job, notebook = await cluster.add_job(), await cluster.notebook()
    await notebook.begin_cell()
    on_gpu, plain = cluster.stage(resources=GPU), cluster.stage()
    await until(lambda: job.started)
    await settle()
    assert job.started == [plain]
    notebook.end_cell()
    await until(lambda: on_gpu in job.started)
    assert (job.devices[on_gpu], job.kernels) == ([0], {})  # an idle kernel has the GPU's memory

    younger = cluster.stage(resources=GPU)
    await notebook.hear(KernelEnded)
    notebook.queue()
    await until(lambda: len(cluster.known(job).leases) == 3)
    await settle()
    assert not notebook.heard
    job.end_run(on_gpu)
    await notebook.hear(KernelReady)
    await settle()
    assert younger not in job.started


async def test_a_lease_ends_with_its_notebooks_connection(cluster):
    job = await cluster.add_job()
    running, waiting, last = [await cluster.notebook(name) for name in "abc"]
    await running.begin_cell()
    waiting.queue()
    await until(lambda: len(cluster.known(job).leases) == 2)
    await waiting.client.close()
    await until(lambda: len(cluster.known(job).leases) == 1)
    await running.client.close()
    await last.begin_cell()
    first = next(signal for signal in job.signals if not signal.if_unused)
    assert (first.session, first.why) == ("a", NOTEBOOK_GONE)
    assert set(job.kernels) == {"a", "c"}


async def test_a_lost_job_ends_the_running_cell_and_the_waiting_one_goes_to_the_next(cluster):
    job = await cluster.add_job()
    running, waiting = await cluster.notebook("a"), await cluster.notebook("b")
    await waiting.begin_cell()
    waiting.end_cell()
    await running.begin_cell()
    waiting.queue()
    await until(lambda: len(cluster.known(job).leases) == 2)
    job.link.close()
    ended = await running.hear(KernelEnded)
    assert (ended.cause, ended.went_with_job) == ("ended with job 1", True)
    following = await cluster.add_job()
    assert (await waiting.hear(KernelReady)).job == following.id


async def test_a_pool_that_gives_up_refuses_its_waiting_cell(cluster):
    notebook = await cluster.notebook()
    notebook.queue()
    await until(lambda: cluster.report.demand)
    cluster.order(pools={MAIN: PoolOrders(0, 1, "Its jobs keep failing.")})
    assert (await notebook.hear(CellRefused)).why == "Its jobs keep failing."


async def test_a_kernel_that_cannot_start_refuses_the_cell_with_the_cause(cluster):
    def fail(_):
        raise OSError("Too many open files")

    job, notebook = await cluster.add_job(), await cluster.notebook()
    job.handlers[OpenKernel] = fail
    notebook.queue()
    refusal = await notebook.hear(CellRefused)
    assert refusal.why == "Job 1 cannot start a remote kernel: Too many open files."
