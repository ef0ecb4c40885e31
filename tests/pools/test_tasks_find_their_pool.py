"""One cluster on real Slurm, with an idle GPU worker beside two CPU workers."""

import os
import time
from pathlib import Path

import dask
import dask.array as da
import dask.bag
import dask.dataframe as dd
import distributed
import numpy as np
import pandas as pd
import pytest

import dask_offload
from support.jupyter import Jupyter
from support.kernel import CellError, Kernel
from support.waiting import wait_for

pytestmark = pytest.mark.xdist_group("pools")

GPU = {"GPU": 1}
ONE_JOB = {"mode": "fixed", "jobs": 1}


def in_a_worker():
    """The workers cannot import this module, so their functions are made here."""

    def pool(*_):
        return os.environ["DASK_OFFLOAD_POOL"]

    def step(block, wanted):
        assert pool() == wanted
        return block + 1

    return pool, step


pool, step = in_a_worker()


@pytest.fixture(scope="module")
def server(slurm, tmp_path_factory):
    with Jupyter(tmp_path_factory.mktemp("home")) as server, pytest.MonkeyPatch.context() as patch:
        patch.setenv("JUPYTER_DATA_DIR", server.env["JUPYTER_DATA_DIR"])
        cpu = {"cores": 2, "memory": "4g", "scaling": ONE_JOB}
        server.create("mix", "slurm", jobs=1, gpu_type="t4", cores=4, pools={"cpu": cpu})
        server.until_workers("mix", 3)
        yield server
        server.delete_clusters()


@pytest.fixture
def client(server):
    with dask.config.set(optimization={}), dask_offload.connect("mix") as client:
        yield client


def of_gpu_worker(client, read):
    found = client.run(lambda dask_worker: (pool(), read(dask_worker))).values()
    return next(value for name, value in found if name == "main")


def test_nothing_plain_lands_on_an_idle_gpu_worker(client):
    def traffic():
        return of_gpu_worker(
            client, lambda w: (w.state.executed_count, w.state.transfer_incoming_count_total)
        )

    def slow(_):
        time.sleep(0.1)
        return pool()

    assert client.run_on_scheduler(lambda dask_scheduler: "stealing" in dask_scheduler.extensions)
    before = traffic()
    assert set(client.gather(client.map(pool, range(1000)))) == {"cpu"}
    assert client.submit(pool).result() == "cpu"
    # Piled up on one worker, where only stealing can move them.
    one = client.submit(lambda: distributed.get_worker().address).result()
    piled = client.map(slow, range(40), workers=[one], allow_other_workers=True)
    assert set(client.gather(piled)) == {"cpu"}
    assert client.submit(pool, 0.5, workers=["gone"], allow_other_workers=True).result() == "cpu"

    frame = dd.from_pandas(pd.DataFrame({"a": range(1000)}), npartitions=12)
    assert frame.shuffle("a", shuffle_method="p2p", force=True).compute().a.sum() == 499_500
    assert da.ones((40, 40), (40, 4)).rechunk((4, 40), method="p2p").sum().compute() == 1600

    held = [client.scatter(list(range(12))), client.scatter("all", broadcast=True)]
    held += [client.scatter(list("abcdef"), direct=True, broadcast=True)]
    client.rebalance()
    assert of_gpu_worker(client, lambda worker: len(worker.data)) == 0
    assert traffic() == before


def test_root_tasks_stay_queued(client):
    gate = distributed.Event()
    waiting = client.map(lambda _, gate: gate.wait(), range(100), gate=gate)

    def queued():
        return client.run_on_scheduler(lambda dask_scheduler: len(dask_scheduler.queued))

    wait_for(lambda: queued() >= 90, "the tasks to queue")
    assert client.submit(pool, resources=GPU).result() == "main"
    gate.set()
    client.gather(waiting)


def test_they_keep_to_their_pool_without_queuing_too(client):
    def set_saturation(dask_scheduler, value):
        earlier, dask_scheduler.WORKER_SATURATION = dask_scheduler.WORKER_SATURATION, value
        return earlier

    usual = client.run_on_scheduler(set_saturation, value=float("inf"))
    try:
        assert set(client.gather(client.map(pool, range(100), pure=False))) == {"cpu"}
    finally:
        client.run_on_scheduler(set_saturation, value=usual)


def test_naming_a_pool_does_not_limit_how_many_tasks_run(client):
    def meet(index):
        distributed.Event(f"met-{index}").set()
        return all(distributed.Event(f"met-{other}").wait(60) for other in range(4)) and pool()

    together = client.map(meet, range(4), resources={"pool-main": 1})
    assert client.gather(together) == ["main"] * 4


@pytest.mark.parametrize("way", ["compute", "client", "persist"])
def test_an_annotated_layer_and_its_neighbours_each_stay_in_their_pool(client, way):
    meta = np.empty(0)
    x = da.zeros(8, chunks=2).map_blocks(step, "cpu", meta=meta)
    with dask.annotate(resources=GPU):
        y = x.map_blocks(step, "main", meta=meta)
        # Dask fuses a layer with its roots on a path of its own.
        roots = [da.from_array(np.full(8, value), chunks=2) for value in (1, 2)]
        z = da.map_blocks(lambda a, b: step(a + b, "main"), *roots, meta=meta)
    total = y.map_blocks(step, "cpu", meta=meta).sum() + z.sum()
    finish = {
        "compute": total.compute,
        "client": lambda: client.compute(total).result(),
        "persist": lambda: total.persist().compute(),
    }
    assert finish[way]() == 8 * 3 + 8 * 4


@pytest.mark.filterwarnings("ignore:Dask annotations")
@pytest.mark.parametrize("kind", ["bag", "data frame"])
def test_a_collection_that_drops_annotations_is_named_with_the_way_out(client, kind, capsys):
    def mapped(*values):
        if kind == "bag":
            return dask.bag.from_sequence(values, npartitions=2).map(pool)
        frame = dd.from_pandas(pd.DataFrame({"a": values}), npartitions=2)
        return frame.a.map(pool, meta=("a", str))

    assert set(mapped(1, 2).compute()) == {"cpu"}
    assert set(client.compute(mapped(3, 4), resources=GPU).result()) == {"main"}
    assert not capsys.readouterr().err
    with dask.annotate(resources=GPU):
        annotated = mapped(5, 6)
    annotated.compute()
    note = capsys.readouterr().err
    assert f"annotations of a {kind}" in note
    assert "resources=" in note


@pytest.mark.parametrize("kind", ["a bag", "a data frame", "an array in to_delayed"])
def test_so_is_a_conversion_that_drops_them(client, kind, capsys):
    with dask.annotate(resources=GPU):
        if kind == "a bag":
            convert = dask.bag.from_sequence([{"a": 1}]).map(dict).to_dataframe
        else:
            array = da.ones(4, chunks=2).map_blocks(abs)
            convert = array.to_dask_dataframe if kind == "a data frame" else array.to_delayed
    dask.compute(convert()[0] if "delayed" in kind else convert())
    assert f"annotations of {kind}," in capsys.readouterr().err


def test_calls_use_the_main_pool_unless_they_name_another(client):
    assert dask_offload.offload("mix")(pool)() == "main"
    assert dask_offload.offload("mix", resources={})(pool).submit().result() == "main"
    assert client.gather(dask_offload.offload("mix", pool="cpu")(pool).map("ab")) == ["cpu"] * 2
    with pytest.raises(dask_offload.OffloadError, match=r"no pool 'big'\. Choose main or cpu"):
        dask_offload.offload("mix", pool="big")(pool)()


def test_cells_do_too_and_their_variables_follow_them(server):
    where = "print(os.environ['DASK_OFFLOAD_POOL'], loaded)"
    with Kernel(server) as kernel:
        kernel.run("%load_ext dask_offload\nimport os")
        assert kernel.run(f"%%offload mix --pool cpu -o ''\nloaded = [1]\n{where}") == "cpu [1]"
        assert kernel.run(f"%%offload\nloaded.append(2)\n{where}") == "main [1, 2]"
        kernel.run("%offload restart")
        assert kernel.run(f"%%offload\n{where}") == "main [1, 2]"
        kernel.run("%offload on mix --pool cpu")
        assert kernel.run(where) == "cpu [1, 2]"
        for wrong in ("%%offload mix --pool big\npass", "%offload on --pool=big"):
            with pytest.raises(CellError, match="mix has no pool 'big'"):
                kernel.run(wrong)


def test_runs_do_too(server):
    cluster = dask_offload.Cluster("mix")
    command = ["sh", "-c", "echo $DASK_OFFLOAD_POOL"]
    asked = [{}, {"pool": "cpu"}, {"resources": GPU}, {"resources": {"pool-cpu": 1}}]
    for fields in asked:
        cluster.run(command, **fields)
    server.until("mix", lambda c: c["runs"]["completed"] == len(asked), "the runs")
    ran = [(run.pool, Path(run.log_path).read_text().strip()) for run in reversed(cluster.runs())]
    assert ran == [(pool, pool) for pool in ("main", "cpu", "main", "cpu")]
    with pytest.raises(dask_offload.OffloadError, match="each worker of pool cpu has no resources"):
        cluster.run(command, pool="cpu", resources=GPU)
    with pytest.raises(dask_offload.OffloadError, match="pool: mix has no pool 'big'"):
        cluster.run(command, pool="big")
