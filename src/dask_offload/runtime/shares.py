"""Divide a job's cores, memory and GPUs among its workers."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

from .launch import Launch

_DEVICE_VARIABLES = ("CUDA_VISIBLE_DEVICES", "ROCR_VISIBLE_DEVICES")


@dataclass(frozen=True)
class Share:
    threads: int
    memory: int
    variables: dict[str, str]


def _job_memory(launch: Launch, variables: Mapping[str, str], fallback: int) -> int:
    if launch.memory:
        return launch.memory
    for name, units in (("NODE", 1), ("CPU", launch.cores), ("GPU", launch.gpus)):
        mebibytes = variables.get(f"SLURM_MEM_PER_{name}", "")
        if mebibytes.isdigit() and int(mebibytes) * units:
            return int(mebibytes) * units * 2**20
    return fallback


def _devices(launch: Launch, variables: Mapping[str, str]) -> dict[str, list[str]]:
    if not launch.gpus:
        return {}
    given = {name: variables[name].split(",") for name in _DEVICE_VARIABLES if variables.get(name)}
    if not given and launch.local:
        given = {_DEVICE_VARIABLES[0]: [str(index) for index in range(launch.gpus)]}
    return {name: devices[: launch.gpus] for name, devices in given.items()}


def deal(launch: Launch, variables: Mapping[str, str], fallback_memory: int) -> list[Share]:
    """Devices go round the workers, who share them only where there are too few."""
    workers, devices = launch.workers, _devices(launch, variables)
    return [
        Share(
            threads=max(1, len(range(index, launch.cores, workers))),
            memory=_job_memory(launch, variables, fallback_memory) // workers,
            variables={
                name: ",".join(ids[index::workers] or [ids[index % len(ids)]])
                for name, ids in devices.items()
            },
        )
        for index in range(workers)
    ]
