"""Each page's Python and shell blocks run in order, in a real kernel and shell on real Slurm."""

import contextlib
import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
from manual import blocks

from support.jupyter import Jupyter
from support.kernel import Kernel

pytestmark = [pytest.mark.xdist_group("manual"), pytest.mark.timeout(600)]

WITH_GPU = "import dask_offload; dask_offload.create('gpu', kind='slurm', gpu_type='t4')"
SCRIPTS = {
    "train.py": "import sys; print('trained', sys.argv[1:], 'loss=0.5')",
    "demo.py": "",
    "analysis.py": "import dask_offload; print(dask_offload.clusters())",
}
# What a page takes for granted: its reader has made or written this before.
GIVEN = {
    "README.md": """
%load_ext dask_offload
import dask_offload
dask_offload.create("gpu", kind="slurm", gpu_type="t4")
""",
    "background.md": f"""
%load_ext dask_offload
{WITH_GPU}
model, losses = [], []
def train_one_epoch(model): return 0.5
""",
    "cells.md": """
import dask_offload
dask_offload.create("gpu", kind="slurm", gpu_type="t4")
import matplotlib.pyplot as plt

class Model:
    def cuda(self): return self

model, loader = Model(), [1, 2]
def step(model, batch): return 1 / batch
""",
    "experiments.md": WITH_GPU,
    "notebooks.md": "def train(rate): return rate",
    "store.md": WITH_GPU,
}
# What must be true once a page has run.
THEN = {
    "README.md": "assert model.weight.grad.shape == (1, 8) and loss.item() > 0",
    "background.md": "assert len(losses) == 100",
    "cells.md": "assert losses == [1, 0.5]",
    "experiments.md": "assert (best['lr'], best['loss']) == (0.1, 0.5)",
    "index.md": "assert dask_offload.Cluster('demo').state == 'stopped'",
    "many-gpus.md": "assert model(x).square().mean() < 1e-3",
    "moving.md": "assert client.cluster.spec.scaling.maximum == 2",
    "notebooks.md": "assert future.result() is None",
    "pools.md": "assert (total, cluster.spec.pools['cpu'].scaling.jobs) == (10, 0)",
    "reference/rest.md": "assert session.get(f'{api}/clusters').json() == []",
    "scaling.md": "assert train(Path('checkpoint'), 2) == 2",
    "store.md": "assert client.cluster.info().stored.results == 1",
}


@pytest.fixture(scope="module")
def server(slurm, tmp_path_factory):
    on_loopback = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    env = {
        "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}",
        "DASK_JOBQUEUE__SLURM__SCHEDULER_OPTIONS": repr(on_loopback),
    }
    with Jupyter(tmp_path_factory.mktemp("home"), env=env) as server:
        for name, text in SCRIPTS.items():
            (server.root / name).write_text(text)
        yield server


@pytest.fixture
def terminal(server, slurm):
    """The variables of one of Jupyter's terminals, and those that the REST page names."""
    (note,) = server.notes()
    yield {
        **server.env,
        "DASK_OFFLOAD_SOCKET": json.loads(note.read_text())["socket"],
        "JUPYTER_URL": server.url,
        "JUPYTER_TOKEN": server.token,
    }
    server.delete_clusters()
    slurm.clear()


def run_in_shell(block, terminal, folder):
    done = subprocess.run(
        ["bash", "-euxo", "pipefail", "-c", block.code],
        env=terminal,
        cwd=folder,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, f"{block}\n{done.stdout}\n{done.stderr}"


@pytest.mark.parametrize("page", sorted({block.page for block in blocks("python", "sh")}))
def test_the_code_on_the_page_runs(page, server, terminal):
    on_page = [block for block in blocks("python", "sh") if block.page == page]
    with contextlib.ExitStack() as stack:
        if any(block.kind == "python" for block in on_page):
            kernel = stack.enter_context(Kernel(server, path=""))
            address = {name: terminal[name] for name in ("JUPYTER_URL", "JUPYTER_TOKEN")}
            kernel.run(f"__import__('os').environ.update({address})\n{GIVEN.get(page, '')}")
        for block in on_page:
            if block.kind == "python":
                kernel.run(block.code)
            else:
                run_in_shell(block, terminal, server.root)
        if page in THEN:
            kernel.run(THEN[page])
