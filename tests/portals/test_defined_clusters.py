"""Clusters from config: ours, and dask-labextension's with and without that extension."""

import subprocess
import sys

import yaml

from support.jupyter import SMALL
from support.waiting import wait_for

NO_JOB = {"kind": "local", **SMALL, "scaling": {"mode": "fixed", "jobs": 0}}
# Definitions are applied in order, so its problem shows that the others are done.
LAST = {"last": {"kind": "slurm", "gpu_type": "h100"}}


def problems(jupyter):
    return {each["field"]: each["message"] for each in jupyter.call("GET", "site")["problems"]}


def settled(jupyter):
    wait_for(lambda: "DaskOffload.clusters.last" in problems(jupyter), "the definitions")
    return {cluster["name"]: cluster for cluster in jupyter.call("GET", "clusters")}


def write_dask_config(home, labextension):
    (home / "dask").mkdir()
    (home / "dask" / "labextension.yaml").write_text(yaml.dump({"labextension": labextension}))


def test_defined_clusters_follow_the_config_but_never_undo_the_users_changes(start_jupyter, slurm):
    gpu = {"kind": "slurm", "gpu_type": "t4", "scaling": {"mode": "fixed", "jobs": 1}}
    defined = {"gpu": gpu, "up": {**NO_JOB, "start": True}, "unwanted": {**NO_JOB, "start": True}}
    jupyter = start_jupyter(settings={"clusters": {**defined, "typo": {"core": 1}, **LAST}})
    clusters = settled(jupyter)
    assert set(clusters) == set(defined)
    assert clusters["gpu"]["state"] == "stopped"
    assert clusters["gpu"]["resolved"]["partition"] == "HouseCats"
    assert slurm.jobs() == []
    jupyter.until_state("up", "running")
    assert "Did you mean 'cores'?" in problems(jupyter)["DaskOffload.clusters.typo.core"]
    assert "h100" in problems(jupyter)["DaskOffload.clusters.last"]
    assert "h100" in jupyter.log()

    jupyter.call("PATCH", "clusters/gpu", {"cores": 2})
    jupyter.call("DELETE", "clusters/unwanted")
    jupyter.create("mine", "local", jobs=0)
    jupyter.until_state("mine", "running")
    jupyter.shut_down()

    defined["gpu"] = {**gpu, "cores": 3, "walltime": "10m"}
    defined["mine"] = {**NO_JOB, "cores": 2, "start": True}
    jupyter = start_jupyter(settings={"clusters": {**defined, **LAST}})
    clusters = settled(jupyter)
    assert set(clusters) == {"gpu", "up", "mine"}
    assert clusters["gpu"]["spec"] == {"name": "gpu", **gpu, "cores": 2, "walltime": "10m"}
    assert (clusters["mine"]["state"], clusters["mine"]["spec"]["cores"]) == ("stopped", 1)
    jupyter.until_state("up", "running")


def test_labextensions_initial_clusters_start_unless_they_would_hold_gpus(
    start_jupyter, slurm, tmp_path
):
    kwargs = {"cores": 1, "job_extra_directives": ["--gres=gpu:t4:1"], "death_timeout": 5}
    factory = {"module": "dask_jobqueue", "class": "SLURMCluster", "kwargs": kwargs}
    initial = [{"name": "Held", "workers": 2}, {"name": "On demand", "adapt": {"maximum": 2}}]
    write_dask_config(tmp_path, {"factory": factory, "initial": initial})
    jupyter = start_jupyter(settings={"clusters": LAST})
    assert settled(jupyter)["Held"]["state"] == "stopped"
    jupyter.until_state("On-demand", "running")
    assert slurm.jobs() == []
    assert "would hold GPUs" in problems(jupyter)["labextension.initial"]
    assert "labextension.factory.kwargs.death_timeout" in problems(jupyter)
    assert "death_timeout" in jupyter.log()
    check = jupyter.call("POST", "check", {"profile": "dask-labextension"})
    assert "--gres=gpu:t4:1" in check["script"]


def test_both_extensions_load_and_only_one_starts_the_initial_clusters(start_jupyter, tmp_path):
    # Not in the development environment, where its panel would show in every JupyterLab.
    target = tmp_path / "packages"
    install = ["pip", "install", "--no-deps", "--python", sys.executable, "--target", target]
    packages = ["dask-labextension==7.0.0", "jupyter-server-proxy~=4.6", "simpervisor"]
    subprocess.run([sys.executable, "-m", "uv", *install, *packages], check=True)
    kwargs = {"n_workers": 0, "host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    write_dask_config(tmp_path, {"factory": {"kwargs": kwargs}, "initial": [{"name": "both"}]})
    extensions = dict.fromkeys(("dask_offload", "dask_labextension", "jupyterlab"), True)
    jupyter = start_jupyter(
        settings={"clusters": LAST},
        config={"ServerApp": {"jpserver_extensions": extensions}},
        env={"PYTHONPATH": str(target), "JUPYTER_PATH": str(target / "share" / "jupyter")},
    )
    assert settled(jupyter)["both"]["state"] == "stopped"
    (theirs,) = wait_for(lambda: jupyter.call("GET", "/dask/clusters"), "its own cluster")
    assert theirs["name"] == "both"
    jupyter.call("POST", "clusters/both/start")
    jupyter.until_state("both", "running")
    page = jupyter.request("GET", "/lab").text
    for panel in ("dask-labextension", "dask-offload"):
        assert f'"name": "{panel}"' in page
