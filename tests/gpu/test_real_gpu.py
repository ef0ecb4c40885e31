"""What the pretend device cannot show. `make test-gpu` runs it on NVIDIA's GPUs.

Other programs on those GPUs disturb the readings, so run it on a machine that you have to yourself.
"""

import subprocess
import sys

import cloudpickle
import pytest

import dask_offload
from support.cells import ON_DEMAND, open_notebook
from support.jupyter import Jupyter, live
from support.kernel import Kernel
from support.ranked_training import LIBRARIES, in_cells, under_torchrun
from support.waiting import wait_for

pytestmark = pytest.mark.slow
cloudpickle.register_pickle_by_value(sys.modules[__name__])

GIB = 2**30


def ask_driver(*fields):
    query = ["nvidia-smi", f"--query-gpu={','.join(fields)}", "--format=csv,noheader,nounits"]
    return [line.split(", ") for line in subprocess.check_output(query, text=True).splitlines()]


def used_bytes():
    return sum(int(mebibytes) for (mebibytes,) in ask_driver("memory.used")) * 2**20


@pytest.fixture(scope="module")
def _server(tmp_path_factory):
    # In a process of its own, so that this one holds no memory on the GPU.
    check = "import sys, torch; sys.exit(not torch.cuda.is_available())"
    if subprocess.run([sys.executable, "-c", check]).returncode:
        pytest.fail(f"The PyTorch of {sys.executable} finds no GPU.", pytrace=False)
    with Jupyter(tmp_path_factory.mktemp("home")) as server:
        yield server


@pytest.fixture
def server(_server, monkeypatch):
    monkeypatch.setenv("JUPYTER_DATA_DIR", _server.env["JUPYTER_DATA_DIR"])
    monkeypatch.delenv("DASK_OFFLOAD_SOCKET", raising=False)
    yield _server
    _server.delete_clusters()


@pytest.fixture
def notebook(server):
    """A kernel that sees no GPU, as on a login node, and a cluster `gpu` that has one."""
    scaling = {"mode": "adaptive", "maximum": 1}
    server.create("gpu", "local", gpus=1, memory="8g", scaling=scaling)
    with Kernel(server) as kernel:
        kernel.run("import os; os.environ['CUDA_VISIBLE_DEVICES'] = ''")
        kernel.run("%load_ext dask_offload\nimport torch")
        yield kernel


def own_devices():
    import torch

    assert (torch.ones(4, device="cuda") * 2).sum().item() == 8
    indices = range(torch.cuda.device_count())
    return [f"GPU-{torch.cuda.get_device_properties(index).uuid}" for index in indices]


def test_each_worker_computes_on_the_device_that_the_driver_numbers_so(server):
    gpus = server.call("GET", "site")["local"]["gpus"]
    assert gpus == len(ask_driver("uuid")), "Unset CUDA_VISIBLE_DEVICES, and turn MIG off."
    server.create("all", "local", gpus=gpus, cores=gpus, memory=f"{4 * gpus}g")
    server.until_workers("all", gpus)
    with dask_offload.connect("all") as client:
        names = client.run(lambda dask_worker: int(dask_worker.name.rpartition("-")[2]))
        seen = {names[worker]: devices for worker, devices in client.run(own_devices).items()}
    assert seen == dict(enumerate(ask_driver("uuid")))


def compute_until(flag):
    import torch

    held, square = torch.ones(GIB // 4, device="cuda"), torch.rand(4096, 4096, device="cuda")
    while not flag.exists():
        (square @ square).sum().item()
    return held.numel()


def test_the_card_reads_use_memory_and_idleness(server, tmp_path):
    def until_reading(condition, what):
        def met(cluster):
            return any(condition(gpu) for job in live(cluster) for gpu in job["gpus"])

        return live(server.until("one", met, what))[0]["gpus"][0]

    server.create("one", "local", gpus=1, memory="8g")
    with dask_offload.connect("one") as client:
        work = client.submit(compute_until, tmp_path / "enough")
        busy = until_reading(lambda gpu: gpu["utilization"] > 50, "the GPU to be busy")
        (tmp_path / "enough").touch()
        work.result()
    name, mebibytes = ask_driver("name", "memory.total")[0]
    assert (busy["name"], busy["idle_seconds"]) == (name, 0)
    assert busy["memory_total_bytes"] == pytest.approx(int(mebibytes) * 2**20, rel=0.05)
    assert busy["memory_used_bytes"] > GIB
    until_reading(lambda gpu: gpu["idle_seconds"], "the GPU to be idle")


def test_memory_is_freed_by_del_by_an_error_and_by_stop(server, notebook):
    def until_under(limit, what):
        wait_for(lambda: used_bytes() < limit + GIB // 4, what)

    before = used_bytes()
    notebook.run("%%offload gpu\ntorch.ones(1).cuda().item()")
    context = used_bytes()
    notebook.run(f"%%offload gpu\nbig = torch.ones({GIB // 4}, device='cuda')")
    assert used_bytes() >= context + GIB * 0.9
    notebook.run("%%offload gpu\ndel big")
    until_under(context, "del to free the tensor")

    hoard = "%%offload gpu\n[torch.empty(2**28, device='cuda') for _ in range(10**4)]"
    assert "OutOfMemoryError" in notebook.start(hoard).finish().error
    until_under(context, "the failed cell's tensors to be freed")

    server.call("POST", "clusters/gpu/stop")
    until_under(before, "Stop to free the GPU")


@pytest.mark.parametrize("library", LIBRARIES)
def test_ranks_train_with_nccl_as_under_torchrun(server, library, tmp_path):
    if len(ask_driver("uuid")) < 2:
        pytest.skip("it needs two GPUs")

    def give_back():
        server.call("POST", "clusters/two/release")
        server.until("two", lambda cluster: not live(cluster), "the job to go back")

    server.create("two", "local", gpus=2, cores=2, memory="16g", scaling=ON_DEMAND)
    with open_notebook(server) as kernel:
        kernel.run("os.environ['CUDA_VISIBLE_DEVICES'] = ''")
        weights = in_cells(kernel, library, ("two", "two"), give_back, on_gpu=True)
    assert weights == under_torchrun(library, tmp_path, on_gpu=True)
