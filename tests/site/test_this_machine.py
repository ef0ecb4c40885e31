import json
import os
import sys

import pytest
from site_support import by_field

from dask_offload.catalog.machine import enclosure, read_machine
from dask_offload.model.units import GIB, MIB

LAUNCH = ["-m", "ipykernel_launcher", "-f", "{connection_file}"]


def write(root, files):
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)


@pytest.fixture
def kernel(tmp_path):
    def install(name, argv, **more):
        spec = {"argv": argv, "display_name": name.title(), "language": "python", **more}
        write(tmp_path, {f"kernels/{name}/kernel.json": json.dumps(spec)})

    return install


@pytest.fixture
def many_cores(monkeypatch):
    monkeypatch.setattr(os, "sched_getaffinity", lambda pid: set(range(64)))


@pytest.mark.parametrize(
    "files",
    [
        {
            "proc/self/cgroup": "0::/job/step\n",
            "sys/fs/cgroup/job/memory.max": f"{GIB}\n",
            "sys/fs/cgroup/job/cpu.max": "250000 100000\n",
            "sys/fs/cgroup/job/step/memory.max": "max\n",
            "sys/fs/cgroup/job/step/cpu.max": "max 100000\n",
        },
        {
            "proc/self/cgroup": "4:memory:/job\n3:cpu,cpuacct:/job\n",
            "sys/fs/cgroup/memory/job/memory.limit_in_bytes": f"{GIB}\n",
            "sys/fs/cgroup/cpu,cpuacct/cpu.cfs_quota_us": "-1\n",
            "sys/fs/cgroup/cpu,cpuacct/cpu.cfs_period_us": "100000\n",
            "sys/fs/cgroup/cpu,cpuacct/job/cpu.cfs_quota_us": "300000\n",
            "sys/fs/cgroup/cpu,cpuacct/job/cpu.cfs_period_us": "100000\n",
        },
    ],
)
def test_the_machine_is_no_larger_than_its_cgroups(tmp_path, many_cores, files):
    write(tmp_path, files)
    machine = read_machine(tmp_path)
    assert (machine.cores, machine.memory_bytes) == (3, GIB)


def test_the_machine_has_the_cores_that_jupyter_may_run_on(tmp_path, many_cores):
    assert read_machine(tmp_path).cores == 64


def test_local_fits_the_slurm_job_that_jupyter_runs_in(without_slurm, monkeypatch):
    monkeypatch.setenv("SLURM_CPUS_ON_NODE", "1")
    monkeypatch.setenv("SLURM_MEM_PER_CPU", "900")
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "2")
    asker = without_slurm()
    check = asker.check(kind="local", gpus=1)
    assert (check.resolved.cores, check.resolved.memory, check.warnings) == (1, 900 * MIB, [])
    check = asker.check(kind="local", cores=2, memory="8G", gpus=2, partition="gpu")
    assert check.problems == []
    assert set(by_field(check.warnings)) == {"cores", "memory", "gpus", "partition"}


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        ({"proc/self/cgroup": "0::/system.slice/hub.service"}, "the systemd unit hub.service"),
        ({"proc/self/cgroup": "0::/user.slice/session-4.scope"}, None),
        ({".dockerenv": ""}, "a container"),
    ],
)
def test_what_takes_a_scheduler_down_with_jupyter(tmp_path, monkeypatch, files, expected):
    monkeypatch.delenv("KUBERNETES_SERVICE_HOST", raising=False)
    write(tmp_path, files)
    assert enclosure(tmp_path) == expected


def test_a_conda_kernel_brings_its_environment(without_slurm, kernel, tmp_path):
    env = tmp_path / "my env"
    write(env, {"bin/python": "", "conda-meta/history": "", "etc/conda/activate.d/cuda.sh": ""})
    kernel("torch", [f"{env}/bin/python", "-Xfrozen_modules=off", *LAUNCH], env={"A": "${B}/c"})
    interpreter = without_slurm().approve(kind="local", kernel="Torch").interpreter
    assert interpreter.command == [f"{env}/bin/python", "-Xfrozen_modules=off"]
    assert interpreter.env == {"CONDA_PREFIX": str(env), "PATH": f"{env}/bin:$PATH", "A": "${B}/c"}
    assert interpreter.activate == [f"{env}/etc/conda/activate.d/cuda.sh"]


def test_the_command_of_each_way_to_name_python(without_slurm, kernel, tmp_path):
    write(tmp_path, {"a venv/bin/python": "", "a venv/pyvenv.cfg": ""})
    spaced = f"{tmp_path}/a venv/bin/python"
    kernel("bare", ["python3", *LAUNCH])
    kernel("wrapped", ["python", "-m", "runner", "/env", "/env/bin/python", *LAUNCH])
    asker = without_slurm()
    for spec, command in [
        ({}, [sys.executable]),
        ({"kernel": "bare"}, [sys.executable]),
        ({"kernel": "wrapped"}, [sys.executable, "-m", "runner", "/env", "/env/bin/python"]),
        ({"python": "python3"}, ["python3"]),
        ({"python": spaced}, [spaced]),
        ({"python": "run '$HOME/a b.sif' python"}, ["run", "$HOME/a b.sif", "python"]),
    ]:
        assert asker.approve(kind="local", **spec).interpreter.command == command
    environment = asker.approve(kind="local", python=spaced).interpreter.env
    assert environment["VIRTUAL_ENV"] == f"{tmp_path}/a venv"


def test_a_kernel_that_cannot_run_a_cluster_is_listed_with_the_reason(
    without_slurm, kernel, tmp_path
):
    kernel("r", ["R", "--slave"], language="R")
    kernel("script", ["/opt/start.sh", "{connection_file}"])
    kernel("removed", ["/no/such/bin/python", *LAUNCH])
    write(tmp_path, {"kernels/torn/kernel.json": "{"})
    reasons = {"r": "not Python", "script": "a script", "removed": "is gone", "torn": "be read"}
    asker = without_slurm()
    listed = {each.name: each for each in asker.site().kernels}
    for name, words in reasons.items():
        assert not listed[name].usable
        assert words in listed[name].reason
        assert words in by_field(asker.check(kind="local", kernel=name).problems)["kernel"]
    assert "Choose python3." in by_field(asker.check(kind="local", kernel="x").problems)["kernel"]


def test_a_python_that_is_not_here_is_a_warning(without_slurm):
    approved = without_slurm().approve(kind="local", python="/no/such/python")
    assert "no /no/such/python on this machine" in by_field(approved.warnings)["python"]
