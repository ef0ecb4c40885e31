"""Clusters and kernels in environments other than the server's, and the example notebook."""

import json
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

import distributed
import pytest
from jupyter_client.kernelspec import KernelSpecManager

import dask_offload
from dask_offload import OffloadError
from dask_offload.catalog.interpreters import find_interpreter
from dask_offload.runtime import versions
from support.environments import new_environment, oldest_environment
from support.kernel import Kernel, run_example
from support.waiting import wait_for

EXAMPLE = "getting-started.ipynb"


def test_a_kernel_with_old_dask_and_without_this_package_uses_its_own_cluster(jupyter, tmp_path):
    python = oldest_environment(tmp_path / "old", "ipykernel")
    spec = jupyter.home / "data" / "kernels" / "old" / "kernel.json"
    spec.parent.mkdir(parents=True)
    argv = [str(python), "-m", "ipykernel_launcher", "-f", "{connection_file}"]
    spec.write_text(json.dumps({"argv": argv, "language": "python", "env": {"FLAVOUR": "old"}}))
    cluster = jupyter.create("old", "slurm", kernel="old", memory="400m")
    with Kernel(jupyter, "old") as kernel:
        jupyter.until_state("old", "running")
        connecting = kernel.cell(cluster["plain_snippet"])
        working = kernel.cell("""
import multiprocessing, os, sys, time

def square(number):
    return number * number

def look_around():
    with multiprocessing.Pool(1) as pool:
        print(pool.map(square, [3]), sys.prefix, os.environ["VIRTUAL_ENV"], os.environ["FLAVOUR"])
client.submit(look_around).result()
""")
        wait_for(lambda: "\n" in connecting.stdout + working.stdout, "a whole line")
        printed = connecting.stdout + working.stdout
        assert printed == f"[9] {tmp_path / 'old'} {tmp_path / 'old'} old\n"
        greedy = "client.submit(lambda: [b'x' * 500 * 2**20, time.sleep(600)]).result()"
        assert "out of memory (the limit is 400 MiB" in kernel.start(greedy).finish().error
    shutil.rmtree(spec.parent)

    with pytest.raises(OffloadError) as caught:
        dask_offload.connect("old")
    assert f"Python 3.10 with distributed 2024.5.0 ({python})" in str(caught.value)
    assert f"with distributed {distributed.__version__} ({sys.executable})" in str(caught.value)
    assert f"set its python to {sys.executable}" in str(caught.value)


def test_a_cluster_with_old_dask_and_no_ipython_runs_plain_cells_and_keeps_their_values(
    jupyter, tmp_path
):
    bare = oldest_environment(tmp_path / "bare")
    python = oldest_environment(tmp_path / "notebook", "ipykernel", "pydantic", "xxhash")
    (packages,) = tmp_path.glob("notebook/lib/*/site-packages")
    shutil.copytree(Path(dask_offload.__file__).parent, packages / "dask_offload", symlinks=True)
    spec = jupyter.home / "data" / "kernels" / "plain" / "kernel.json"
    spec.parent.mkdir(parents=True)
    argv = [str(python), "-m", "ipykernel_launcher", "-f", "{connection_file}"]
    spec.write_text(json.dumps({"argv": argv, "language": "python"}))
    jupyter.create("old", "slurm", python=str(bare), env={"PYTHONPATH": ""})
    with Kernel(jupyter, "plain") as kernel:
        kernel.run("%load_ext dask_offload\nimport dask_offload; items = [1]; same = items")
        kernel.run("client = dask_offload.connect('old'); future = client.scatter('kept')")
        cell = kernel.cell("""%%offload
import importlib.util, sys
items.append(2); large = [items, bytes(300 * 2**20)]
!echo {len(items)}
display([importlib.util.find_spec(name) for name in ("IPython", "xxhash", "pydantic")])
sys.version_info[:2]
""")
        assert (cell.stdout, cell.value["text/plain"]) == ("2\n", "(3, 10)")
        assert {"text/plain": "[None, None, None]"} in cell.displays
        kernel.run("client.cluster.release(); same.append(3)")
        assert kernel.run("%%offload\nprint(large[0], future.result())") == "[1, 2, 3] kept"
        assert kernel.run("print(client.submit(len, future).result())") == "4"
        assert "line 2" in kernel.start("%%offload\n1 / 0").finish().error
        assert "%time needs IPython" in kernel.start("%%offload\n%time 1").finish().error
    shutil.rmtree(spec.parent)


def test_another_dask_version_gets_the_command_that_mends_it():
    ours = versions.this_side()
    theirs = {**ours, "distributed": "2024.5.0", "installer": "conda install -p /env"}
    assert versions.mismatch(ours, ours, "this kernel") is None
    assert versions.mismatch(theirs, ours, "this kernel").endswith(
        f"run: conda install -p /env distributed=={distributed.__version__}"
    )


def test_an_environment_without_dask_gets_the_command_that_mends_it(jupyter, tmp_path):
    python = new_environment(tmp_path / "bare")
    jupyter.create("bare", "slurm", python=str(python))
    with pytest.raises(OffloadError, match=f"{python} lacks Dask") as caught:
        dask_offload.connect("bare")
    assert sys.executable in str(caught.value)
    assert str(caught.value).endswith(f"--python {python} distributed=={distributed.__version__}")


def test_create_chooses_the_callers_environment_and_can_be_run_again(jupyter, tmp_path):
    python = new_environment(tmp_path / "mine")
    (packages,) = tmp_path.glob("mine/lib/*/site-packages")
    (packages / "borrowed.pth").write_text(
        f"import site; site.addsitedir({sysconfig.get_path('purelib')!r})"
    )
    create = "dask_offload.create('mine', kind='slurm')"
    subprocess.run([python, "-c", f"import dask_offload; {create}; {create}"], check=True)
    assert jupyter.get("mine")["spec"]["python"] == str(python)


def test_a_conda_environment_brings_the_variables_that_were_set_in_it(tmp_path):
    for name, text in {
        "bin/python": "",
        "conda-meta/state": '{"env_vars": {"MINE": "1", "BOTH": "mine", "GONE": "***unset***"}}',
        "etc/conda/env_vars.d/cuda.json": '{"CUDA_HOME": "/cuda", "BOTH": "its"}',
        "etc/conda/env_vars.d/broken.json": "[1",
    }.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    env = find_interpreter(None, str(tmp_path / "bin/python"), KernelSpecManager()).env
    added = {name: env[name] for name in env.keys() - {"PATH", "CONDA_PREFIX"}}
    assert added == {"MINE": "1", "BOTH": "mine", "CUDA_HOME": "/cuda"}


def test_the_example_debugs_locally_and_then_moves_to_a_gpu(jupyter, tmp_path):
    printed = run_example(EXAMPLE, tmp_path)
    assert "Throwing 10,000 darts. GPU: none" in printed
    assert "Throwing 100 darts. GPU: none" in printed
    assert "Throwing 1,000,000 darts. GPU: 0" in printed
    assert printed.count("Throwing 100,000 darts. GPU: 0") == 3


def test_the_example_runs_on_a_machine_without_slurm(start_jupyter, tmp_path):
    start_jupyter(
        env={"PATH": str(tmp_path / "no-slurm")}, settings={"shell": shutil.which("bash")}
    )
    printed = run_example(EXAMPLE, tmp_path)
    assert "On a Slurm site" in printed
    assert "Throwing 1,000,000 darts. GPU: none" in printed
