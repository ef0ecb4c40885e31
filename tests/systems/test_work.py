"""What users do, on each system but Slurm, which has the other folders' tests for that."""

import json
import shutil
import subprocess
import sys

import psutil
import pytest
from click.testing import CliRunner
from kinds import OTHERS, on

import dask_offload
from dask_offload.cli import offload
from support.cells import ON_DEMAND, begin, open_notebook, there
from support.jupyter import SMALL
from support.sshd import Sshd
from support.waiting import wait_for

pytestmark = pytest.mark.slow


@on(*OTHERS)
def test_the_site_lists_its_queues_with_their_limits_and_gpus(server, kind):
    site = server.call("GET", "site?refresh=1")
    assert [name for name in ("slurm", *OTHERS) if site[name] and site[name]["available"]] == [kind]
    usual, gpu, *closed = site[kind]["partitions"]
    assert (usual["max_walltime_seconds"], usual["gpus"]) == (7200, [])
    assert (usual["default"], usual["nodes"][0]["cores"]) == (kind != "sge", 8)
    assert gpu["max_walltime_seconds"] == 1800
    assert [(g["type"], g["total"], g["free"]) for g in gpu["gpus"]] == [("t4", 2, 2)]
    assert not any(queue["usable"] for queue in closed)

    spec = {"kind": kind, "partition": gpu["name"].upper(), "walltime": "1h", "qos": "high"}
    problems = {p["field"]: p["message"] for p in server.call("POST", "check", spec)["problems"]}
    assert problems["qos"].startswith(f"{server.site.name} has no qos.")
    assert problems["walltime"].startswith(f"Queue {gpu['name']} allows 30 min")
    assert server.call("POST", "check", {"kind": kind, "gpus": 1, "cores": 2})["warnings"] == []
    shown = CliRunner().invoke(offload, ["site"]).output
    assert shown.startswith(f"{server.site.name}:\n\nQUEUE ")
    assert "Slurm" not in shown


@on(*OTHERS)
def test_cells_runs_and_pools(server, kind, tmp_path):
    fields = {"gpu_type": "t4", "walltime": "20m", "scaling": ON_DEMAND}
    server.create("gpu", kind, **fields, pools={"cpu": {"memory": "1g", "scaling": ON_DEMAND}})
    with open_notebook(server) as kernel:
        kernel.run("x = 20")
        there(kernel, "y = x + 1; left = dask_offload.time_left(); given = dict(os.environ)")
        shown = kernel.run("import json; print(json.dumps([y, left, given]))")
        (job,) = server.get("gpu")["jobs"]
        cell = begin(kernel, 'print("begun", flush=True); time.sleep(600)')
        server.site.cancel(job["id"])
        assert cell.finish().error
    y, left, given = json.loads(shown)
    assert (y, given["CUDA_VISIBLE_DEVICES"], given["TZ"]) == (21, "1", "Asia/Tokyo")
    assert 15 * 60 < left <= 20 * 60
    assert 15 * 60 < job["seconds_left"] <= 20 * 60

    command = ["sh", "-c", 'printf "%s" "$OF_JUPYTER"; umask']
    run = {"command": command, "cwd": str(tmp_path), "pool": "cpu"}
    route = f"clusters/gpu/runs/{server.call('POST', 'clusters/gpu/runs', run)['id']}"
    wait_for(lambda: server.call("GET", route)["state"] == "completed", "the run")
    at_home = subprocess.check_output(command, env=server.env, text=True)
    assert at_home in server.call("GET", f"{route}/log")["text"]
    assert {job["pool"] for job in server.get("gpu")["jobs"]} == {"main", "cpu"}
    assert server.site.name in CliRunner().invoke(offload, ["status", "gpu"]).output


@on("pbs", "lsf")
def test_a_job_of_two_nodes_has_a_worker_on_each_and_ends_as_one(server, kind):
    server.create("wide", kind, jobs=1, nodes=2, prologue=["export FROM_PROLOGUE=yes"])
    (job,) = server.until_workers("wide", 2)["jobs"]

    def look():
        import os

        names = ("DASK_OFFLOAD_NODE", "FROM_PROLOGUE", "OF_JUPYTER")
        return tuple(map(os.environ.get, names))

    with dask_offload.connect("wide") as client:
        seen = sorted(client.run(look).values())
    assert seen == [(node, "yes", server.env["OF_JUPYTER"]) for node in "01"]

    processes = server.cluster_processes("wide")
    second = (p for p in processes if p.environ().get("DASK_OFFLOAD_NODE") == "1")
    min(second, key=psutil.Process.create_time).terminate()
    wait_for(lambda: job["id"] not in [each.id for each in server.site.jobs()], "the job to end")


@on("sge")
def test_grid_engine_refuses_several_nodes_and_says_what_to_set(server, kind):
    def problems(**fields):
        found = server.call("POST", "check", {"kind": kind, **SMALL, **fields})["problems"]
        return {problem["field"]: problem["message"] for problem in found}

    assert problems(nodes=2)["nodes"].startswith("A Grid Engine job has one node")
    assert "c.DaskOffload.parallel_environment" in problems(directives=["-pe mpi"])["cores"]
    assert 'project "nope" does not exist' in problems(account="nope")["account"]
    assert problems(account="LAB") == {}


@on("sge")
def test_grid_engine_gets_text_as_text_and_no_variable_or_prologue(server, kind):
    text = "K=a  b;$(x)|&<>*?~!{}[] -N é"
    server.create("a", kind, jobs=1, directives=[f'-h -v "{text}"'], prologue=["#$ -A taken"])
    (job,) = server.until("a", lambda cluster: cluster["jobs"], "a job")["jobs"]
    shown = server.site.run("qstat", "-j", job["id"])
    assert f",{text}\n" in shown
    assert "OF_JUPYTER" not in shown
    assert "taken" not in shown
    for daemon in server.site.daemons:
        assert {each.laddr.ip for each in daemon.net_connections()} == {"127.0.0.1"}


@on(*OTHERS)
def test_doctor_passes_through_a_submit_host(kind, sites, start_jupyter):
    site = sites(kind)
    with Sshd(**site.env) as sshd:
        assert not shutil.which(site.submit, path=sshd.env["PATH"])
        settings = {"submit_host": "login", "commands": {"sbatch": "/no/slurm/here"}}
        settings[f"{kind}_defaults"] = {"interface": "lo"}
        server = start_jupyter(settings=settings, env=sshd.env)
        report = json.loads(CliRunner().invoke(offload, ["doctor", "--json"]).stdout)
        steps = {each["step"]: each["detail"] for each in report["steps"]}
        assert report["failed"] is None, steps
        assert steps[f"{site.name} commands"] == f"{site.name} answers through ssh to login."
        assert "a task returns" in steps
        assert "Slurm" not in json.dumps(report)
        assert sshd.logins() == 1
        server.shut_down()
    assert site.jobs() == []


def test_a_site_that_runs_slurm_loads_no_other_system(slurm, tmp_path):
    (tmp_path / "jobqueue.yaml").write_text(
        "jobqueue: {pbs: {walltime: '1:00:00'}, big: {cores: 9}}"
    )
    program = """
import asyncio, os, pathlib, sys
from jupyter_client.kernelspec import KernelSpecManager
import dask_offload.cli.doctor, dask_offload.manager.manager, dask_offload.server.parts
from dask_offload.batch.kinds import Connections, kept_from_cells
from dask_offload.catalog import Catalog
from dask_offload.model.settings import Settings

async def use():
    settings, folder = Settings(), pathlib.Path(os.environ["DASK_CONFIG"])
    catalog = Catalog(settings, [], Connections(settings, "x"), KernelSpecManager(), folder, print)
    assert (await catalog.site()).slurm.available
    for spec in ({"kind": "local"}, {"profile": "big"}):
        assert not (await catalog.check(spec, ask_slurm=True)).problems
    await catalog.read_code({"code": "SLURMCluster(cores=1)"})
    kept_from_cells("slurm", settings)

asyncio.run(use())
print("loaded:", *{name.split(".")[2] for name in sys.modules if "offload.batch." in name})
"""
    words = ["env", f"DASK_CONFIG={tmp_path}", sys.executable, "-c", program]
    loaded = subprocess.check_output(words, text=True).partition("loaded:")[2].split()
    assert {"slurm", "shared", *OTHERS} & {*loaded} == {"slurm"}
