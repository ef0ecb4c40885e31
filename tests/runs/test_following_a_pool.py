"""Which change of pools counts as a rename, with no server."""

import asyncio

import pytest

from dask_offload.manager.pool_renames import runs_following
from dask_offload.model.errors import Conflict
from dask_offload.model.spec import Fixed, ResolvedPool


def change(bench, write=lambda: None, **cores):
    """From the pools `cpu` and `big` to those, with a staged run in each of the first."""

    def resolved(**cores):
        shared = {"workers_per_job": 1, "scaling": Fixed(jobs=1)}
        pools = {name: ResolvedPool(cores=each, **shared) for name, each in cores.items()}
        return bench.record.resolved.model_copy(update={"pools": pools})

    async def saving():
        before = bench.record.resolved
        async with runs_following(bench.folder, before, resolved(**cores)):
            write()

    bench.record.state, bench.record.resolved = "stopped", resolved(cpu=1, big=8)
    for pool in bench.record.resolved.pools:
        bench.stage("train", pool=pool)
    asyncio.run(saving())


def pools(bench):
    with bench.journal.reading() as runs:
        return [run.pool for run in runs.values()]


def test_each_run_goes_to_the_new_pool_that_is_like_its_own(bench):
    change(bench, large=8, small=1)
    assert pools(bench) == ["small", "large"]


@pytest.mark.parametrize("cores", [{"small": 1}, {"small": 1, "b": 4}, {"cpu": 1, "a": 8, "b": 8}])
def test_no_run_moves_where_one_has_no_such_pool_or_two(bench, cores):
    with pytest.raises(Conflict, match=r"lose the pool big, which has 1 unfinished run \(2\)"):
        change(bench, **cores)
    assert pools(bench) == ["cpu", "big"]


def test_runs_move_back_where_the_change_cannot_be_saved(bench):
    with pytest.raises(ZeroDivisionError):
        change(bench, lambda: 1 / 0, small=1, big=8)
    assert pools(bench) == ["cpu", "big"]
