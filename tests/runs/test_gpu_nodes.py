"""GPU nodes as sites set them up: one image with both makers' tools, and NVIDIA's library."""

import os
from pathlib import Path

import dask
import pytest

import dask_offload
from dask_offload.runtime.gpus import readers
from dask_offload.runtime.gpus.devices import Devices

CUDA, ROCR, ORDER = "CUDA_VISIBLE_DEVICES", "ROCR_VISIBLE_DEVICES", "CUDA_DEVICE_ORDER"

# As on a host with MIG, where a whole device's readings are refused.
PYNVML = """
class NVMLError(Exception): pass
NVMLError_LibraryNotFound = NVMLError_DriverNotLoaded = NVMLError_Unknown = OSError
def __getattr__(name):
    if name.startswith("__"): raise AttributeError(name)
    def refuse(*_): raise NVMLError("Insufficient Permissions")
    return refuse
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


def test_a_driver_that_refuses_stops_no_worker_and_no_scheduler(jupyter, tmp_path):
    def look():
        import pynvml

        return Path(pynvml.__file__).parent, os.environ.get(ORDER)

    (tmp_path / "pynvml.py").write_text(PYNVML)
    jupyter.create("a", "slurm", gpu_type="t4", env={"PYTHONPATH": f"{tmp_path}:$PYTHONPATH"})
    with dask_offload.connect("a") as client:
        assert client.submit(look).result() == (tmp_path, "PCI_BUS_ID")
        is_on = client.run_on_scheduler(dask.config.get, "distributed.diagnostics.nvml")
        assert is_on is False
