"""The main job: from a spec to a result, and nothing left afterwards."""

import os
import shutil
import sys
from pathlib import Path

import numpy

import dask_offload
from support.jupyter import live, states
from support.waiting import wait_for


def test_a_gpu_job_gets_what_was_asked_for_and_computes(jupyter, slurm):
    spec = {
        "name": "gpu",
        "kind": "slurm",
        "cores": 16,
        "memory": "128g",
        "gpu_type": "3g.20gb",
        "qos": "lion",
        "partition": "BigCats",
    }
    response = jupyter.request("POST", "clusters", spec)
    assert response.status_code == 201
    assert response.json()["spec"] == spec

    with dask_offload.connect("gpu") as client:
        assert slurm.jobs() == []  # on demand, and there is no work yet
        numbers = client.scatter([1, 2, 3])
        assert client.gather(client.map(lambda n: n * n, numbers)) == [1, 4, 9]
        variables = client.submit(lambda: dict(os.environ)).result()
        assert list(client.nthreads().values()) == [16]

    (job,) = live(jupyter.until_workers("gpu", 1))
    assert variables["SLURM_JOB_ID"] == job["id"]
    assert variables["CUDA_VISIBLE_DEVICES"] in ("0", "1")
    assert (job["state"], job["node"]) == ("running", "mig1")
    assert 0 < job["seconds_left"] <= 1800
    shown = slurm.show_job(job["id"])
    assert (shown["MinMemoryNode"], shown["NumCPUs"]) == ("128G", "16")
    assert (shown["Partition"], shown["QOS"], shown["TimeLimit"]) == ("BigCats", "lion", "00:30:00")
    assert shown["TresPerNode"].endswith("gpu:3g.20gb:1")

    assert jupyter.request("POST", "clusters/gpu/stop").status_code == 202
    stopped = jupyter.until_state("gpu", "stopped")
    assert slurm.jobs() == []
    assert jupyter.cluster_processes("gpu") == []
    assert [(job["state"], job["attention"]) for job in stopped["jobs"]] == [("ended", "none")]


def test_local_needs_no_slurm_and_no_settings(start_jupyter, tmp_path):
    tools = tmp_path / "bin"
    tools.mkdir()
    for tool in ("bash", "date"):
        (tools / tool).symlink_to(shutil.which(tool))
    jupyter = start_jupyter(env={"PATH": str(tools)})
    assert jupyter.call("GET", "site")["slurm"]["available"] is False

    cluster = dask_offload.create("here", kind="local")
    with dask_offload.connect("here") as client:
        assert client.submit(sum, [1, 2, 3]).result() == 6
        assert client.scheduler.address.startswith("tls://127.0.0.1:")
    cluster.stop()
    assert jupyter.cluster_processes("here") == []


def test_eight_workers_are_counted_as_eight_and_each_is_its_own(jupyter, tmp_path):
    # NumPy 1 seeds its generator on import, which is before the workers are forked.
    (tmp_path / "sitecustomize.py").write_text("import numpy.random")
    jupyter.create(
        "many", "local", cores=8, workers_per_job=8, memory="8g", env={"PYTHONPATH": str(tmp_path)}
    )
    cluster = jupyter.until_workers("many", 8)
    assert [job["workers"] for job in cluster["jobs"]] == [8]
    with dask_offload.connect("many") as client:
        assert len(set(client.run(lambda: numpy.random.random()).values())) == 8
        hashes = client.run(hash, "text")
        assert len(set(hashes.values())) == 1  # Dask's shuffles rely on it
        assert set(client.run(os.getenv, "OMP_NUM_THREADS").values()) == {"1"}


def test_restart_keeps_the_job_and_dasks_own_settings_apply(jupyter, tmp_path):
    setting = "distributed: {nanny: {pre-spawn-environ: {OMP_NUM_THREADS: 3}}}"
    (tmp_path / "dask.yaml").write_text(setting)
    jupyter.create("default", "local")
    jupyter.create("custom", "local", env={"DASK_CONFIG": str(tmp_path)})
    with dask_offload.connect("custom") as client:
        assert client.submit(os.getenv, "OMP_NUM_THREADS").result() == "3"
    with dask_offload.connect("default") as client:
        before = client.submit(os.getpid, pure=False).result()
        client.restart()
        assert client.submit(os.getpid, pure=False).result() != before
    cluster = jupyter.until("default", lambda c: states(c) == ["running"], "the new worker")
    assert len(cluster["jobs"]) == 1


def test_every_spec_field_reaches_the_job(jupyter, slurm, tmp_path):
    slurm.run(
        *("scontrol", "create", "reservation", "ReservationName=mine", "StartTime=now"),
        *("Duration=60", "Nodes=cat1", "Accounts=lab"),
    )
    hostile = f'it\'s "$(touch {tmp_path}/ran)"; `touch {tmp_path}/ran` <b>'
    try:
        jupyter.create(
            "full",
            "slurm",
            jobs=1,
            cores=5,
            memory="3g",
            workers_per_job=2,
            gpus=2,
            gpu_type="a100",
            partition="BigCats",
            qos="cheetah",
            account="lab",
            constraint="ampere",
            reservation="mine",
            walltime="12m",
            python=f"$BIN/{Path(sys.executable).name} -X utf8",
            resources={"MEM": 100e9},
            env={
                "BIN": str(Path(sys.executable).parent),
                "TEXT": hostile,
                "ID": "job-$SLURM_JOB_ID",
            },
            prologue=['export FROM_PROLOGUE="$ID!"'],
            directives=["--comment='two words'"],
            local_directory=f"{tmp_path}/spill $SLURM_JOB_ID",
            interface="lo",
        )

        def describe(dask_worker):
            return {
                "env": dict(os.environ),
                "threads": dask_worker.state.nthreads,
                "memory": dask_worker.memory_manager.memory_limit,
                "resources": dask_worker.state.total_resources,
                "folder": dask_worker.local_directory,
                "utf8": sys.flags.utf8_mode,
            }

        with dask_offload.connect("full") as client:
            client.wait_for_workers(2, timeout=90)
            workers = client.run(describe)
        (job,) = slurm.jobs()
        shown = slurm.show_job(job.id)
        comment = slurm.run("squeue", "-h", "-o", "%k").strip()
        jupyter.call("DELETE", "clusters/full")
    finally:
        slurm.clear()
        slurm.run("scontrol", "delete", "ReservationName=mine")

    asked = {"Account": "lab", "QOS": "cheetah", "Features": "ampere", "Reservation": "mine"}
    assert {key: shown[key] for key in asked} == asked
    assert (shown["TimeLimit"], shown["NumCPUs"], comment) == ("00:12:00", "5", "two words")
    assert all(address.startswith("tls://127.0.0.1:") for address in workers)
    assert sorted(worker["threads"] for worker in workers.values()) == [2, 3]
    assert sorted(w["env"]["CUDA_VISIBLE_DEVICES"] for w in workers.values()) == ["0", "1"]
    for worker in workers.values():
        assert worker["memory"] == 1.5 * 2**30
        assert worker["resources"] == {"GPU": 1, "MEM": 100e9}
        assert worker["env"]["TEXT"] == hostile
        assert worker["env"]["FROM_PROLOGUE"] == f"job-{job.id}!"
        assert worker["folder"].startswith(f"{tmp_path}/spill {job.id}/")
        assert worker["utf8"] == 1
    assert not (tmp_path / "ran").exists()
    wait_for(lambda: not list((tmp_path / f"spill {job.id}").iterdir()), "the spill to be cleared")
