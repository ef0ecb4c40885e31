"""A job of several nodes has a launcher on each, and lives and ends as one."""

import pytest

from dask_offload.runtime.jobs.launchers import Launchers
from dask_offload.runtime.jobs.link import Link
from dask_offload.runtime.jobs.state import State
from dask_offload.runtime.protocol.cells import KernelEnded
from dask_offload.runtime.protocol.jobs import Alive, Join
from dask_offload.runtime.protocol.server import GpuReport
from support.one_loop import connect, settle, until

pytestmark = pytest.mark.anyio


@pytest.fixture
async def cluster(start_cluster):
    return await start_cluster(nodes=2, workers=2, gpus=1)


async def test_it_has_not_started_until_every_launcher_has_joined(cluster):
    Launchers(cluster.scheduler)
    first, notebook = await cluster.add_job(), await cluster.notebook()
    notebook.queue()
    await settle()
    assert (notebook.heard, cluster.report.jobs[first.id].workers) == ([], 0)
    second = await cluster.add_node(first.id, 1)
    await until(lambda: notebook.heard and cluster.report.jobs[first.id].workers == 2)
    for number, launcher in ((1, second), (0, first)):
        launcher.link.tell(Alive(None, [GpuReport(number)]))
    await until(lambda: [gpu.id for gpu in cluster.report.gpus.get(first.id, [])] == [0, 1])
    assert cluster.report.jobs[first.id].node == "node0,node1"


async def test_cells_go_to_each_node_and_a_drain_waits_for_the_kernels_of_all(cluster):
    launchers = await cluster.add_nodes()
    notebooks = [await cluster.notebook(name) for name in "ab"]
    for notebook in notebooks:
        await notebook.begin_cell()
    assert [list(each.kernels) for each in launchers] == [["a"], ["b"]]
    launchers[1].report("b", hold="it has a widget")
    launchers[0].report("a", variables=1)
    await until(lambda: len(cluster.report.kernels) == 2)
    for notebook in notebooks:
        notebook.end_cell()
    cluster.order(drain=launchers[:1])
    assert await cluster.reported(launchers[0], "hold") == "it has a widget"
    launchers[1].report("b", hold=None)
    await cluster.reaches(launchers[0], State.GIVEN_BACK)


async def test_the_loss_of_one_launcher_ends_the_others(cluster):
    (first, second), notebook = await cluster.add_nodes(), await cluster.notebook()
    await notebook.begin_cell()
    second.link.close()
    assert "ended with job" in (await notebook.hear(KernelEnded)).cause
    await until(lambda: first.link._comm.closed() and not cluster.scheduler.workers)


async def test_a_launcher_that_comes_after_the_jobs_end_is_sent_away(cluster):
    first = await cluster.add_job()
    first.link.close()
    await cluster.reaches(first, State.LOST)
    late = Link(await connect(cluster.scheduler.address))
    late.tell(Join(first.id, "late", None, number=1))
    await late.serve({})
    assert cluster.known(first).state is State.LOST
