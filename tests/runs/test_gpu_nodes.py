"""GPU nodes as sites set them up: one image with both makers' tools, and NVIDIA's library."""

import os
from pathlib import Path

import pytest

import dask_offload
from dask_offload.runtime.gpus import readers
from dask_offload.runtime.gpus.devices import Devices

CUDA, ROCR, ORDER = "CUDA_VISIBLE_DEVICES", "ROCR_VISIBLE_DEVICES", "CUDA_DEVICE_ORDER"

# A driver with no device, which notes the process that started it.
PYNVML = """
import os

started_in = []
def nvmlInit(): started_in.append(os.getpid())
def nvmlDeviceGetCount(): return 0
def nvmlShutdown(): pass
class NVMLError(Exception): pass
NVMLError_LibraryNotFound = NVMLError_DriverNotLoaded = NVMLError_Unknown = NVMLError
"""


@pytest.mark.parametrize(
    ("device", "given", "second_worker"),
    [
        ("/dev/kfd", {}, {ROCR: "3", CUDA: "0"}),
        ("/dev/nvidiactl", {}, {ROCR: "3", CUDA: "3", ORDER: "PCI_BUS_ID"}),
        ("/dev/nvidiactl", {ORDER: "FASTEST_FIRST"}, {ROCR: "3", CUDA: "3"}),
    ],
)
def test_device_files_decide_which_variable_selects(monkeypatch, device, given, second_worker):
    monkeypatch.setattr(readers.shutil, "which", lambda tool: f"/usr/bin/{tool}")
    monkeypatch.setattr(Path, "exists", lambda path: str(path) == device)
    assert Devices.visible({CUDA: "2,3", ROCR: "2,3", **given}).showing([1]) == second_worker


def test_a_worker_is_not_forked_from_a_process_that_has_started_nvml(jupyter, tmp_path):
    def look():
        import pynvml

        return set(pynvml.started_in) == {os.getpid()}, os.environ[ORDER]

    (tmp_path / "pynvml.py").write_text(PYNVML)
    jupyter.create("a", "slurm", gpu_type="t4", env={"PYTHONPATH": f"{tmp_path}:$PYTHONPATH"})
    with dask_offload.connect("a") as client:
        assert client.submit(look).result() == (True, "PCI_BUS_ID")
