"""`connect`, `create`, `clusters` and `client.cluster`, from a notebook and from a terminal."""

import subprocess
import sys

import distributed
import pytest

import dask_offload
from dask_offload import OffloadError
from dask_offload.client import rest
from support.jupyter import SMALL
from support.kernel import Kernel
from support.waiting import wait_for


def test_the_inserted_cell_works_after_a_kernel_restart_and_on_another_day(jupyter):
    cluster = jupyter.create("nb", "local")
    cell = cluster["snippet"] + "\nprint(client.submit(abs, -7).result())"
    with Kernel(jupyter) as kernel:
        assert kernel.run(cell) == "7"
        kernel.run("client.publish_dataset(kept=client.scatter(42)); display(client)")

        kernel.restart()
        assert jupyter.get("nb")["state"] == "running"
        assert (
            kernel.run(cluster["plain_snippet"] + "\nprint(client.datasets['kept'].result())")
            == "42"
        )

        jupyter.call("POST", "clusters/nb/stop")
        assert kernel.run(cell) == "7"


@pytest.mark.parametrize("how", ["ours", "plain"])
def test_shutdown_stops_everything_and_the_next_connect_works(jupyter, slurm, how):
    cluster = jupyter.create("gpu", "slurm", jobs=2, gpu_type="a100", qos="lion")
    jupyter.until_workers("gpu", 1)
    assert len(slurm.jobs()) == 2  # one of them queued
    namespace = {}
    exec(cluster["snippet" if how == "ours" else "plain_snippet"], namespace)
    namespace["client"].shutdown()

    if how == "plain":
        assert "shutdown()" in jupyter.until_state("gpu", "stopped")["message"]
        assert slurm.jobs() == []
        assert jupyter.cluster_processes("gpu") == []
    with dask_offload.connect("gpu") as client:
        assert client.submit(abs, -1).result() == 1


def test_a_killed_scheduler_fails_the_cluster_and_frees_its_jobs(jupyter, slurm):
    jupyter.create("gpu", "slurm", jobs=2, gpu_type="a100", qos="lion")
    jupyter.until_workers("gpu", 1)
    jupyter.scheduler("gpu").kill()
    failed = jupyter.until_state("gpu", "failed")
    assert "scheduler died" in failed["message"]
    assert "SIGKILL" in failed["message"]
    assert slurm.jobs() == []
    assert jupyter.cluster_processes("gpu") == []

    jupyter.call("POST", "clusters/gpu/start")
    jupyter.until_workers("gpu", 1)
    jupyter.scheduler("gpu").kill()
    with dask_offload.connect("gpu") as client:  # before the server can have noticed
        assert client.submit(abs, -1).result() == 1


def test_connect_and_shutdown_see_past_an_answer_that_is_out_of_date(jupyter, monkeypatch):
    def next_answer_is(cluster):
        ask, answers = rest.request, [cluster]
        monkeypatch.setattr(
            rest,
            "request",
            lambda *path, **how: answers.pop() if answers else ask(*path, **how),
        )

    jupyter.create("a", "local", jobs=0)
    running = jupyter.until_state("a", "running")
    jupyter.call("POST", "clusters/a/stop")
    next_answer_is(running)
    client = dask_offload.connect("a")

    next_answer_is(jupyter.until_state("a", "running"))
    client.shutdown()
    assert jupyter.get("a")["state"] == "stopped"


def test_the_handle_scales_in_workers_or_jobs(jupyter):
    idle = {"mode": "fixed", "jobs": 0}
    # A prologue that holds jobs back, since only the spec matters here.
    hold = ['test -z "$SLURM_JOB_ID" || sleep 600']
    cluster = dask_offload.create(
        "a", kind="slurm", cores=2, workers_per_job=2, scaling=idle, prologue=hold
    )

    def scaling():
        return jupyter.get("a")["spec"]["scaling"]

    with dask_offload.connect("a") as client:
        assert isinstance(client, distributed.Client)
        client.cluster.scale(3)
        assert scaling() == {"mode": "fixed", "jobs": 2}
        client.cluster.scale(jobs=3)
        assert scaling() == {"mode": "fixed", "jobs": 3}
        client.cluster.adapt(minimum=1, maximum=7, interval="1s")
        assert scaling() == {"mode": "adaptive", "minimum": 1, "maximum": 4}
        client.cluster.adapt(minimum_jobs=0, maximum_jobs=5)
        assert scaling() == {"mode": "adaptive", "minimum": 0, "maximum": 5}
        for bad in ({"n": -1}, {"jobs": -1}, {"n": "abc"}, {}, {"n": 1, "jobs": 1}):
            with pytest.raises(OffloadError):
                client.cluster.scale(**bad)
        with pytest.raises(distributed.TimeoutError):
            client.wait_for_workers(1, timeout=0.1)
        assert "Scheduler at" in client.cluster.logs()
        assert client.dashboard_link.endswith("/dask-offload/dashboard/a/status")
    assert cluster.state == "running"  # closing a client leaves the cluster

    listed = dask_offload.clusters()
    assert [(each.name, each.state) for each in listed] == [("a", "running")]
    assert "<td" in listed._repr_html_()
    assert repr(listed).splitlines()[1].split()[:3] == ["a", "slurm", "running"]
    cluster.stop()
    assert cluster.state == "stopped"


def test_runs_are_staged_from_python(jupyter, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    cluster = dask_offload.create("a", kind="local", **SMALL)
    cluster.stop()
    with pytest.raises(OffloadError, match="list of words"):
        cluster.run("touch it")
    staged = [cluster.run(["touch", seed], name=f"seed {seed}") for seed in (1, 2)]
    jupyter.until("a", lambda c: c["runs"]["completed"] == 2, "both runs")
    assert [(run.id, run.exit_code) for run in cluster.runs(limit=1)] == [(staged[1].id, 0)]
    assert {path.name for path in tmp_path.iterdir()} == {"1", "2"}


def test_create_can_be_run_again(jupyter):
    none = {"mode": "fixed", "jobs": 0}
    cluster = dask_offload.create("a", kind="local", scaling=none, **SMALL)
    dask_offload.create("a", kind="local", cores="1", memory="1 GiB")
    assert jupyter.get("a")["spec"]["scaling"] == none

    some = {"mode": "adaptive", "minimum": 0, "maximum": 2}
    dask_offload.create("a", kind="local", scaling=some, **SMALL)
    assert jupyter.get("a")["spec"]["scaling"] == some

    with pytest.raises(OffloadError, match="cores: it has 1, not 2"):
        dask_offload.create("a", kind="local", cores=2, memory="1g")
    cluster.stop()
    dask_offload.create("a", kind="local", cores=2, memory="1g")
    assert jupyter.until_state("a", "running")["resolved"]["cores"] == 2


def test_create_lists_the_values_that_it_replaces(jupyter, capsys):
    mine = {"gpu_type": "t4", "partition": "HouseCats", "walltime": "20m", "env": {"KEY": "secret"}}
    dask_offload.create("a", kind="slurm", pools={"cpu": {"cores": 2}}, **mine).stop()
    assert "replaced" not in capsys.readouterr().err

    dask_offload.create("a", kind="slurm", gpus=1)
    printed = capsys.readouterr()
    heading, *lines = printed.err.splitlines()
    assert heading == "a existed already, and create has replaced these of its values:"
    assert set(map(str.strip, lines)) == {
        "gpu_type: was 't4', now not set",
        "partition: was 'HouseCats', now not set",
        "walltime: was '20m', now not set",
        "env.KEY: removed",
        "pools.cpu.cores: was 2, now not set",
        "gpus: was not set, now 1",
    }
    assert printed.out == ""

    dask_offload.create("a", kind="slurm", gpus=1)
    assert capsys.readouterr().err == ""


def test_a_failure_is_our_exception_with_the_servers_message(jupyter):
    with pytest.raises(OffloadError, match="no cluster named 'nope'") as caught:
        dask_offload.connect("nope")
    assert caught.value.status == 404
    with pytest.raises(OffloadError, match="needs a unit") as caught:
        dask_offload.create("a", kind="local", memory=192)
    assert [problem.field for problem in caught.value.problems] == ["memory"]

    dask_offload.create("a", kind="local", prologue=["echo no such module; exit 3"])
    with pytest.raises(OffloadError, match=r"exit code 3.*no such module"):
        dask_offload.connect("a")


def test_where_no_server_may_start_connect_still_reaches_a_running_cluster(start_jupyter):
    jupyter = start_jupyter()
    jupyter.create("kept", "local", keep_running=True)
    jupyter.create("other", "slurm", jobs=1)
    jupyter.until_workers("kept", 1)
    jupyter.until_workers("other", 1)
    jupyter.shut_down()
    assert jupyter.record("other")["state"] == "stopped"
    assert jupyter.cluster_processes("other") == []

    with pytest.raises(OffloadError, match="jupyter lab"):
        dask_offload.connect("other")
    client = dask_offload.connect("kept")
    assert client.submit(abs, -1).result() == 1
    client.shutdown()
    wait_for(lambda: not jupyter.cluster_processes("kept"), "its processes to end")
    assert "shutdown()" in jupyter.start().until_state("kept", "stopped")["message"]


@pytest.mark.parametrize(
    "module", ["dask_offload", pytest.param("dask_offload.server.app", marks=pytest.mark.slow)]
)
def test_importing_does_not_load_distributed(module):
    code = f"import sys, {module}; print('distributed' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "False"
