import contextlib
import gc
import importlib
import os
import pkgutil
import shutil

import hypothesis
import pytest

from support.jupyter import QUICK_LAUNCH, Jupyter
from support.slurm_site import SlurmSite

pytest_plugins = ["support.tiers"]
collect_ignore = ["gpu", "newer", "workflows"]  # each has a target of its own in the Makefile

hypothesis.settings.register_profile(
    "repeatable",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=[hypothesis.HealthCheck.too_slow],
)
hypothesis.settings.load_profile("repeatable")

# Hypothesis draws on the constants of every module of ours that is loaded. With these left to be
# imported on first use, a test's examples would depend on which tests ran before it.
for package in ("catalog", "cli", "client", "manager", "server"):
    folders = importlib.import_module(f"dask_offload.{package}").__path__
    for module in pkgutil.walk_packages(folders, f"dask_offload.{package}."):
        importlib.import_module(module.name)

Jupyter.launch = QUICK_LAUNCH
# A test that ends its Jupyter means to have no server, and one with no home must not get any.
os.environ["DASK_OFFLOAD_PRIVATE_SERVER"] = "0"


@pytest.hookimpl(wrapper=True)
def pytest_collection():
    """Keep Python's collector from walking, again and again, all that the test files import."""
    gc.disable()
    try:
        return (yield)
    finally:
        gc.freeze()
        gc.enable()


@pytest.fixture(scope="session")
def slurm():
    """The real Slurm of this test process. Whatever the tests start inherits its SLURM_CONF."""
    with SlurmSite() as site, pytest.MonkeyPatch.context() as patch:
        patch.setenv("SLURM_CONF", site.env["SLURM_CONF"])
        yield site


@pytest.fixture(scope="session")
def _shared_jupyter(slurm, tmp_path_factory):
    with Jupyter(tmp_path_factory.mktemp("home")) as server:
        yield server


def _log_in(server, monkeypatch):
    """Make this process a terminal of that server's user."""
    monkeypatch.setenv("JUPYTER_DATA_DIR", server.env["JUPYTER_DATA_DIR"])
    monkeypatch.delenv("DASK_OFFLOAD_SOCKET", raising=False)
    monkeypatch.delenv("DASK_OFFLOAD_STATE", raising=False)


@pytest.fixture(scope="session")
def _idle_site(_shared_jupyter):
    return _shared_jupyter.call("GET", "site?refresh=1")["slurm"]


@pytest.fixture
def jupyter(_shared_jupyter, _idle_site, slurm, monkeypatch):
    """A server with default settings. A test finds it with nothing in it, and an idle site."""
    # It keeps what Slurm said for minutes, and may have asked while an earlier test held GPUs.
    if _shared_jupyter.call("GET", "site")["slurm"] != _idle_site:
        _shared_jupyter.call("GET", "site?refresh=1")
    _log_in(_shared_jupyter, monkeypatch)
    yield _shared_jupyter
    _shared_jupyter.delete_clusters()
    slurm.clear()
    state = _shared_jupyter.folder("any").parents[1]
    for left in [*state.glob("store/variables-*"), state / "kept"]:  # for a later kernel to attach
        shutil.rmtree(left, ignore_errors=True)


@pytest.fixture
def start_jupyter(slurm, tmp_path, monkeypatch):
    """Starts servers for a test that needs settings of its own, or that kills them."""
    with contextlib.ExitStack() as servers:
        servers.callback(slurm.clear)

        def start(**options):
            server = servers.enter_context(Jupyter(tmp_path, **options))
            _log_in(server, monkeypatch)
            return server

        yield start
