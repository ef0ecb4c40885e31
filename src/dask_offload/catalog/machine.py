"""This host, or Jupyter's share of it. Everything here reads files, so call it in a thread."""

import math
import os
import socket
from collections.abc import Iterator
from pathlib import Path

import psutil

from ..model.site import Machine
from ..model.units import MIB
from ..slurm.values import names, whole

_ROOT = Path("/")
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
    """Ours and all above it, in both versions: Slurm and systemd set limits on a parent."""
    for controllers, path in _own_cgroups(root):
        for each in (path, *path.parents):
            yield root / "sys/fs/cgroup" / controllers / each


def _numbers(*paths: Path) -> list[int]:
    return [number for path in paths for word in _words(path) if (number := whole(word))]


def _variable(name: str) -> int:
    return whole(os.environ.get(name, "")) or 0


def _cores(root: Path) -> int:
    usable = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    bounds = [usable, _variable("SLURM_CPUS_ON_NODE")]
    for folder in _cgroup_folders(root):
        share = _numbers(*(folder / f"cpu.{n}" for n in ("max", "cfs_quota_us", "cfs_period_us")))
        if len(share) == 2:
            bounds.append(math.ceil(share[0] / share[1]))
    return min(filter(None, bounds), default=1)


def _memory(root: Path) -> int:
    bounds = [
        psutil.virtual_memory().total,
        _variable("SLURM_MEM_PER_NODE") * MIB,
        _variable("SLURM_MEM_PER_CPU") * _variable("SLURM_CPUS_ON_NODE") * MIB,
        _variable("SLURM_MEM_PER_GPU") * _variable("SLURM_GPUS_ON_NODE") * MIB,
    ]
    for folder in _cgroup_folders(root):
        bounds += _numbers(folder / "memory.max", folder / "memory.limit_in_bytes")
    return max(1, min(filter(None, bounds)) // MIB) * MIB


def _gpus(root: Path) -> int:
    for variable in ("CUDA_VISIBLE_DEVICES", "ROCR_VISIBLE_DEVICES"):
        if variable in os.environ:
            return len(set(names(os.environ[variable])) - {"-1", "NoDevFiles"})
    return len(list(root.glob("dev/nvidia[0-9]*")))


def read_machine(root: Path = _ROOT) -> Machine:
    interfaces = [
        name
        for name, addresses in psutil.net_if_addrs().items()
        if any(address.family == socket.AF_INET for address in addresses)
    ]
    return Machine(
        cores=_cores(root), memory_bytes=_memory(root), gpus=_gpus(root), interfaces=interfaces
    )


def enclosure(root: Path = _ROOT) -> str | None:
    """What Jupyter runs inside, whose end takes every process that Jupyter started with it."""
    if job := os.environ.get("SLURM_JOB_ID"):
        return f"Slurm job {job}"
    if any((root / name).exists() for name in _CONTAINER_FILES):
        return "a container"
    if "KUBERNETES_SERVICE_HOST" in os.environ:
        return "a container"
    units = (path.name for _, path in _own_cgroups(root) if path.suffix == ".service")
    return next((f"the systemd unit {unit}" for unit in units if "user@" not in unit), None)
