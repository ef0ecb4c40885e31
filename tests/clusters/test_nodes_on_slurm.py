"""Jobs of two real nodes: Dask has workers on both, and nothing is left when one goes."""

import os

import psutil

import dask_offload
from support.jupyter import live
from support.waiting import wait_for

WIDE = {"nodes": 2, "partition": "BigCats", "gpus": 1}


def test_it_works_on_both_nodes_and_leaves_nothing_however_it_ends(jupyter, slurm, tmp_path):
    scratch = tmp_path / "scratch"
    prologue = ["export FROM_PROLOGUE=yes"]
    jupyter.create("a", "slurm", jobs=1, local_directory=str(scratch), prologue=prologue, **WIDE)

    def serving():
        (job,) = live(jupyter.until("a", lambda c: [j["workers"] for j in live(c)] == [2], "a job"))
        processes = [p for p in jupyter.cluster_processes("a") if p.environ().get("SLURM_JOB_ID")]
        return job, processes

    def is_gone(job, processes):
        wait_for(lambda: job["id"] not in [each.id for each in slurm.jobs()], "the job to end")
        assert not psutil.wait_procs(processes, timeout=60)[1]
        assert not list(scratch.glob(f"dask-offload-job-{job['id']}-*"))
        wait_for(lambda: job["id"] not in [j["id"] for j in live(jupyter.get("a"))], "its record")

    job, processes = serving()
    with dask_offload.connect("a") as client:
        found = client.run(lambda: dict(os.environ)).values()
        assert sorted(each["SLURMD_NODENAME"] for each in found) == ["cat1", "mig1"]
        names = ("FROM_PROLOGUE", "CUDA_VISIBLE_DEVICES", "SLURM_PROCID", "SLURM_JOB_NAME")
        assert {tuple(each[n] for n in names) for each in found} == {("yes", "0", "0", "bash")}
        workers = [f"{job['id']}-{share}" for share in (0, 1)]
        assert client.cluster.requested == {*workers}
        assert all(end > 0 for end in client.run(dask_offload.time_left).values())
        log = f"clusters/a/logs/{job['id']}"
        wait_for(lambda: jupyter.call("GET", log)["text"].count("Start worker at") == 2, "the log")

        kept = [client.scatter(n, workers=[name]) for n, name in enumerate(workers)]
        jupyter.scale("a", 0)
        is_gone(job, processes)
        assert client.gather(kept) == [0, 1]

    jupyter.scale("a", 1)
    job, processes = serving()
    on_second = (p for p in processes if p.environ().get("SLURMD_NODENAME") == "mig1")
    next(p for p in on_second if p.parent().name() == "slurmstepd").kill()
    is_gone(job, processes)

    job, processes = serving()
    slurm.run("scontrol", "update", "NodeName=mig1", "State=DOWN", "Reason=test")
    is_gone(job, processes)
    (ended,) = (each for each in jupyter.get("a")["jobs"] if each["id"] == job["id"])
    assert "node failed" in ended["explanation"]
