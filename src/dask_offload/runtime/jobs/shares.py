"""Divide a job's cores, memory and GPUs among its workers. Used by the launcher and scheduler."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

from ..gpus.devices import Devices
from ..launch import Launch
from .lease import Amount, Lease


@dataclass(frozen=True)
class Share:
    """One worker's part of a job. `variables` show it only its own GPUs."""

    cores: int
    threads: int
    memory: int
    variables: dict[str, str]


def _job_memory(launch: Launch, variables: Mapping[str, str], fallback: int) -> int:
    if launch.memory:
        return launch.memory
    for per, units in (("job", 1), ("core", launch.cores), ("gpu", launch.gpus)):
        mebibytes = variables.get(launch.memory_variables.get(per, ""), "")
        if mebibytes.isdigit() and int(mebibytes) * units:
            return int(mebibytes) * units * 2**20
    return fallback


def cores_of(launch: Launch, worker: int) -> int:
    """How many of the job's cores are this worker's, however many tasks it runs at once."""
    return max(1, len(range(worker % launch.node_workers, launch.cores, launch.node_workers)))


def supply_of(launch: Launch, worker: int) -> Amount:
    """What that worker's share has for tasks and leases."""
    return Amount(launch.threads or cores_of(launch, worker), launch.resources)


def needs_of_a_cell(launch: Launch) -> dict[str, float]:
    """It sees all of its share's GPUs, so it takes them all."""
    supply = launch.resources.get("GPU")
    return {"GPU": min(supply, max(1, len(device_ids(launch, 0))))} if supply else {}


def lease_for_ranks(
    name: str, launch: Launch, ranks: int, needs: Mapping[str, float] | None = None
) -> Lease:
    """No more than a job has. As many as a node has GPUs are always on one node.

    It takes `needs` of each share that it is on, and all of that share's GPUs.
    """
    return Lease(name, launch.pool, {**(needs or {}), **needs_of_a_cell(launch)}, width=ranks)


def device_ids(launch: Launch, worker: int) -> list[int]:
    """Which of its node's GPUs this worker gets. Workers share one only where there are too few."""
    if not launch.gpus:
        return []
    first = worker % launch.node_workers
    return list(range(first, launch.gpus, launch.node_workers)) or [first % launch.gpus]


def deal(launch: Launch, variables: Mapping[str, str], fallback_memory: int) -> list[Share]:
    """A share for each of the job's workers, as this node would give it.

    `fallback_memory` is for where neither spec nor job gives any.
    """
    devices = Devices.of_job(launch, variables) if launch.gpus else None
    memory = _job_memory(launch, variables, fallback_memory) // launch.node_workers

    def share(index: int) -> Share:
        own = devices.showing(device_ids(launch, index)) | devices.for_children() if devices else {}
        return Share(cores_of(launch, index), supply_of(launch, index).cores, memory, own)

    return list(map(share, range(launch.workers)))
