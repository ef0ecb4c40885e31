import shlex
import signal
import subprocess
import sys

import pytest
from click.testing import CliRunner

from dask_offload.cli import offload as group


@pytest.fixture
def offload():
    """Runs a command line in this process, and checks its exit code."""

    def invoke(line, *words, code=0):
        __tracebackhide__ = True
        result = CliRunner().invoke(group, [*shlex.split(line), *words], catch_exceptions=False)
        assert result.exit_code == code, result.output
        return result

    return invoke


def _heed_signals():
    """Tests that run in the background or under nohup would pass on that these are ignored."""
    for number in (signal.SIGINT, signal.SIGHUP):
        signal.signal(number, signal.SIG_DFL)


@pytest.fixture
def spawn():
    """Runs `dask offload` as a process, for what only a process has: signals and a real exit."""
    processes = []

    def start(line, *words):
        command = [sys.executable, "-m", "dask", "offload", *shlex.split(line), *words]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        processes.append(
            subprocess.Popen(command, stdin=subprocess.DEVNULL, preexec_fn=_heed_signals, **pipes)
        )
        return processes[-1]

    yield start
    for process in processes:
        with process:
            process.terminate()


@pytest.fixture
def own_home(tmp_path, monkeypatch):
    """Makes this process a shell of a user who has no server yet."""
    for name in ("DATA", "CONFIG", "RUNTIME"):
        (tmp_path / name.lower()).mkdir()
        monkeypatch.setenv(f"JUPYTER_{name}_DIR", str(tmp_path / name.lower()))
    monkeypatch.setenv("DASK_CONFIG", str(tmp_path / "dask"))
    monkeypatch.delenv("DASK_OFFLOAD_SOCKET", raising=False)
    monkeypatch.delenv("DASK_OFFLOAD_STATE", raising=False)
    monkeypatch.chdir(tmp_path)
    return tmp_path
