"""Nothing is left waiting where a lease meets a task, or a kernel's start meets its cell's end."""

import asyncio

import pytest

from dask_offload.runtime.protocol.cells import (
    CellRefused,
    KernelEnded,
    KernelReady,
    OpenKernel,
    QueueCell,
)
from dask_offload.runtime.protocol.wire import with_op
from support.one_loop import Task, until

pytestmark = pytest.mark.anyio


def open_slowly(job):
    """Returns a list that gets a future for each order to start a kernel."""
    answers = []

    def answer_later(_):
        answers.append(asyncio.get_running_loop().create_future())
        return answers[-1]

    job.handlers[OpenKernel] = answer_later
    return answers


async def test_a_task_that_comes_to_wait_behind_a_lease_goes_to_another_job(cluster):
    await cluster.scheduler.extensions["stealing"].stop()
    job, notebook = await cluster.add_job(), await cluster.notebook()
    running, waiting = await cluster.running_task(), Task(cluster.client, "waiting")
    await until(lambda: "waiting" in job.workers[0].state.tasks)
    notebook.queue()
    await until(lambda: job.workers[0].state.nthreads == 0)
    await running.finish()
    await notebook.hear(KernelReady)
    await cluster.add_job()
    await waiting.finish()
    assert (running.ran_on, waiting.ran_on) == (["1-0"], ["2-0"])


async def test_a_kernel_whose_cell_gave_up_is_ended_once_it_has_started(cluster):
    job, notebook = await cluster.add_job(), await cluster.notebook()
    answers = open_slowly(job)
    notebook.queue()
    await until(lambda: answers)
    notebook.end_cell()
    await until(lambda: job.signals)
    job.signals.clear()  # that one came too early
    answers[0].set_result(KernelReady("", "instance", "", 0, "", job.id))
    assert (await until(lambda: job.signals))[0].if_unused


async def test_a_start_that_fails_refuses_the_cell_that_waits_by_then(cluster):
    job, notebook = await cluster.add_job(), await cluster.notebook()
    answers = open_slowly(job)
    notebook.queue()
    await until(lambda: answers)
    notebook.client._send_to_scheduler(with_op(QueueCell("a", "later", "main", None, None)))
    await until(lambda: job.signals and cluster.known(job).is_leased)
    answers[0].set_exception(OSError("Too many open files"))
    assert (await notebook.hear(CellRefused)).key == "later"


async def test_a_notebook_that_has_connected_anew_hears_of_its_kernels_end(cluster):
    job, first = await cluster.add_job(), await cluster.notebook()
    await first.begin_cell()
    first.end_cell()
    await until(lambda: not cluster.known(job).leases)
    again = await cluster.notebook()
    await again.begin_cell()
    job.link.close()
    assert (await again.hear(KernelEnded)).went_with_job
