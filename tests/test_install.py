"""What a user gets from `pip install`, in a new environment outside the checkout."""

import contextlib
import json
import os
import re
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import psutil
import pytest
import requests

from support.ports import listening, reserved_ports
from support.waiting import wait_for

# One process runs them all, so that each thing is built once.
pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("install"), pytest.mark.timeout(900)]

CHECKOUT = Path(__file__).parents[1]
UV = (sys.executable, "-m", "uv", "--quiet")
START = """
import dask_offload

dask_offload.create("x", kind="local", cores=1, interface="lo")
dask_offload.connect("x").close()
"""
COMPUTE = """
import dask_offload

client = dask_offload.connect("x")
print(dask_offload.__file__, client.submit(pow, 2, 10).result())
client.shutdown()
"""


def run(*command, succeeds=True, **options):
    done = subprocess.run(
        command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, **options
    )
    assert (done.returncode == 0) == succeeds, done.stdout
    return re.sub(r"\x1b\[[\d;]*m", "", done.stdout)


@pytest.fixture(scope="module")
def without_node(tmp_path_factory):
    """Variables under which the system's programs are found, but for Node's."""
    folder = tmp_path_factory.mktemp("bin")
    for program in Path("/usr/bin").iterdir():
        if program.name not in ("node", "nodejs", "npm", "npx", "yarn", "corepack"):
            (folder / program.name).symlink_to(program)
    return os.environ | {"PATH": str(folder)}


@pytest.fixture(scope="module")
def wheel(tmp_path_factory, without_node):
    """Built from the sdist with no Node at hand, just as installing the sdist would."""
    assert (CHECKOUT / "src/dask_offload/labextension/static").exists(), "Run `make install`"
    dist = tmp_path_factory.mktemp("dist")
    build = (*UV, "build", "--python", sys.executable, "--out-dir", dist)
    run(*build, "--sdist", CHECKOUT, env=os.environ | {"SKIP_JUPYTER_BUILDER": "1"})
    run(*build, "--wheel", *dist.glob("*.tar.gz"), env=without_node)
    (built,) = dist.glob("*.whl")
    return built


@pytest.fixture(scope="module")
def git_url(tmp_path_factory):
    """A repository of the files as they are now, so that uncommitted work is tested too."""
    repository = tmp_path_factory.mktemp("repository")
    names = run("git", "ls-files", "-coz", "--exclude-standard", cwd=CHECKOUT).split("\0")
    for name in filter(lambda name: (CHECKOUT / name).is_file(), names):
        (repository / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(CHECKOUT / name, repository / name)
    # A git hook sets GIT_DIR and its like, which would point these commands at the checkout.
    env = {"PATH": os.environ["PATH"], "GIT_CONFIG_NOSYSTEM": "1"}
    git = ("git", "-C", repository, "-c", "user.name=test", "-c", "user.email=test@localhost")
    for step in (["init"], ["add", "."], ["commit", "--message=Snapshot"]):
        run(*git, *step, env=env)
    return f"git+{repository.as_uri()}"


@pytest.fixture
def python(tmp_path):
    """The interpreter of a new, empty environment."""
    run(*UV, "venv", "--python", sys.executable, tmp_path / "env", cwd=tmp_path)
    yield tmp_path / "env/bin/python"
    shutil.rmtree(tmp_path / "env")


def pip_install(python, *arguments, **options):
    # pip, not uv, which would keep every commit's node_modules in its cache for good.
    return run(sys.executable, "-m", "pip", "--python", python, "install", *arguments, **options)


@contextlib.contextmanager
def jupyter_lab(home, env, port):
    """Run JupyterLab and yield a function that fetches one of its pages."""
    log = home / "jupyter.log"
    command = [
        *("jupyter", "lab", "--no-browser", "--allow-root", "--ip=127.0.0.1", f"--port={port}"),
        "--IdentityProvider.token=" + (token := os.urandom(16).hex()),
        "--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate",
        "--LabApp.extension_manager=readonly",
        "--LabApp.news_url=None",
    ]
    with log.open("w") as output:
        server = psutil.Popen(command, cwd=home, env=env, stdout=output, stderr=output)

    def started():
        assert server.poll() is None, "JupyterLab exited"
        return listening(port)

    def fetch(path):
        url = f"http://127.0.0.1:{port}/{path}"
        response = requests.get(url, params={"token": token}, timeout=120)
        response.raise_for_status()
        return response.text

    try:
        wait_for(started, "JupyterLab to start", timeout=240)
        yield fetch
    finally:
        server.terminate()
        try:
            server.wait(60)
        except psutil.TimeoutExpired:
            server.kill()
        for path in (log, *home.glob("data/**/*.log")):
            print(f"--- {path}\n{path.read_text()}")


def assert_installation_works(python, home, without_node):
    env = {
        "HOME": str(home),
        "PATH": f"{python.parent}{os.pathsep}{without_node['PATH']}",
        "JUPYTER_CONFIG_DIR": str(home / "config"),
        "JUPYTER_DATA_DIR": str(home / "data"),
        "JUPYTER_RUNTIME_DIR": str(home / "runtime"),
    }
    servers = run("jupyter", "server", "extension", "list", cwd=home, env=env)
    assert "dask_offload enabled" in servers
    assert re.search(r"dask_offload \S* ?OK", servers), servers
    panels = run("jupyter", "labextension", "list", cwd=home, env=env)
    assert re.search(r"dask-offload v\S+ enabled OK \(python, dask-offload\)", panels), panels

    with reserved_ports(1) as (port,), jupyter_lab(home, env, port) as fetch:
        config = json.loads(re.search(r'id="jupyter-config-data"[^>]*>([^<]+)', fetch("lab"))[1])
        panel = {entry["name"]: entry for entry in config["federated_extensions"]}["dask-offload"]
        assert fetch(f"lab/extensions/dask-offload/{panel['load']}")
        with pytest.raises(requests.HTTPError, match="404"):
            fetch(f"proxy/{port}/api")
        run(python, "-c", START, cwd=home, env=env, timeout=300)
        assert "bokeh" in fetch("dask-offload/dashboard/x/status")
        output = run(python, "-c", COMPUTE, cwd=home, env=env, timeout=300)
    prefix = re.escape(str(python.parents[1]))
    assert re.search(rf"^{prefix}/\S+ 1024$", output, re.MULTILINE), output


def test_the_wheel_holds_the_panel_once(wheel):
    with zipfile.ZipFile(wheel) as archive:
        (entry,) = (name for name in archive.namelist() if "remoteEntry" in name)
    assert "/share/jupyter/labextensions/dask-offload/static/" in entry


def test_installed_from_the_wheel_without_node_it_computes(wheel, python, tmp_path, without_node):
    run(*UV, "pip", "install", "--python", python, wheel, cwd=tmp_path, env=without_node)
    assert_installation_works(python, tmp_path, without_node)


def test_installed_from_a_git_url_it_computes(git_url, python, tmp_path, without_node):
    # uv links the dependencies from its cache in a second. pip would take a minute over them.
    run(*UV, "pip", "install", "--python", python, "-r", CHECKOUT / "pyproject.toml", cwd=tmp_path)
    pip_install(python, git_url, cwd=tmp_path)
    assert_installation_works(python, tmp_path, without_node)


def test_a_git_url_without_node_is_refused_with_the_way_out(git_url, python, without_node):
    output = pip_install(python, "--no-deps", git_url, env=without_node, succeeds=False)
    assert "npm is not on PATH" in output
    assert "install a wheel" in output
