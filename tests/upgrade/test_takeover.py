"""A user works with the release, upgrades it where it is installed, and starts Jupyter again."""

import json

import pytest
from releases import Environment, assert_started_by

from support.jupyter import SMALL, live
from support.waiting import wait_for

pytestmark = pytest.mark.xdist_group("takeover")

GPU = {"kind": "slurm", "gpu_type": "t4", **SMALL}
DEFINED = {"clusters": {"course": GPU, "unwanted": GPU}}
SAY = ["sh", "-c", 'echo "$WORD on GPU $CUDA_VISIBLE_DEVICES"']


def assert_within(old, new, place="the answer"):
    """Today's answers may have more fields."""
    if isinstance(old, dict):
        for key, value in old.items():
            assert key in new, f"{place} lacks {key}"
            assert_within(value, new[key], f"{place}.{key}")
    elif isinstance(old, list):
        assert len(old) == len(new), place
        for index, pair in enumerate(zip(old, new, strict=True)):
            assert_within(*pair, f"{place}[{index}]")
    else:
        assert old == new, place


def stage(jupyter, name, word):
    run = {"command": SAY, "env": {"WORD": word}, "resources": {"GPU": 1}, "name": word}
    return jupyter.call("POST", f"clusters/{name}/runs", run)["id"]


def output(jupyter, name, run_id):
    route = f"clusters/{name}/runs/{run_id}"
    wait_for(lambda: jupyter.call("GET", route)["ended"], f"run {run_id} of {name} to end")
    assert jupyter.call("GET", route)["state"] == "completed"
    return jupyter.call("GET", f"{route}/log")["text"]


def stored(jupyter):
    """What the server says that should not depend on its release."""
    clusters = {each["name"]: each for each in jupyter.call("GET", "clusters")}
    return {
        "profiles": jupyter.call("GET", "site")["profiles"],
        "names": sorted(clusters),
        "specs": {name: each["spec"] for name, each in clusters.items()},
        "states": {name: each["state"] for name, each in clusters.items()},
        "runs": {name: jupyter.call("GET", f"clusters/{name}/runs") for name in clusters},
        "jobs": [(job["id"], job["node"], job["submitted"]) for job in live(clusters["gpu"])],
        "running as": clusters["gpu"]["resolved"],
        "connection": clusters["gpu"]["connection"],
    }


def work_with_the_release(jupyter, environment):
    jupyter.call("PUT", "profiles/Mine", GPU)
    wait_for(lambda: len(jupyter.call("GET", "clusters")) == 2, "the clusters from config")
    jupyter.call("PATCH", "clusters/course", {"memory": "2g"})
    jupyter.call("DELETE", "clusters/unwanted")
    staged = {word: stage(jupyter, "course", word) for word in ("first", "second")}

    one_job = {"mode": "fixed", "jobs": 1}
    spec = {"name": "gpu", "profile": "Mine", "keep_running": True, "scaling": one_job}
    jupyter.call("POST", "clusters", spec)
    done = stage(jupyter, "gpu", "before")
    assert output(jupyter, "gpu", done) == "before on GPU 0\n"
    for loss in (0.5, 0.25):
        trial = jupyter.call("POST", "clusters/gpu/runs", {"command": ["echo", f"loss: {loss}"]})
        output(jupyter, "gpu", trial["id"])
    with environment.kernel(jupyter) as kernel:
        # Scattered data cannot be computed again, so having it later proves that it was kept.
        kernel.run("client = dask_offload.connect('gpu')")
        kernel.run("client.publish_dataset(kept=client.scatter('precious'))")
    jupyter.until("gpu", lambda cluster: cluster["results"] == 1, "the result to be counted")
    return staged, done


def test_todays_server_takes_over_all_that_the_release_left(trees, slurm, tmp_path, request):
    request.addfinalizer(slurm.clear)
    environment = Environment(tmp_path / "env", trees["released"])
    with environment.server(tmp_path / "home", settings=DEFINED) as jupyter:
        staged, done = work_with_the_release(jupyter, environment)
        before, scheduler = stored(jupyter), jupyter.scheduler("gpu")
        (job,) = slurm.jobs()
        jupyter.shut_down()

        environment.install(trees["today"])
        jupyter.start()
        adopted = jupyter.until("gpu", lambda c: c["workers"] and c["results"], "the adoption")
        assert (adopted["holder"], adopted["attention"]) == (None, "none")
        assert_within(before, stored(jupyter))
        assert jupyter.call("GET", "site")["problems"] == []
        assert (jupyter.scheduler("gpu"), slurm.jobs()) == (scheduler, [job])
        assert_started_by(trees["released"], jupyter, "gpu")

        # The old cluster serves today's routes: runs, logs, reloading and the dashboard.
        assert output(jupyter, "gpu", done) == "before on GPU 0\n"
        compare = ["-m", "dask", "offload", "runs", "gpu", "--compare", "--sort", "loss", "--csv"]
        assert environment.run(*compare, env=jupyter.env).splitlines() == [
            "id,name,state,loss",
            "3,echo 'loss: 0.25',completed,0.25",
            "2,echo 'loss: 0.5',completed,0.5",
            "1,before,completed,",
        ]
        assert jupyter.call("GET", "clusters/gpu/runs/3")["params"] == {}
        assert output(jupyter, "gpu", stage(jupyter, "gpu", "after")) == "after on GPU 0\n"
        assert jupyter.call("GET", f"clusters/gpu/logs/{job.id}")["text"]
        jupyter.call("POST", "clusters/gpu/reload")
        assert jupyter.call("GET", f"{adopted['dashboard_url']}individual-plots.json")

        # It scales up and down, and keeps the result.
        jupyter.scale("gpu", 2)
        jupyter.until_workers("gpu", 2)
        jupyter.scale("gpu", 1)
        wait_for(lambda: len(slurm.jobs()) == 1, "a job to be given back")
        with environment.kernel(jupyter) as kernel:
            kernel.run("client = dask_offload.connect('gpu')")
            code = "print(client.submit(str.upper, client.get_dataset('kept')).result())"
            assert kernel.run(code) == "PRECIOUS"

        stopped = environment.run("-m", "dask", "offload", "stop", "gpu", "--json", env=jupyter.env)
        assert json.loads(stopped)["state"] == "stopped"
        assert slurm.jobs() == []
        wait_for(lambda: not jupyter.cluster_processes("gpu"), "every process to end")

        # Today's code starts what the release defined, and runs what it staged.
        jupyter.call("POST", "clusters/course/start")
        for word, run_id in staged.items():
            assert output(jupyter, "course", run_id) == f"{word} on GPU 0\n"
        assert_started_by(trees["today"], jupyter, "course")
        assert sorted(each["name"] for each in jupyter.call("GET", "clusters")) == before["names"]
        check = jupyter.call("POST", "check", {"name": "next", "profile": "Mine"})
        assert (check["problems"], check["resolved"]["gpu_type"]) == ([], "t4")
