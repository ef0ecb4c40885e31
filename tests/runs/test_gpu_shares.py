"""Who gets which GPU, and what the card says of them. Scripts stand in for the drivers' tools."""

import json
import os
import sys
import types

import pytest
from hypothesis import given
from hypothesis import strategies as st
from run_support import Runs

import dask_offload
from dask_offload.catalog.machine import read_machine
from dask_offload.manager.messages import warnings
from dask_offload.manager.record import JobRecord
from dask_offload.model.spec import Fixed
from dask_offload.runtime.gpus import readers
from dask_offload.runtime.gpus.devices import Devices
from dask_offload.runtime.gpus.readers import Gpu
from dask_offload.runtime.protocol.server import GpuReport, JobReport, Report
from support.jupyter import live
from support.records import new_record
from support.waiting import wait_for

MIB = 2**20
CUDA, ROCR = "CUDA_VISIBLE_DEVICES", "ROCR_VISIBLE_DEVICES"
TWO_T4 = "0, GPU-aa11, 0, 3, 15360, Tesla T4\n1, GPU-bb22, 87, 9000, 15360, Tesla T4"
MIG = {
    "--query-gpu*": "0, GPU-aa11, [N/A], [Insufficient Permissions], [N/A], NVIDIA A100",
    "-L": "GPU 0: NVIDIA A100 (UUID: GPU-aa11)\n"
    "  MIG 3g.20gb     Device  0: (UUID: MIG-cc33)\n"
    "  MIG 1g.5gb      Device  1: (UUID: MIG-dd44)",
}
ROCM_CARD = {
    "GPU use (%)": "37",
    "VRAM Total Memory (B)": str(2 * MIB),
    "VRAM Total Used Memory (B)": str(MIB),
    "Card Series": "MI250X",
}
AMD_METRIC = {
    "gpu": 0,
    "usage": {"gfx_activity": {"value": 37, "unit": "%"}},
    "mem_usage": {
        "total_vram": {"value": 2, "unit": "MB"},
        "used_vram": {"value": 1, "unit": "MB"},
    },
}
AMD_STATIC = {"gpu": 0, "asic": {"market_name": "MI250X"}}


@pytest.fixture
def tool(tmp_path, monkeypatch):
    """Puts a program on PATH that answers by its first argument, and returns that PATH."""
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
    monkeypatch.delenv(CUDA, raising=False)

    def install(name, answers):
        cases = "".join(f"{case}) echo '{text}';;\n" for case, text in answers.items())
        (tmp_path / name).write_text(f'#!/bin/sh\ncase "$1" in\n{cases}*) exit 1;;\nesac\n')
        (tmp_path / name).chmod(0o700)
        return os.environ["PATH"]

    return install


def seen_by_workers(client):
    return sorted(client.run(os.getenv, CUDA).values())


def test_in_a_slurm_job_each_worker_has_a_device_and_ids_count_within_the_job(
    jupyter, slurm, tmp_path
):
    slurm.run("sbatch", "-pHouseCats", "--gres=gpu:t4:2", "-o/dev/null", "--wrap=sleep 600")
    wait_for(lambda: slurm.jobs()[0].state == "RUNNING", "devices 0 and 1 to be taken")
    jupyter.create("a", "slurm", jobs=1, gpu_type="t4", gpus=2, cores=4)
    runs = Runs(jupyter, "a", tmp_path)
    first, second, third = runs.stage(times=3, resources={"GPU": 1})
    assert {runs.devices(first), runs.devices(second)} == {"2", "3"}
    assert [runs.devices(runs.stage(gpus=ids)) for ids in ([0], [1, 0])] == ["2", "3,2"]
    assert runs.get(third)["state"] == "staged"
    with dask_offload.connect("a") as client:
        assert seen_by_workers(client) == ["2", "3"]
        workers = client.scheduler_info()["workers"].values()
        assert [worker["resources"] for worker in workers] == [{"GPU": 1}] * 2
    assert live(jupyter.get("a"))[0]["gpus"] == []  # there is no driver

    job = runs.get(first)["job"]
    slurm.run("scancel", job)
    (run,) = runs.until("failed", first)
    assert (run["cut_off"], run["message"]) == (True, f"It was cut off: job {job} ended.")


def test_mig_slices_are_dealt_by_uuid_and_shown_without_their_use(jupyter, tool, tmp_path):
    env = {"PATH": tool("nvidia-smi", MIG), CUDA: "MIG-dd44,MIG-cc33"}
    jupyter.create("a", "slurm", jobs=1, gpu_type="1g.5gb", gpus=2, cores=2, env=env)
    runs = Runs(jupyter, "a", tmp_path)
    assert runs.devices(runs.stage(gpus=[1])) == "MIG-cc33"
    runs.let_go()
    jupyter.until_workers("a", 2)
    with dask_offload.connect("a") as client:
        assert seen_by_workers(client) == ["MIG-cc33", "MIG-dd44"]
        assert client.submit(os.getenv, CUDA, resources={"GPU": 1}).result().startswith("MIG-")
        _impossible = client.submit(abs, -1, resources={"GPU": 2})
        jupyter.until("a", lambda c: "GPU=2" in c["message"], "the need to be reported")
    gpus = jupyter.until("a", lambda c: c["jobs"][0]["gpus"], "a reading")["jobs"][0]["gpus"]
    assert [(gpu["id"], gpu["name"], gpu["utilization"], gpu["idle_seconds"]) for gpu in gpus] == [
        (0, "NVIDIA A100 MIG 1g.5gb", None, None),
        (1, "NVIDIA A100 MIG 3g.20gb", None, None),
    ]


def test_two_local_jobs_take_a_gpu_each_and_show_its_use(jupyter, tool):
    env = {"PATH": tool("nvidia-smi", {"--query-gpu*": TWO_T4})}
    jupyter.create("a", "local", jobs=2, gpus=1, env=env)

    def readings(cluster):
        gpus = [gpu for job in cluster["jobs"] for gpu in job["gpus"]]
        return sorted(gpus, key=lambda gpu: gpu["utilization"])

    idle, busy = readings(
        jupyter.until(
            "a", lambda c: len(readings(c)) == 2 and readings(c)[0]["idle_seconds"], "use"
        )
    )
    assert idle["utilization"] == 0
    assert busy == {
        "id": 0,
        "name": "Tesla T4",
        "utilization": 87,
        "memory_used_bytes": 9000 * MIB,
        "memory_total_bytes": 15360 * MIB,
        "idle_seconds": 0,
    }
    with dask_offload.connect("a") as client:
        assert seen_by_workers(client) == ["0", "1"]


@pytest.mark.parametrize(
    ("idle_seconds", "tasks", "ending"),
    [(599, 0, None), (900, 0, "give it back."), (900, 1, "Check that your code uses the GPU.")],
)
def test_a_gpu_that_has_sat_idle_is_pointed_out(idle_seconds, tasks, ending):
    record = new_record(Fixed(jobs=1), jobs=[JobRecord(id="7", submitted=0, phase="running")])
    record.start.report = Report(
        address="",
        jobs={"7": JobReport(workers=1, tasks=tasks)},
        gpus={"7": [GpuReport(id=1, utilization=0, idle_since=1000)]},
    )
    told = warnings(record, 1000 + idle_seconds)
    assert [text.endswith(ending) for text in told] == ([True] if ending else [])
    assert all(text.startswith("GPU 1 of job 7 has been idle for 15 min") for text in told)


def test_local_offers_the_gpus_that_jupyter_may_use(tool, monkeypatch):
    tool("nvidia-smi", {"--query-gpu*": TWO_T4})
    t4 = {"name": "Tesla T4", "memory_bytes": 15360 * MIB}
    for visible, count in ((None, 2), ("GPU-bb", 1), ("-1", 0), ("", 0)):
        if visible is not None:
            monkeypatch.setenv(CUDA, visible)
        machine = read_machine().model_dump()
        assert (machine["gpus"], machine["gpu_devices"]) == (count, [t4] * count)


@pytest.mark.parametrize(
    ("name", "answers"),
    [
        ("rocm-smi", {"--showuse": "WARNING: asleep\n" + json.dumps({"card0": ROCM_CARD})}),
        ("amd-smi", {"static": json.dumps([AMD_STATIC]), "metric": json.dumps([AMD_METRIC])}),
        (
            "amd-smi",
            {
                "static": json.dumps({"gpu_data": [AMD_STATIC]}),
                "metric": json.dumps({"gpu_data": [AMD_METRIC]}),
            },
        ),
    ],
)
def test_amd_gpus_are_read_and_narrowed_through_rocr_alone(tool, name, answers):
    tool(name, answers)
    assert readers.read() == [Gpu(0, None, "MI250X", 37, MIB, 2 * MIB)]
    assert Devices.visible({CUDA: "2,3", ROCR: "2,3"}).showing([1]) == {ROCR: "3", CUDA: "0"}


def test_nvml_tells_the_memory_of_a_mig_slice(monkeypatch):
    def unsupported(*_):
        raise LookupError

    nvml = types.SimpleNamespace(
        NVMLError=LookupError,
        nvmlInit=lambda: None,
        nvmlShutdown=lambda: None,
        nvmlDeviceGetCount=lambda: 1,
        nvmlDeviceGetHandleByIndex=lambda _: "GPU-aa11",
        nvmlDeviceGetMaxMigDeviceCount=lambda _: 7,
        nvmlDeviceGetMigDeviceHandleByIndex=lambda _, place: {2: "MIG-cc33"}[place],
        nvmlDeviceGetUUID=str.encode,
        nvmlDeviceGetName=lambda _: "A100 MIG 1g.5gb",
        nvmlDeviceGetUtilizationRates=unsupported,
        nvmlDeviceGetMemoryInfo=lambda _: types.SimpleNamespace(used=1, total=5),
    )
    monkeypatch.setitem(sys.modules, "pynvml", nvml)
    assert readers.read(nvml=True) == [Gpu(None, "MIG-cc33", "A100 MIG 1g.5gb", None, 1, 5)]


@given(st.text("0123456789, \n[]{}N/Ae-.inf"))
def test_output_that_makes_no_sense_costs_no_gpu_that_does(noise):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(readers, "_ask", lambda *_: f"{noise}\n{TWO_T4}")
        assert [gpu.uuid for gpu in readers.read()][-2:] == ["GPU-aa11", "GPU-bb22"]
