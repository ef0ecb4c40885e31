"""`serve` on a login node, with no JupyterLab."""

import json
import signal
import sys

import psutil
import pytest
import requests

from support.waiting import wait_for

pytestmark = pytest.mark.usefixtures("own_home")

PRODUCTS = """
import subprocess, time
import numpy
import dask_offload

def product(n):
    matrix = numpy.full((200, 200), n)
    return int((matrix @ matrix)[0, 0])

def queue():
    return subprocess.check_output(["squeue", "-h"], text=True).splitlines()

cluster = dask_offload.create("products", profile="tiny", release_after="1s")
cluster.adapt(maximum_jobs=5)
with dask_offload.connect("products") as client:
    assert queue() == []
    futures = client.map(product, range(40))
    results = client.gather(futures)
    print(results == [200 * n * n for n in range(40)], 1 <= len(queue()) <= 5)
while queue():
    time.sleep(0.2)
print(cluster.state)
cluster.scale(jobs=1)  # for the end of this script to clear away
while not queue():
    time.sleep(0.2)
raise SystemExit(7)
"""

# What suits a JupyterLab behind a portal would be an open door on a login node.
CONFIG = """
c.ServerApp.ip = "127.0.0.2"
c.ServerApp.token = c.IdentityProvider.token = ""
c.ServerApp.jpserver_extensions = {"jupyter_server_terminals": True}
c.DaskOffload.slurm_defaults = {"interface": "lo"}
c.DaskOffload.profiles = {"tiny": {"kind": "slurm", "cores": 1, "memory": "1g"}}
"""


@pytest.fixture(autouse=True)
def _configured(own_home, slurm):
    for name in ("jupyter_config.py", "jupyter_server_config.py"):
        (own_home / "config" / name).write_text(CONFIG)
    yield
    slurm.clear()


def test_a_script_runs_forty_matrix_products_and_the_queue_empties(slurm, spawn):
    process = spawn("serve --", sys.executable, "-c", PRODUCTS)
    output, errors = process.communicate(timeout=200)
    assert (output, process.returncode) == ("True True\nrunning\n", 7), errors
    assert slurm.jobs() == []


def test_it_is_private_whatever_the_config_says_and_a_hang_up_stops_its_clusters(
    own_home, slurm, spawn, offload, monkeypatch
):
    monkeypatch.setenv("JUPYTER_TOKEN", "")
    process = spawn("serve")
    assert process.stderr.readline().startswith("Serving your clusters")
    info = json.loads((own_home / "runtime" / f"jpserver-{process.pid}.json").read_text())
    connections = psutil.Process(process.pid).net_connections()
    assert [each.laddr.ip for each in connections if each.status == "LISTEN"] == ["127.0.0.1"]

    assert "Choose another" in offload(f"serve --port {info['port']}", code=1).stderr

    cluster = json.loads(offload("create c --profile tiny --scaling 1 --json").stdout)

    def status(url, token=""):
        headers = {"Authorization": f"token {token}"} if token else {}
        return requests.get(url, headers=headers, allow_redirects=False, timeout=60).status_code

    link, api = cluster["dashboard_link"], f"{info['url']}dask-offload/api/clusters"
    assert (status(link), status(link, info["token"])) == (302, 200)
    assert (status(api), status(api, info["token"])) == (403, 200)
    for route in ("kernels", "contents", "terminals"):
        assert status(f"{info['url']}api/{route}", info["token"]) == 404

    wait_for(slurm.jobs, "a job")
    process.send_signal(signal.SIGHUP)
    output = "".join(process.communicate(timeout=90))
    assert process.returncode == 0
    assert slurm.jobs() == []
    assert info["token"] not in output
    assert "Traceback" not in output
    offload("list", code=3)


def test_a_signal_ends_its_command_too(spawn, own_home):
    process = spawn("serve -- sh -c 'echo $$; exec sleep 600'")
    child = int(process.stdout.readline())
    process.terminate()
    assert process.wait(60) == 128 + signal.SIGTERM
    assert not psutil.pid_exists(child)
    assert list((own_home / "data" / "dask-offload" / "servers").iterdir()) == []
