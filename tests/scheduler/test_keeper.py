"""Results outlive their job in the store, for as long as somebody wants them."""

import operator
import time

import pytest

from dask_offload.runtime.jobs.state import State
from dask_offload.runtime.protocol.store import Place
from support.one_loop import until

pytestmark = pytest.mark.anyio


async def stored(cluster):
    """A future whose only copy is in the store, and its file."""
    job = await cluster.add_job()
    task = await cluster.running_task("kept")
    await task.finish()
    await cluster.give_back(job)
    (file,) = cluster.stored_files()
    return task, file


async def test_a_client_and_the_next_job_read_a_result_that_is_not_computed_again(cluster):
    task, file = await stored(cluster)
    await until(lambda: cluster.report.workers == 0)
    report = cluster.report
    assert (report.results, report.stored_results) == (1, 1)
    assert report.stored_bytes == file.stat().st_size
    assert await cluster.fetch(task.future) == "kept"
    following = await cluster.add_job()
    assert await cluster.client.submit(operator.mul, task.future, 2) == "keptkept"
    await cluster.give_back(following)
    assert (task.ran_on, file.exists()) == (["1-0"], True)


async def test_a_result_that_nobody_wants_is_forgotten_and_no_other(cluster):
    job = await cluster.add_job()
    unwanted, wanted = await cluster.result(str, 1), await cluster.result(str, 2)
    await cluster.give_back(job)
    assert len(cluster.stored_files()) == 2
    unwanted.release()
    await until(lambda: len(cluster.stored_files()) == cluster.report.stored_results == 1)
    assert await cluster.fetch(wanted) == "2"


async def test_a_torn_file_fails_its_result_for_the_client(cluster):
    task, file = await stored(cluster)
    file.write_bytes(file.read_bytes()[:-1])
    with pytest.raises(RuntimeError, match=r"'kept' cannot be read from the store: .* is torn"):
        await task.future
    await until(lambda: not cluster.stored_files())


async def test_a_missing_file_fails_the_task_that_needs_it(cluster):
    task, file = await stored(cluster)
    file.unlink()
    await cluster.add_job()
    with pytest.raises(RuntimeError, match="'kept' cannot be read from the store"):
        await cluster.client.submit(len, task.future)
    await until(lambda: cluster.report.stored_results == 0)
    assert task.ran_on == ["1-0"]


async def test_results_are_stored_ahead_of_the_walltime_and_survive_it(cluster):
    job = await cluster.add_job()
    future = await cluster.result(str, 1)
    cluster.known(job).deadline = time.time() + 300
    await until(lambda: cluster.report.stored_results)
    assert cluster.known(job).state is State.SERVING
    job.link.close()
    await until(lambda: not cluster.scheduler.workers)
    assert await cluster.fetch(future) == "1"


async def test_a_result_that_the_store_has_no_room_for_holds_its_job(start_cluster, tmp_path):
    cluster = await start_cluster(places=[Place(str(tmp_path / "store"), 10_000)])
    job = await cluster.add_job()
    large, small = await cluster.result(bytes, 20_000), await cluster.result(bytes, 2)
    cluster.order(drain=[job])
    await cluster.reported(job, "stuck")
    assert "store_limit" in cluster.report.jobs[job.id].hold
    assert (cluster.report.stored_results, len(await large)) == (1, 20_000)
    large.release()
    await cluster.give_back(job)
    assert await cluster.fetch(small) == bytes(2)
