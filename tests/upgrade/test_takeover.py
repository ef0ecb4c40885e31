"""A user works with the release, upgrades it where it is installed, and starts Jupyter again."""

import json

import pytest
from releases import Environment, assert_started_by

from support.cells import START, error_of, there
from support.jupyter import SMALL, live
from support.waiting import wait_for

pytestmark = pytest.mark.xdist_group("takeover")

GPU = {"kind": "slurm", "gpu_type": "t4", **SMALL}
DEFINED = {"clusters": {"course": GPU, "unwanted": GPU}}
RESTART = "The cluster runs an older dask-offload than"
MAKE = "big = np.arange(2**19); parts = {'view': big[:2]}"
SAY = ["sh", "-c", 'echo "$WORD on GPU $CUDA_VISIBLE_DEVICES"']


def send_to(jupyter, kernel):
    """Have another server's kernel use this one."""
    (socket,) = (json.loads(note.read_text())["socket"] for note in jupyter.notes())
    kernel.run(f"os.environ['DASK_OFFLOAD_SOCKET'] = {socket!r}")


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
        "metrics": jupyter.call("GET", "clusters/gpu/runs/2/metrics"),
        "jobs": [(job["id"], job["node"], job["submitted"]) for job in live(clusters["gpu"])],
        "running as": clusters["gpu"]["resolved"],
        "connection": clusters["gpu"]["connection"],
    }


def work_with_the_release(jupyter, folder):
    jupyter.call("PUT", "profiles/Mine", GPU)
    wait_for(lambda: len(jupyter.call("GET", "clusters")) == 2, "the clusters from config")
    jupyter.call("PATCH", "clusters/course", {"memory": "2g"})
    jupyter.call("DELETE", "clusters/unwanted")
    staged = {"first on GPU 0": stage(jupyter, "course", "first")}

    (script := folder / "train.py").write_text("print('as it was staged')")
    run = {"file": str(script), "snapshot": True}
    staged["as it was staged"] = jupyter.call("POST", "clusters/course/runs", run)["id"]
    script.write_text("print('edited')")

    one_job = {"mode": "fixed", "jobs": 1}
    spec = {"name": "gpu", "profile": "Mine", "keep_running": True, "scaling": one_job}
    jupyter.call("POST", "clusters", spec)
    done = stage(jupyter, "gpu", "before")
    assert output(jupyter, "gpu", done) == "before on GPU 0\n"
    for loss in (0.5, 0.25):
        trial = jupyter.call("POST", "clusters/gpu/runs", {"command": ["echo", f"loss: {loss}"]})
        output(jupyter, "gpu", trial["id"])
    return staged, done


def test_todays_server_takes_over_all_that_the_release_left(trees, slurm, tmp_path, request):
    request.addfinalizer(slurm.clear)
    environment = Environment(tmp_path / "env", trees["released"])
    # A second server has the notebook, so that the notebook outlives the first one's upgrade.
    left_behind = Environment(tmp_path / "left-behind", trees["released"])
    with (
        environment.server(tmp_path / "home", settings=DEFINED) as jupyter,
        left_behind.server(tmp_path / "other-home") as other,
        left_behind.kernel(other) as old_kernel,
    ):
        staged, done = work_with_the_release(jupyter, tmp_path)
        old_kernel.run(START)
        send_to(jupyter, old_kernel)
        there(old_kernel, MAKE)
        before, scheduler = stored(jupyter), jupyter.scheduler("gpu")
        (job,) = slurm.jobs()
        jupyter.shut_down()

        environment.install(trees["today"])
        jupyter.start()
        send_to(jupyter, old_kernel)
        jupyter.until("gpu", lambda c: c["kernels"] and not c["holder"], "the adoption")
        adopted = jupyter.until("gpu", lambda c: c["attention"] == "none", "its first listing")
        assert_within(before, stored(jupyter))
        assert before["metrics"]["series"]["loss"]
        assert jupyter.call("GET", "site")["problems"] == []
        assert (jupyter.scheduler("gpu"), slurm.jobs()) == (scheduler, [job])
        assert_started_by(trees["released"], jupyter, "gpu")

        # What the old cluster's runs have left opens.
        assert output(jupyter, "gpu", done) == "before on GPU 0\n"
        compare = ["-m", "dask", "offload", "runs", "gpu", "--compare", "--sort", "loss", "--csv"]
        assert environment.run(*compare, env=jupyter.env).splitlines() == [
            "id,name,state,loss",
            "3,echo 'loss: 0.25',completed,0.25",
            "2,echo 'loss: 0.5',completed,0.5",
            "1,before,completed,",
        ]

        # It takes no new work, and says why.
        assert RESTART in adopted["warnings"][0]
        for route, body in {"reload": None, "runs": {"command": ["true"]}}.items():
            refused = jupyter.request("POST", f"clusters/gpu/{route}", body)
            assert (refused.status_code, RESTART in refused.json()["message"]) == (409, True)
        with environment.kernel(jupyter) as kernel:
            assert RESTART in error_of(kernel, "dask_offload.connect('gpu')")

        # Its stop saves the variables, also those that have only just changed.
        there(old_kernel, "big[0] = 7")
        stopped = environment.run("-m", "dask", "offload", "stop", "gpu", "--json", env=jupyter.env)
        assert json.loads(stopped)["state"] == "stopped"
        assert slurm.jobs() == []
        wait_for(lambda: not jupyter.cluster_processes("gpu"), "every process to end")
        assert old_kernel.run("print(len(big), parts['view'])").endswith("524288 [7 1]")

        # Today's code starts what the release defined, and runs what it staged.
        jupyter.call("POST", "clusters/course/start")
        for text, run_id in staged.items():
            assert output(jupyter, "course", run_id) == f"{text}\n"
        assert_started_by(trees["today"], jupyter, "course")
        assert sorted(each["name"] for each in jupyter.call("GET", "clusters")) == before["names"]
        check = jupyter.call("POST", "check", {"name": "next", "profile": "Mine"})
        assert (check["problems"], check["resolved"]["gpu_type"]) == ([], "t4")

        # The old kernel is told to upgrade, though a plain client works there.
        refusal = error_of(old_kernel, "dask_offload.connect('course')")
        assert "This kernel runs an older dask-offload than the cluster: upgrade it" in refusal
        old_kernel.run(jupyter.get("course")["plain_snippet"])
        assert old_kernel.run("print(client.submit(abs, -1).result())") == "1"

        # Today's release works from another environment than the cluster's.
        with Environment(tmp_path / "another", trees["today"]).kernel(jupyter) as kernel:
            kernel.run("rows = [1]; dask_offload.offload('course')(list.append)(rows, 2)")
            assert kernel.run("print(rows)") == "[1, 2]"
