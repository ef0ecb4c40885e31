"""Futures, scattered data and persisted collections outlive their jobs."""

import contextlib
import os
import re
import subprocess
import sys
import threading
import time

import dask.array
import distributed
import numpy
import psutil
import pytest

import dask_offload
from support.jupyter import live
from support.waiting import wait_for

ON_DEMAND = {"mode": "adaptive", "minimum": 0, "maximum": 1}


def give_back(jupyter, client):
    jupyter.until("a", lambda cluster: not cluster["tasks"], "the tasks to end")
    client.cluster.release()
    return jupyter.until("a", lambda cluster: not live(cluster), "the job to go")


@pytest.fixture
def client(jupyter):
    jupyter.create("a", "local", scaling=ON_DEMAND, cores=2, workers_per_job=2)
    with dask_offload.connect("a") as client:
        yield client


def test_they_are_read_with_no_job_and_used_on_three_in_a_row(jupyter, slurm, stored, tmp_path):
    class Traced:
        """Leaves a trace in each process that unpickles it."""

        def __reduce__(self):
            return lambda: (tmp_path / f"loaded-{os.getpid()}").touch() or "traced", ()

    def once():
        (tmp_path / "computed").mkdir()
        return 42

    jupyter.create("a", "slurm", gpu_type="t4", release_after="0s")
    with dask_offload.connect("a") as client:
        small, traced = client.submit(once), client.submit(Traced)
        big = client.scatter(numpy.arange(10**6))
        array = client.persist(dask.array.random.default_rng(0).random(100, chunks=25))
        total = array.sum().compute()
        distributed.wait([small, traced])
        jobs = set()
        for _ in range(3):
            wait_for(lambda: not slurm.jobs(), "the queue to empty")
            assert (small.result(), traced.result(), big.result()[-1]) == (42, "traced", 10**6 - 1)
            assert len(numpy.concatenate(client.gather(distributed.futures_of(array)))) == 100
            assert (slurm.jobs(), jupyter.get("a")["stored"]["results"]) == ([], 7)
            use = client.submit(lambda a, b: (a + b[1], os.environ["SLURM_JOB_ID"]), small, big)
            assert (use.result()[0], array.sum().compute()) == (43, total)
            jobs.add(use.result()[1])
            del use
        assert len(jobs) == 3
        jupyter.until("a", lambda c: (c["results"], live(c)) == (7, []), "the last job to go")
        assert re.search(r"store: 7 results, 7.6 MiB.\s+\S+ GPU hours", repr(client.cluster))
        for process in (jupyter.scheduler("a"), jupyter.process):
            assert not (tmp_path / f"loaded-{process.pid}").exists()
        del small, traced, big, array
        wait_for(lambda: not stored(), "the files to go with their futures")


def test_nothing_that_goes_through_the_workers_meets_the_store(jupyter, client, stored, tmp_path):
    class Plugin(distributed.WorkerPlugin):
        def setup(self, worker):
            (tmp_path / f"plugin-{worker.name}").touch()

    items = client.scatter(list(range(4)))
    give_back(jupyter, client)
    client.register_plugin(Plugin())
    assert (client.nthreads(), client.run(os.getpid), list(tmp_path.iterdir())) == ({}, {}, [])
    assert client.gather(items, direct=True) == [0, 1, 2, 3]

    client.cluster.scale(jobs=1)
    client.wait_for_workers(2)
    assert len(list(tmp_path.iterdir())) == len(client.run(os.getpid)) == 2
    client.rebalance()
    client.replicate(items)
    client.amm.run_once()
    wait_for(lambda: all(len(each) == 2 for each in client.who_has(items).values()), "one each")
    client.amm.run_once()
    client.rebalance()
    assert len(client.retire_workers(list(client.nthreads())[:1])) == 1
    assert client.submit(sum, items).result() == 6
    assert all(len(each) == 2 for each in client.who_has(items).values())
    assert len(stored()) == 4

    client.restart()
    wait_for(lambda: not stored(), "the restart to empty the store")
    assert client.submit(abs, -1).result() == 1


def test_a_client_without_this_package_reads_them(jupyter, client):
    client.publish_dataset(data=client.scatter(numpy.arange(4)))
    give_back(jupyter, client)
    bar = "import sys; sys.modules['dask_offload'] = None\n"
    code = f"{bar}{jupyter.get('a')['plain_snippet']}\nprint(client.datasets['data'].result())"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "[0 1 2 3]\n"


def test_a_torn_or_missing_file_is_an_error_that_names_the_result(jupyter, client, stored):
    def damage(name, how):
        (path,) = (each for each in stored() if name.encode() * 100 in each.read_bytes())
        how(path)

    def flip(path):
        path.write_bytes(path.read_bytes().replace(b"aa", b"ab", 1).replace(b"edfl", b"edfm", 1))

    names = ["missing", "cut", "flipped", "flipped too", "whole"]
    futures = {name: client.submit(str.__mul__, name, 100, key=name) for name in names[1:]}
    futures |= client.scatter({"missing": "missing" * 100})
    distributed.wait(list(futures.values()))
    give_back(jupyter, client)
    damage("missing", os.unlink)
    damage("cut", lambda path: os.truncate(path, 50))
    damage("flipped", flip)
    damage("flipped too", lambda path: path.write_bytes(path.read_bytes().replace(b"too", b"two")))
    for name in names[:3]:
        with pytest.raises(
            RuntimeError, match=f"The result '{name}' cannot be read from the store"
        ):
            futures[name].result()
    for name in names[:4]:
        with pytest.raises(
            RuntimeError, match=f"The result '{name}' cannot be read from the store"
        ):
            client.submit(max, futures[name], futures["whole"]).result()
    assert client.submit(len, futures["whole"]).result() == 500


def test_a_job_is_not_given_back_while_data_is_scattered_to_it(start_jupyter):
    jupyter = start_jupyter()
    jupyter.create("a", "local", scaling=ON_DEMAND, release_after="0s")

    def slow_intake(dask_worker):
        import asyncio

        take = dask_worker.handlers["update_data"]

        async def take_slowly(data):
            while dask_worker.status.name != "closing_gracefully":  # noqa: ASYNC110
                await asyncio.sleep(0.05)
            await asyncio.sleep(1)
            return take(data)

        dask_worker.handlers["update_data"] = take_slowly

    with dask_offload.connect("a") as client:
        client.register_worker_callbacks(slow_intake)
        future = client.scatter(7)
        jupyter.until("a", lambda cluster: not live(cluster), "the job to go")
        assert future.result() == 7


def test_what_cannot_be_saved_holds_its_job_and_is_named(start_jupyter, capsys):
    jupyter = start_jupyter(settings={"store_limit": "1 MiB"})
    jupyter.create("a", "local", scaling=ON_DEMAND, release_after="0s")

    def until_held_by(cause):
        cluster = jupyter.until("a", lambda c: cause in c["message"], cause)
        assert live(cluster)[0]["held"]["results"] == 1
        return live(cluster)[0]["id"]

    with dask_offload.connect("a") as client:
        small, big = client.scatter([1, bytes(2**21)])
        job = until_held_by("2 MiB do not fit in the store")
        client.cluster.release()
        assert "raise store_limit" in capsys.readouterr().err
        lock = client.submit(lambda _: threading.Lock(), big, key="lock")
        del big
        assert until_held_by("'lock' cannot be pickled") == job
        actor = client.submit(dict, actor=True)
        distributed.wait(actor)
        del lock
        jupyter.until("a", lambda c: "an actor cannot be saved" in c["message"], "the actor")
        jupyter.call("POST", f"clusters/a/jobs/{job}/release")
        jupyter.until("a", lambda c: job not in [each["id"] for each in live(c)], "it to go")
        assert small.result() == 1


@pytest.mark.parametrize("step", ["save", "restore"])
@pytest.mark.parametrize("victim", ["job", "scheduler", "jupyter"])
def test_a_kill_gives_the_right_value_or_an_error_and_leaves_no_file(
    start_jupyter, tmp_path, victim, step
):
    gate, reached = tmp_path / "gate", tmp_path / "reached"

    def pause(at):
        if at == step and gate.exists():
            reached.touch()
            while gate.exists():
                time.sleep(0.01)
        return "right"

    class Slow:
        def __reduce__(self):
            pause("save")
            return pause, ("restore",)

    jupyter = start_jupyter()
    store = jupyter.folder("a").parents[1] / "store"
    jupyter.create("a", "local", scaling=ON_DEMAND)
    with dask_offload.connect("a") as client:
        futures = [client.submit(bytes, 2**20), client.submit(Slow)]
        distributed.wait(futures)
        if step == "save":
            gate.touch()
            jupyter.until("a", lambda cluster: not cluster["tasks"], "the tasks to end")
            jupyter.call("POST", "clusters/a/release")
        else:
            give_back(jupyter, client)
            gate.touch()
            futures.append(client.submit(len, futures[1]))
        wait_for(reached.exists, f"the {step}")
        if victim == "jupyter":
            jupyter.until_saved("a")
            jupyter.crash()
            jupyter.start()
        for process in jupyter.cluster_processes("a"):
            with contextlib.suppress(psutil.NoSuchProcess):  # it has gone with an earlier one
                if victim in process.cmdline():
                    process.kill()
        gate.unlink()
        if victim == "scheduler":
            with pytest.raises(dask_offload.OffloadError, match="The scheduler died"):
                futures[1].result()
        else:
            assert client.gather(futures)[1:] == ["right", 5][: len(futures) - 1]
        del futures
        wait_for(lambda: jupyter.get("a") and not list(store.glob("*/[0-9a-f]*")), "no file")
