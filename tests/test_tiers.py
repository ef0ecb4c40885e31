"""`make test-quick` leaves out the slow tests, and a slow test that is not marked fails."""

import os
import re
import subprocess
import sys
from pathlib import Path

SAMPLE = """
import contextlib, socket, subprocess, sys
import pytest
from support.jupyter import Jupyter

@pytest.fixture
def slurm(): ...

@pytest.fixture
def on_slurm(slurm): ...

@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with Jupyter(tmp_path_factory.mktemp("home")) as server:
        yield server

def test_plain():
    subprocess.run(["true"], check=True)

def test_own_script(tmp_path):
    (tmp_path / "sbatch").symlink_to("/bin/sh")
    subprocess.run([tmp_path / "sbatch", "-c", ""], check=True)

def test_by_fixture(on_slurm): ...

@pytest.mark.slow
def test_by_marker(): ...

def test_slurm():
    subprocess.run(["sinfo", "--version"])

def test_slurm_from_a_child():
    subprocess.run("sinfo --version", shell=True)

def test_swallowed():
    with contextlib.suppress(BaseException):
        subprocess.run(["sinfo", "--version"])

def test_server(server): ...

def test_listening():
    socket.create_server(("127.0.0.1", 0)).close()
"""


def test_slow_tests_are_left_out_and_unmarked_ones_fail(tmp_path):
    (tmp_path / "test_sample.py").write_text(SAMPLE)
    options = ["-p", "support.tiers", "-m", "not slow", "-rA", f"--basetemp={tmp_path}/scratch"]
    env = {"PYTHONPATH": str(Path(__file__).parent), "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    output = subprocess.run(
        [sys.executable, "-m", "pytest", "--color=no", *options],
        cwd=tmp_path,
        env={**os.environ, **env, "COLUMNS": "500"},
        capture_output=True,
        text=True,
    ).stdout
    refused = set(re.findall(r"(?m)^(?:FAILED|ERROR) \S+::test_(\w+) - Failed: A quick", output))
    assert refused == {"slurm", "slurm_from_a_child", "swallowed", "server", "listening"}, output
    assert set(re.findall(r"(?m)^PASSED \S+::test_(\w+)", output)) - refused == {
        "plain",
        "own_script",
    }
    assert "2 deselected" in output
