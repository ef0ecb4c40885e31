"""Notebooks as the users of each library write them: offloaded, they print what a plain run does.

In `notebooks/`, `# %%` begins a cell, `# %% offload` a marked one, and at `# %% release` the job is
left idle until it goes. Lines that begin with `>` are the results: the rest has times.
"""

import re
from pathlib import Path

import pytest

from support.cells import ON_DEMAND
from support.jupyter import live
from support.kernel import Kernel
from support.waiting import wait_for

NOTEBOOKS = {path.stem: path for path in sorted(Path(__file__).with_name("notebooks").glob("*.py"))}
START = "%load_ext dask_offload\nimport dask_offload"
NOTE = re.compile(r"\[dask-offload\] (?!This remote kernel is new.* inside (deap|pyro),)")

_plain = {}


def cells_of(name):
    """Each cell's mark and code."""
    parts = re.split(r"^# %% ?(.*)\n", NOTEBOOKS[name].read_text(), flags=re.MULTILINE)
    return list(zip(parts[1::2], parts[2::2], strict=True))


def wait_until_given_back(jupyter, slurm):
    """Only for being idle. A Release would also end a job that something holds."""
    assert slurm.jobs() != []
    jupyter.call("PATCH", "clusters/gpu", {"release_after": "1s"})
    jupyter.until("gpu", lambda cluster: not live(cluster), "the idle job to be given back")
    jupyter.call("PATCH", "clusters/gpu", {"release_after": "5m"})
    wait_for(lambda: slurm.jobs() == [], "the job to leave Slurm")


def play(jupyter, slurm, name, way):
    (folder := jupyter.root / f"{name}-{way}").mkdir()
    results = []
    with Kernel(jupyter, path=folder.name) as kernel:
        if way != "plain":
            kernel.run(START)
        if way == "on":
            kernel.run("%offload on gpu")
        for mark, code in [*cells_of(name), ("release", "")]:
            if mark != "release":
                cell = kernel.cell(f"%%offload gpu\n{code}" if mark and way == "marked" else code)
                assert not NOTE.search(cell.stderr)
                results += re.findall(r"^> .*", cell.stdout, flags=re.MULTILINE)
            elif way != "plain":
                wait_until_given_back(jupyter, slurm)
    return results


@pytest.mark.parametrize("way", ["marked", "on"])
@pytest.mark.parametrize("name", NOTEBOOKS)
def test_it_equals_a_plain_run_and_keeps_no_job(jupyter, slurm, name, way):
    jupyter.create("gpu", "slurm", gpu_type="t4", cores=2, memory="3g", scaling=ON_DEMAND)
    if name not in _plain:
        _plain[name] = play(jupyter, slurm, name, "plain")
    assert len(_plain[name]) >= 3
    assert play(jupyter, slurm, name, way) == _plain[name]
