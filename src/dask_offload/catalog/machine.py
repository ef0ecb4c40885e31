"""Read the cores, memory and GPUs that Jupyter may use on this host. These calls block."""

import functools
import math
import os
import socket
import time
from collections.abc import Iterator
from pathlib import Path

import psutil

from ..batch.kinds import batch_systems
from ..model.site import LocalGpu, Machine
from ..model.units import MIB
from ..runtime.gpus import readers
from ..runtime.gpus.devices import Devices

_ROOT = Path("/")
_GPU_CACHE_SECONDS = 600
_CONTAINER_FILES = (".dockerenv", "run/.containerenv", ".singularity.d")


def _words(path: Path) -> list[str]:
    try:
        return path.read_text(errors="replace").split()
    except OSError:
        return []


def _own_cgroups(root: Path) -> Iterator[tuple[str, Path]]:
    for line in _words(root / "proc/self/cgroup"):
        controllers, _, path = line.partition(":")[2].partition(":")
        yield controllers, Path(path.lstrip("/"))


def _cgroup_folders(root: Path) -> Iterator[Path]:
    """This process's cgroups and their parents, v1 and v2. Limits are often set on a parent."""
    for controllers, path in _own_cgroups(root):
        for each in (path, *path.parents):
            yield root / "sys/fs/cgroup" / controllers / each


def _numbers(*paths: Path) -> list[int]:
    words = (word for path in paths for word in _words(path))
    return [int(word) for word in words if word.isdecimal() and int(word)]


def _cores(root: Path) -> int:
    usable = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    bounds = [usable, *(system.own_job(os.environ).cores for system in batch_systems())]
    for folder in _cgroup_folders(root):
        share = _numbers(*(folder / f"cpu.{n}" for n in ("max", "cfs_quota_us", "cfs_period_us")))
        if len(share) == 2:
            bounds.append(math.ceil(share[0] / share[1]))
    return min(filter(None, bounds), default=1)


def _memory(root: Path) -> int:
    bounds = [
        psutil.virtual_memory().total,
        *(system.own_job(os.environ).memory for system in batch_systems()),
    ]
    for folder in _cgroup_folders(root):
        bounds += _numbers(folder / "memory.max", folder / "memory.limit_in_bytes")
    return max(1, min(filter(None, bounds)) // MIB) * MIB


@functools.lru_cache(maxsize=1)
def _installed_gpus(*cache_key: object) -> list[readers.Gpu]:
    """This host's GPUs, cached because a sleeping driver takes seconds to answer."""
    return readers.read()


def _gpus(root: Path) -> tuple[int, list[LocalGpu]]:
    installed = _installed_gpus(os.environ.get("PATH"), time.monotonic() // _GPU_CACHE_SECONDS)
    names = Devices.visible(os.environ).names
    ours = installed if names is None else readers.pick(installed, names)
    described = [
        LocalGpu(name=gpu.name or "GPU", memory_bytes=gpu.memory_total_bytes) for gpu in ours if gpu
    ]
    if names is not None:
        return len(names), described
    return len(described) or len(list(root.glob("dev/nvidia[0-9]*"))), described


def read_machine(root: Path = _ROOT) -> Machine:
    interfaces = [
        name
        for name, addresses in psutil.net_if_addrs().items()
        if any(address.family == socket.AF_INET for address in addresses)
    ]
    gpus, described = _gpus(root)
    return Machine(
        cores=_cores(root),
        memory_bytes=_memory(root),
        gpus=gpus,
        gpu_devices=described,
        interfaces=interfaces,
    )


def enclosure(root: Path = _ROOT) -> str | None:
    """What Jupyter runs inside, such as a batch job, if its end kills all that Jupyter started."""
    for system in batch_systems():
        if job := system.own_job(os.environ).id:
            return f"{system.name} job {job}"
    is_pod = "KUBERNETES_SERVICE_HOST" in os.environ
    if is_pod or any((root / name).exists() for name in _CONTAINER_FILES):
        return "a container"
    units = (path.name for _, path in _own_cgroups(root) if path.suffix == ".service")
    return next((f"the systemd unit {unit}" for unit in units if "user@" not in unit), None)
