"""Pools are asked for, given back and given up one by one."""

import os
import time

import pytest

import dask_offload
from support.jupyter import live
from support.kernel import run_example
from support.slurm_spy import SlurmSpy

GPU = {"GPU": 1}


def pools(cluster):
    return sorted(job["pool"] for job in live(cluster))


def test_the_example_runs_each_task_in_its_pool(jupyter, tmp_path):
    printed = run_example("cpus-and-gpus.ipynb", tmp_path).splitlines()
    assert "639200 ['infer in main', 'load in cpu', 'sum in cpu']" in printed
    assert "array: 2400.0" in printed


def test_a_gpu_job_comes_when_a_task_needs_it_and_each_pool_is_released_alone(jupyter, tmp_path):
    def load():
        while not (tmp_path / "loaded").exists():
            time.sleep(0.05)
        return 20

    cluster = dask_offload.create(
        "mix", kind="slurm", gpu_type="t4", release_after="1s", pools={"cpu": {"memory": "1g"}}
    )
    with dask_offload.connect("mix") as client:
        inferred = client.submit(
            lambda a, b: a + b, client.submit(load), client.scatter(1), resources=GPU
        )
        loading = jupyter.until("mix", lambda c: c["workers"] and c["tasks"], "the loading")
        assert [job["pool"] for job in loading["jobs"]] == ["cpu"]
        (tmp_path / "loaded").touch()
        assert inferred.result() == 21

        after = jupyter.until("mix", lambda c: pools(c) == ["cpu"], "the GPU job to go")
        main, cpu = (pool["usage"] for pool in after["pools"])
        assert (main["gpu_hours"], cpu["gpu_hours"]) == (after["usage"]["gpu_hours"], 0)
        assert cpu["core_hours"] > 0
        cluster.scale(jobs=0, pool="cpu")
        jupyter.until("mix", lambda c: not pools(c), "the CPU job to go")
        assert inferred.result() == 21

        waiting = client.submit(abs, inferred)
        stuck = jupyter.until("mix", lambda c: c["attention"] == "user", "the card to say why")
        assert stuck["message"] == "Pool cpu: It has work, but is scaled to no jobs. Scale it up."
        assert not pools(stuck)
        cluster.adapt(maximum_jobs=2, pool="cpu")
        assert waiting.result() == 21

    # The cell that made it may run again, and leaves that scaling alone.
    dask_offload.create("mix", kind="slurm", gpu_type="t4", pools={"cpu": {"memory": "1 GiB"}})
    assert cluster.spec.pools["cpu"].scaling.maximum == 2
    assert jupyter.request("PATCH", "clusters/mix", {"pools.cpu.cores": 2}).status_code == 409


def test_a_pool_that_is_refused_fails_only_its_own_tasks(start_jupyter, tmp_path):
    barred = tmp_path / "barred"
    refuse = f"""case "$*" in *test-only*) ;; *) cat >{tmp_path}/script
        test -e {barred} && grep -q gres {tmp_path}/script && echo "No GPUs today" >&2 && exit 1
        exec <{tmp_path}/script ;; esac"""
    jupyter = start_jupyter(settings={"commands": SlurmSpy(tmp_path, sbatch=refuse).commands})
    jupyter.create("mix", "slurm", gpu_type="t4", pools={"cpu": {}})
    barred.touch()

    def pool():
        return os.environ["DASK_OFFLOAD_POOL"]

    with dask_offload.connect("mix") as client:
        doomed = client.submit(pool, resources=GPU, pure=False)
        assert client.submit(pool, pure=False).result() == "cpu"
        with pytest.raises(RuntimeError, match=r"Pool main gave up.*No GPUs today"):
            client.submit(str, doomed).result(timeout=120)
        cluster = jupyter.get("mix")
        assert (cluster["state"], [p["attention"] for p in cluster["pools"]]) == (
            "running",
            ["user", "none"],
        )
        assert client.submit(pool, pure=False).result() == "cpu"

        barred.unlink()
        client.cluster.adapt()
        assert client.submit(pool, resources=GPU, pure=False).result(timeout=120) == "main"
