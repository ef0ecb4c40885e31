"""The commands for clusters and the site, against a real server and a real Slurm."""

import json
from types import SimpleNamespace

import pytest
import requests

from dask_offload.server.api_socket import _origin


def test_a_cluster_is_made_scaled_read_restarted_and_deleted(jupyter, slurm, offload, tmp_path):
    made = offload(
        "create gpu --kind slurm --gpu-type t4 --cores 1 --memory 1g --scaling 0:2 --env A=b=c",
        *("--resources", "MEM=100e9 CPU=32", "--prologue", "echo from the prologue"),
        *("--directives=--comment=mine", "--no-keep-running"),
    )
    assert jupyter.get("gpu")["spec"] == {
        "name": "gpu",
        "kind": "slurm",
        "gpu_type": "t4",
        "cores": 1,
        "memory": "1g",
        "scaling": {"mode": "adaptive", "minimum": 0, "maximum": 2},
        "env": {"A": "b=c"},
        "resources": {"MEM": 100e9, "CPU": 32},
        "prologue": ["echo from the prologue"],
        "directives": ["--comment=mine"],
        "keep_running": False,
    }
    link = f"{jupyter.url}dask-offload/dashboard/gpu/status"
    assert f"Dashboard: {link}\n" in made.stdout
    assert jupyter.token not in made.output
    assert requests.get(link, headers={"Authorization": f"token {jupyter.token}"}, timeout=60).ok

    assert offload("scale gpu 1 --wait").stdout == "gpu is scaled to 1 job.\n"
    (job,) = slurm.jobs()
    status = offload("status gpu").stdout
    assert "1 x t4, 1 core, 1 GiB" in status
    assert [job.id, "running", "cat2", "1"] in [line.split()[:4] for line in status.splitlines()]
    assert offload("list").stdout.splitlines()[1].split()[:4] == ["gpu", "slurm", "running", "1"]
    assert [each["dashboard_link"] for each in json.loads(offload("list --json").stdout)] == [link]
    assert "from the prologue" in offload(f"logs gpu {job.id}").stdout
    assert json.loads(offload("logs gpu --json").stdout).keys() == {"scheduler", job.id}
    assert "keeps its log level" in offload("start gpu --log-level debug").stderr
    assert "Stop it first" in offload("create gpu --kind slurm --cores 2", code=1).stderr

    assert offload("stop gpu").stdout == "gpu is stopped.\n"
    assert slurm.jobs() == []
    followed = offload("logs gpu --follow").stdout  # it ends, since the cluster has
    assert f"==> {job.id} <==" in followed
    assert "DEBUG" not in followed

    assert "once it starts" in offload("scale gpu 0:1").stdout
    assert json.loads(offload("start gpu --log-level debug --json").stdout)["state"] == "running"
    assert "DEBUG" in offload("logs gpu scheduler").stdout
    assert "Did you mean 'gpu'?" in offload("delete gpuu", code=1).stderr
    offload("delete gpu")
    assert offload("list --json").stdout == "[]\n"


def test_a_refused_spec_names_its_flag_and_a_dry_run_makes_nothing(jupyter, offload):
    for flag in ("", "--dry-run"):
        refused = offload(f"create gpu --kind slurm --gpu-type t5 {flag}", code=2)
        assert refused.stderr.startswith("Error: --gpu-type: ")
        assert "t4" in refused.stderr
    assert "--gres=gpu:t4:1" in offload("create gpu --kind slurm --gpu-type t4 --dry-run").stdout
    assert jupyter.call("GET", "clusters") == []


def test_a_start_that_fails_exits_1_with_the_end_of_the_log(jupyter, offload):
    failed = offload("create bad --kind local --prologue 'echo no such module; exit 1'", code=1)
    assert "Error: bad failed." in failed.stderr
    assert "no such module" in failed.stderr


def test_site_shows_the_partitions_and_their_gpus(jupyter, offload):
    rows = {line.split()[0]: line for line in offload("site").stdout.splitlines() if line}
    assert "30 min" in rows["HouseCats"]
    assert "t4 4/4" in rows["HouseCats"]
    assert "down" in rows["retired:"]
    assert json.loads(offload("site --json").stdout)["slurm"]["available"] is True


HUB = {"JUPYTERHUB_SERVICE_PREFIX": "/user/me/"}


@pytest.mark.parametrize(
    ("own", "display", "variables", "origin"),
    [
        ("http://127.0.0.1:8888/", "https://a.test/x?token=secret", {}, "https://a.test"),
        ("http+unix://%2Fsocket/", "", {}, ""),
        ("http://127.0.0.1:8888/", "", HUB, ""),
        (
            "http://127.0.0.1:8888/",
            "",
            {**HUB, "JUPYTERHUB_PUBLIC_URL": "https://h.test/user/me/"},
            "https://h.test",
        ),
    ],
)
def test_links_use_the_public_address_or_none(monkeypatch, own, display, variables, origin):
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    assert _origin(SimpleNamespace(connection_url=own, custom_display_url=display)) == origin
