"""The scheduler lists notebooks' background cells, also once a notebook has gone."""

import time
from dataclasses import replace

import pytest

from dask_offload.runtime.protocol import background, cells
from dask_offload.runtime.protocol.background import CancelCells, CellReport, CellsChanged
from dask_offload.runtime.protocol.server import SignalKernel
from dask_offload.runtime.protocol.wire import with_op
from dask_offload.runtime.store import kept
from support.one_loop import until

pytestmark = pytest.mark.anyio

RUNNING = CellReport("first", "a", "a", 3, "train()", sent=1, began=2, cell_id="cell")
BEHIND = CellReport("second", "a", "a", 4, "test()", sent=3, behind=3)
ALONE = cells.ended_since(cells.NOTEBOOK_GONE)


def tell(notebook, *reports):
    notebook.client._send_to_scheduler(with_op(CellsChanged(list(reports))))


def first(cluster, field):
    return until(lambda: any(getattr(each, field) for each in cluster.report.background[:1]))


async def left_alone(cluster):
    """Returns the launcher of the job on which a cell runs whose notebook has gone."""
    job, notebook = await cluster.add_job(), await cluster.notebook()
    await notebook.begin_cell()
    job.report("a", busy=True)
    tell(notebook, RUNNING, BEHIND)
    await until(lambda: cluster.report.background and cluster.report.kernels)
    await notebook.client.close()
    await first(cluster, "is_alone")
    return job


@pytest.mark.parametrize(
    ("error", "cause", "expected"),
    [
        ([], ALONE, ("completed", None)),
        (["KeyError", "'lr'\nmore"], ALONE, ("failed", "KeyError: 'lr'")),
        (["KeyboardInterrupt", ""], ALONE, ("cancelled", None)),
        (None, ALONE, ("ended", None)),
        (None, "crashed", ("failed", "The remote kernel crashed.")),
    ],
)
async def test_with_no_notebook_its_kernel_shows_how_it_ended(cluster, error, cause, expected):
    job = await left_alone(cluster)
    running, behind = cluster.report.background
    assert (running.ended, behind.outcome) == (None, "failed")
    if error is not None:
        (folder := cluster.store / "variables-a").mkdir(parents=True)
        kept.write(folder / kept.REMOTES, kept.Inventory(error=error))
    job.link.tell(cells.KernelsChanged([], {}))
    job.link.tell(cells.KernelEnded("a", "", cause))
    await first(cluster, "ended")
    assert (cluster.report.background[0].outcome, cluster.report.background[0].error) == expected


async def test_one_whose_job_is_lost_has_failed(cluster):
    (await left_alone(cluster)).link.close()
    await first(cluster, "ended")
    assert cluster.report.background[0].error == "The remote kernel ended with job 1."


async def test_cancel_goes_to_the_remote_kernel_until_a_notebook_has_attached(cluster):
    job, cancel = await left_alone(cluster), cluster.scheduler.calls[CancelCells]
    await cancel(CancelCells("a"))
    await until(lambda: SignalKernel("a") in job.signals)

    later, heard = await cluster.notebook("b"), []
    later.client._stream_handlers[CancelCells.op] = lambda queue, **_: heard.append(queue)
    tell(later, CellReport("attached", "b", "b", 1, "train()", sent=9, began=RUNNING.began))
    await until(lambda: not cluster.report.background[0].is_alone)
    assert cluster.report.background[0] == replace(RUNNING, queue="b", sent=9)
    assert len(cluster.report.background) == 2
    await cancel(CancelCells("b"))
    assert await until(lambda: heard) == ["b"]
    assert job.signals.count(SignalKernel("a")) == 1


async def test_only_the_latest_that_have_ended_are_kept(cluster):
    now = time.time()
    ended = [replace(BEHIND, id=str(n), ended=now + n, outcome="completed") for n in range(25)]
    notebook = await cluster.notebook()
    tell(notebook, replace(ended[0], id="old", ended=now - 2 * 86400), RUNNING)
    assert await until(lambda: cluster.report.background) == [RUNNING]
    tell(notebook, *ended)
    await until(lambda: cluster.report.background == [RUNNING, *ended[5:]])


def test_an_error_is_cut_to_what_can_be_sent():
    _, error = background.outcome_of("OSError", "\udcff" + "x" * 999)
    assert error == "OSError: ?" + "x" * 290 + "…"
