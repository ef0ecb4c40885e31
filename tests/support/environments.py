"""Python environments other than the tests' own, made with uv."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import uv


def run_uv(*words, check=True):
    done = subprocess.run([uv.find_uv_bin(), *map(str, words)], capture_output=True, text=True)
    assert not (check and done.returncode), done.stderr
    return done


def python_3_10(folder):
    if found := run_uv("python", "find", "--no-project", "3.10", check=False).stdout.strip():
        return found
    if found := sorted(Path.home().glob(".pyenv/versions/3.10*/bin/python")):
        return found[-1]
    if shutil.which("micromamba"):
        create = ["micromamba", "create", "-qy", "-p", folder, "-c", "conda-forge", "python=3.10"]
        subprocess.run(create, check=True)
        return folder / "bin" / "python"
    pytest.fail("This test needs a Python 3.10. Get one with: .venv/bin/uv python install 3.10")


def new_environment(folder, python=sys.executable):
    run_uv("venv", "--no-project", "--python", python, folder)
    return folder / "bin" / "python"


def oldest_environment(folder, *packages):
    """The Python of a new environment with the lowest declared Python and distributed."""
    python = new_environment(folder, python_3_10(folder.with_name(f"{folder.name}-conda")))
    run_uv("pip", "install", "--python", python, "distributed==2024.5.0", *packages)
    return python
