import asyncio
import os

import dask.config
import pytest
from site_support import Asker


@pytest.fixture(autouse=True)
def dask_folder(tmp_path, monkeypatch):
    """Dask's only config folder. Nothing of the developer's own set-up supplies a default."""
    folder = tmp_path / "dask"
    folder.mkdir()
    monkeypatch.setattr(dask.config, "paths", [str(folder)])
    for name in list(os.environ):
        if name.startswith(("SLURM_", "SBATCH_", "DASK_JOBQUEUE")) and name != "SLURM_CONF":
            monkeypatch.delenv(name)
    return folder


@pytest.fixture
def catalog(tmp_path):
    """`catalog(**settings)` makes a catalog whose methods need no await."""
    loop = asyncio.new_event_loop()
    yield lambda **settings: Asker(loop, tmp_path, settings)
    for task in asyncio.all_tasks(loop):
        task.cancel()
        loop.run_until_complete(asyncio.wait([task]))
    loop.run_until_complete(loop.shutdown_default_executor())
    loop.close()


@pytest.fixture
def command(tmp_path):
    """`command(name, body)` writes a shell script, as sites do to wrap Slurm's commands."""

    def write(name, body):
        path = tmp_path / name
        path.write_text(f"#!/bin/sh\n{body}\n")
        path.chmod(0o755)
        return str(path)

    return write


@pytest.fixture
def without_slurm(catalog, tmp_path):
    """A catalog with no sbatch. It resolves Slurm specs, and objects only to their `kind`."""
    return lambda **settings: catalog(commands={"sbatch": str(tmp_path / "none")}, **settings)


@pytest.fixture
def held_job(slurm, tmp_path):
    """`held_job(script)` is what real Slurm makes of a script. The job never runs."""

    def submit(script):
        path = tmp_path / "job.sh"
        path.write_text(script)
        job = slurm.run("sbatch", "--parsable", "--hold", "--output=/dev/null", path).strip()
        try:
            return slurm.show_job(job)
        finally:
            slurm.run("scancel", job)

    return submit
