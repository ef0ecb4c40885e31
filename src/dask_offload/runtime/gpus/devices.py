"""A job's GPUs, and the variables that show a process only some of them.

Used by the launcher, and by the server for its own machine.
"""

from __future__ import annotations

import contextlib
import itertools
import json
import socket
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

from .. import locks
from ..launch import Launch
from . import readers

_JOB_VARIABLE = "DASK_OFFLOAD_DEVICES"
_CUDA, _ROCR, _HIP = "CUDA_VISIBLE_DEVICES", "ROCR_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES"
_ORDER = "CUDA_DEVICE_ORDER"
_NONE = ("", "-1", "NoDevFiles")
_TURN_SECONDS = 10
_IDLE_BYTES = 64 * 2**20  # what idle GPUs of one node may differ by


@dataclass(frozen=True)
class Devices:
    """A set of GPUs, and the environment variables that select among them."""

    names: list[str] | None  # indices or UUIDs, as the driver takes them. None: all, by index
    variables: list[str]  # those that get the names
    counting: list[str]  # those that count within what the others leave visible
    own_order: bool = False  # the indices are nvidia-smi's and Slurm's, which CUDA's need not be

    @classmethod
    def visible(cls, environment: Mapping[str, str]) -> Devices:
        """What a process with these variables may use."""
        amd = readers.is_amd()
        order = (_ROCR, _HIP, _CUDA) if amd else (_CUDA, _ROCR, _HIP)
        given = [name for name in order if name in environment]
        if not given:
            return cls(None, [order[0]], [], own_order=not amd)
        listed = (name.strip() for name in environment[given[0]].split(","))
        names = list(dict.fromkeys(name for name in listed if name not in _NONE))
        if given[0] != _ROCR:
            return cls(names, given, [], own_order=not amd and _ORDER not in environment)
        # Slurm sets them all alike, but HIP applies its own on top of ROCr's: 1 and 1 is nothing.
        others = [name for name in (_HIP, _CUDA, "GPU_DEVICE_ORDINAL") if name in environment]
        return cls(names, [_ROCR], others)

    @classmethod
    def of_job(cls, launch: Launch, environment: Mapping[str, str]) -> Devices:
        """The GPUs that belong to this job. The launcher calls it once."""
        seen = cls.visible(environment)
        names = seen.names
        if names is None and launch.local:
            names = [gpu.handle for gpu in readers.read()]
        elif names is None and launch.may_only_count_gpus:
            names = _least_used(launch.gpus)
        names = names or [str(index) for index in range(launch.gpus)]
        indices = _take_devices(launch) if launch.local else range(launch.gpus)
        own = [names[index % len(names)] for index in indices]
        return cls(own, seen.variables, seen.counting, seen.own_order)

    @classmethod
    def inherited(cls, environment: Mapping[str, str]) -> Devices:
        """All of a job's, given the variables of one of its shares, which may see fewer."""
        if _JOB_VARIABLE in environment:
            return cls(**json.loads(environment[_JOB_VARIABLE]))
        return cls.visible(environment)

    def for_children(self) -> dict[str, str]:
        """The variable from which `inherited` reads these devices in a child process."""
        return {_JOB_VARIABLE: json.dumps(asdict(self))}

    def showing(self, ids: Sequence[int]) -> dict[str, str]:
        """The variables that leave only these devices visible. May raise LookupError."""
        if self.names is not None and max(ids, default=0) >= len(self.names):
            raise LookupError(f"There is no device {max(ids)}: this job has {len(self.names)}.")
        names = dict.fromkeys(str(i) if self.names is None else self.names[i] for i in ids)
        return {
            **dict.fromkeys(self.variables, ",".join(names)),
            **dict.fromkeys(self.counting, ",".join(map(str, range(len(names))))),
            **({_ORDER: "PCI_BUS_ID"} if self.own_order else {}),
        }


def _least_used(count: int) -> list[str]:
    """The GPUs for a job that was not told which. Empty where it has all that it can see."""
    gpus = readers.read()
    if len(gpus) <= count:
        return []

    def use(gpu: readers.Gpu) -> tuple[int, int, int]:
        """Of those alike the last, since a job that has yet to use its GPU will take the first."""
        return (gpu.memory_used_bytes or 0) // _IDLE_BYTES, gpu.utilization or 0, -gpus.index(gpu)

    ranked = sorted(gpus, key=use)
    claimed = list(itertools.islice(filter(_claim, ranked), count))
    chosen = [*claimed, *(gpu for gpu in ranked if gpu not in claimed)][:count]
    return [gpu.handle for gpu in gpus if gpu in chosen]


def _claim(gpu: readers.Gpu) -> bool:
    """Whether no other job on this node has. Ours until we exit.

    The claim is the name of a socket that never listens, since jobs need not share any folder.
    """
    with contextlib.suppress(OSError), socket.socket(socket.AF_UNIX) as claim:
        claim.bind(f"\0dask-offload-gpu-{gpu.uuid or gpu.index}")
        claim.detach()
        return True
    return False


def _take_devices(launch: Launch) -> list[int]:
    """The lowest numbers that no live Local job of this cluster has. Ours until we exit."""
    free = (n for n in itertools.count() if locks.take(Path(launch.sockets, f"device-{n}")))
    # In turn, so that jobs which start together each get neighbouring devices.
    with locks.take(Path(launch.sockets, "devices"), _TURN_SECONDS) or contextlib.nullcontext():
        return list(itertools.islice(free, launch.gpus))
