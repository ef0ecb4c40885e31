"""What `dask offload site` prints."""

from collections.abc import Iterator, Sequence

from ..client import rest
from ..model.site import Machine, Partition, Profile, Qos, Site, SlurmSite
from ..model.systems import SYSTEMS
from ..model.units import count, describe_bytes, format_duration
from .terminal import say, show, show_json, table

_DEFAULT = "*"


def get(refresh: bool) -> Site:
    """Ask the server for the site."""
    return Site.model_validate(rest.request("GET", "site", query={"refresh": int(refresh)}))


def describe(refresh: bool, as_json: bool) -> None:
    """Print the site, as text or as JSON."""
    site = get(refresh)
    for problem in site.problems:
        say(f"Warning: a setting is ignored. {problem}")
    if as_json:
        show_json(site)
    else:
        show("\n\n".join(_sections(site)))


def _sections(site: Site) -> Iterator[str]:
    for kind, part in site.systems.items():
        name = SYSTEMS[kind].name
        if not part.available:
            yield f"{name} is not available. {part.reason}"
        else:
            yield from [f"{name}:"] * ([*site.systems] != ["slurm"])
            yield from _batch_sections(part, SYSTEMS[kind].queue)
    if site.profiles:
        yield table([("PROFILE", "FROM", "SPEC"), *map(_profile_row, site.profiles)])
    kernels = ", ".join(kernel.name for kernel in site.kernels if kernel.usable)
    yield table([("This machine:", machine_size(site.local)), ("Kernels:", kernels)])


def _batch_sections(system: SlurmSite, queue: str) -> Iterator[str]:
    head = (queue.upper(), "TIME LIMIT", "NODES", "LARGEST", "GPUS (FREE/ALL)")
    rows = [_partition_row(partition) for partition in system.partitions if partition.usable]
    closed = [f"{each.name}: {each.reason}" for each in system.partitions if not each.usable]
    yield table([head, *rows])
    if closed:
        yield "\n  ".join(["Not open to you:", *closed])
    if system.qos:
        head = ("QOS", "TIME LIMIT", "RUNNING JOBS", "QUEUED JOBS", "GPUS")
        yield table([head, *map(_qos_row, system.qos)])
    if system.accounts:
        accounts = [
            (each.name + _DEFAULT * each.default, ", ".join(each.qos)) for each in system.accounts
        ]
        yield table([("ACCOUNT", "QOS" if queue == "partition" else ""), *accounts])
    unknown = [f"The {part} could not be read. {why}" for part, why in system.unknown.items()]
    yield "\n".join([f"{_DEFAULT} is your default.", *unknown])


def _limit(seconds: int | None) -> str | None:
    return format_duration(seconds) if seconds else None


def _partition_row(partition: Partition) -> Sequence[object]:
    largest = max(partition.nodes, key=lambda size: (size.cores, size.memory_bytes), default=None)
    return (
        partition.name + _DEFAULT * partition.default,
        _limit(partition.max_walltime_seconds),
        sum(size.count for size in partition.nodes),
        largest and f"{count(largest.cores, 'core')}, {describe_bytes(largest.memory_bytes)}",
        ", ".join(f"{gpu.type or 'untyped'} {gpu.free}/{gpu.total}" for gpu in partition.gpus),
    )


def _qos_row(qos: Qos) -> Sequence[object]:
    name, time = qos.name + _DEFAULT * qos.default, _limit(qos.max_walltime_seconds)
    return name, time, qos.max_jobs, qos.max_submitted_jobs, qos.max_gpus


def _profile_row(profile: Profile) -> Sequence[object]:
    fields = ", ".join(f"{field} {value}" for field, value in profile.spec.model_dump().items())
    return profile.name, profile.source, fields


def machine_size(machine: Machine) -> str:
    models = ", ".join(dict.fromkeys(device.name for device in machine.gpu_devices))
    gpus = count(machine.gpus, "GPU") + (f" ({models})" if models else "")
    return f"{count(machine.cores, 'core')}, {describe_bytes(machine.memory_bytes)}, {gpus}"
