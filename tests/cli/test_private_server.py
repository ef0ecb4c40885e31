"""With no Jupyter, the first call starts a private server, which ends by itself."""

import contextlib
import json
import os
import signal
import socket
import subprocess
import sys
import threading
from pathlib import Path

import nbclient
import nbformat
import psutil
import pytest
import requests
from traitlets.config import Config

import dask_offload
from dask_offload import locations
from dask_offload.client import private_server
from support.jupyter import kernels_on_sockets, socket_folder
from support.waiting import wait_for

CONFIG = """
c.ServerApp.ip = "127.0.0.2"
c.IdentityProvider.token = ""
c.DaskOffload.slurm_defaults = {"interface": "lo", "cores": 1, "memory": "1g"}
c.DaskOffload.clusters = {"ready": {"kind": "local", "cores": 1, "start": True}}
"""

SESSION = """
import os, dask_offload
os.environ["OF_THIS_SESSION"] = "1"
cluster = dask_offload.create("gpu", kind="slurm")
%load_ext dask_offload
x = 20
get_ipython().run_cell_magic("offload", "gpu", "y = x + 1; job = os.environ['SLURM_JOB_ID']")
print(cluster.info().overnight["main"], f'href="{cluster.dashboard_link}"' in cluster._repr_html_())
print(y, job.isdigit(), cluster.dashboard_link)
"""


@pytest.fixture
def home(own_home, monkeypatch):
    monkeypatch.delenv(private_server.SWITCH_VARIABLE)
    monkeypatch.setattr(private_server._Failure, "until", 0)
    monkeypatch.setenv("HOME", str(own_home))
    monkeypatch.setenv("IPYTHONDIR", str(own_home / "ipython"))
    (own_home / "config" / "jupyter_server_config.py").write_text(CONFIG)
    yield own_home
    for server in servers(own_home):
        with contextlib.suppress(psutil.NoSuchProcess):
            server.terminate()
    wait_for(lambda: not servers(own_home), "the private server to end")


def servers(home):
    """The private servers of the user who has that home."""
    found = []
    for process in psutil.process_iter():
        with contextlib.suppress(psutil.Error):
            is_one = "dask_offload.cli.private_server" in process.cmdline()
            if is_one and process.environ()["JUPYTER_DATA_DIR"] == str(home / "data"):
                found.append(process)
    return found


def begin(*words, **variables):
    pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    options = {"env": os.environ | variables, "text": True, "start_new_session": True}
    return subprocess.Popen([sys.executable, *words], **pipes, **options)


def finish(process):
    """It reads both pipes to their end, which a server that held one would put off."""
    output, errors = process.communicate(timeout=150)
    assert process.returncode == 0, output + errors
    return output


def command(line, **variables):
    return begin("-m", "dask", "offload", *line.split(), **variables)


def test_ipython_gets_a_server_that_lasts_as_long_as_its_cluster(home, slurm):
    state = home / "elsewhere"
    lab_config = f"c.DaskOffload.state_directory = {str(state)!r}"
    (home / "config" / "jupyter_lab_config.py").write_text(lab_config)
    (home / "session.ipy").write_text(SESSION)
    session = begin("-m", "IPython", "--colors=nocolor", "session.ipy")
    output = finish(session)
    card_has_link, y, was_in_a_job, link = output.split()[-4:]
    assert (card_has_link, y, was_in_a_job) == ("True", "21", "True")
    assert "gpu goes on after you leave" in output
    assert "when Jupyter shuts down" not in output
    (server,) = servers(home)
    assert os.getsid(server.pid) != session.pid
    assert "OF_THIS_SESSION" not in server.environ()
    record = json.loads((state / "clusters" / "gpu" / "record.json").read_text())
    assert (record["spec"]["python"], record["resolved"]["interface"]) == (sys.executable, "lo")

    info = json.loads((home / "runtime" / f"jpserver-{server.pid}.json").read_text())
    listening = [each.laddr.ip for each in server.net_connections() if each.status == "LISTEN"]
    assert (listening, link.startswith(info["url"])) == (["127.0.0.1"], True)
    api = f"{info['url']}dask-offload/api/clusters"
    statuses = [
        requests.get(api + q, timeout=60).status_code for q in ("", f"?token={info['token']}")
    ]
    assert statuses == [403, 200]

    server.kill()
    wait_for(lambda: not servers(home), "it to die")
    finish(command("stop gpu"))
    wait_for(lambda: not servers(home), "the next server to end by itself")
    assert slurm.jobs() == []
    assert list(locations.live_servers()) == []


def test_a_bare_kernel_offloads_and_a_later_jupyter_takes_its_cluster_over(home, start_jupyter):
    cells = ["%load_ext dask_offload\nimport os", "%%offload ready\npid = os.getpid()"]
    cells += ["print(pid != os.getpid())"]
    book = nbformat.v4.new_notebook(cells=list(map(nbformat.v4.new_code_cell, cells)))
    with socket_folder() as sockets:
        nbclient.execute(book, timeout=150, config=Config(kernels_on_sockets(sockets)))
    assert book.cells[-1].outputs[0].text == "True\n"
    before = dask_offload.Cluster("ready").info()

    finish(command("serve -- sleep 2"))  # whose end would stop what it had taken over
    assert len(servers(home)) == 1

    jupyter = start_jupyter()
    wait_for(lambda: not servers(home), "the private server to leave")
    after = jupyter.until("ready", lambda cluster: not cluster["holder"], "the adoption")
    assert (after["state"], after["connection"]["address"]) == (
        "running",
        before.connection.address,
    )
    jupyter.call("POST", "clusters/ready/stop")
    jupyter.until_state("ready", "stopped")


@pytest.mark.slow
def test_two_callers_share_a_server_which_starts_nothing_and_outlasts_a_request(home):
    for listing in map(finish, [command("list --json"), command("list --json")]):
        assert [(each["name"], each["state"]) for each in json.loads(listing)] == [
            ("ready", "stopped")
        ]
    (server,) = servers(home)
    (note,) = locations.live_servers()
    with locations.dial(note.socket, 60) as slow:
        slow.sendall(b"POST /dask-offload/api/check HTTP/1.0\r\nContent-Length: 2\r\n\r\n{")
        # Another user's server, which becomes idle later, shows when this one would have ended.
        other = home / "other"
        finish(command("list", JUPYTER_DATA_DIR=str(other / "data")))
        wait_for(lambda: not servers(other), "the other server to end")
        slow.sendall(b"}")
        assert b" 200 " in slow.recv(100)
    server.send_signal(signal.SIGTERM)
    wait_for(lambda: not servers(home), "it to end")
    assert not Path(note.socket).parent.exists()


@pytest.mark.slow
def test_a_failed_start_gives_its_cause(home):
    (home / "config" / "jupyter_server_config.py").write_text("import no_such_spawner")
    with pytest.raises(dask_offload.OffloadError, match=r"(?s)failed to start.*no_such_spawner"):
        dask_offload.clusters()
    assert servers(home) == []


@pytest.mark.slow
def test_none_starts_inside_a_batch_job(home):
    process = command("list", SLURM_JOB_ID="12")
    assert "none is started inside Slurm job 12" in process.communicate(timeout=150)[1]
    assert (process.returncode, servers(home)) == (3, [])


def test_none_starts_in_a_clusters_own_job(home, monkeypatch):
    monkeypatch.setenv("DASK_OFFLOAD_CLUSTER", str(home / "gpu"))
    with pytest.raises(dask_offload.OffloadError, match="none is started from a cluster's own job"):
        dask_offload.connect("gpu")


def test_a_python_without_the_servers_packages_says_so(home, monkeypatch):
    monkeypatch.setitem(sys.modules, "jupyter_server", None)
    with pytest.raises(dask_offload.OffloadError, match="lacks jupyter_server to start one"):
        dask_offload.create("gpu", kind="slurm")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("read", "answer", "is_repeated"),
    [(1, b"", True), (9999, b"HTTP/1.0 421 No\r\n\r\n", True), (9999, b"", False)],
    ids=["unread", "turned away", "read"],
)
def test_a_request_is_repeated_only_if_nothing_came_of_it(
    own_home, monkeypatch, read, answer, is_repeated
):
    def serve():
        for size, text in [(read, answer), (9999, b"HTTP/1.0 200 OK\r\n\r\n[]")][: 1 + is_repeated]:
            with listener.accept()[0] as connection:
                connection.recv(size)
                if text:
                    connection.sendall(text)

    with socket_folder() as folder, socket.socket(socket.AF_UNIX) as listener:
        listener.bind(f"{folder}/api")
        listener.listen()
        monkeypatch.setenv("DASK_OFFLOAD_SOCKET", f"{folder}/api")
        threading.Thread(target=serve, daemon=True).start()
        if is_repeated:
            assert dask_offload.clusters() == []
        else:
            with pytest.raises(dask_offload.OffloadError, match="did not answer: RemoteDisc"):
                dask_offload.clusters()
