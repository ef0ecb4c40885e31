"""Turn merged options into a `Resolved`, computing the fields that are still unset. Pure."""

import math
from collections.abc import Iterable
from typing import Any

from ..batch.site import Share
from ..model.errors import Invalid
from ..model.fields import parse_idle_limit, parse_release_after
from ..model.site import Machine
from ..model.spec import (
    BATCH_ONLY,
    LIVE_FIELDS,
    SHORTEST_AUTO_RELEASE,
    Adaptive,
    Fixed,
    Kind,
    Options,
    Resolved,
    Spec,
)
from ..model.units import (
    GIB,
    MIB,
    MINUTE,
    describe_bytes,
    format_memory,
    parse_memory,
    parse_walltime,
)
from ..model.validation import parse

DEFAULT_WALLTIME = 30 * MINUTE


def dask_split(cores: int) -> int:
    """The number of workers that Dask would make of so many cores."""
    if cores <= 4:
        return cores
    return next(n for n in range(1, cores + 1) if cores % n == 0 and n * n >= cores)


def _as_given(options: Options, fields: Iterable[str]) -> dict[str, Any]:
    return {field: value for field in fields if (value := getattr(options, field)) is not None}


def fixed_release_after(options: Options, kind: Kind, gpus: int) -> int | None:
    """None where it is automatic, which is the default for GPUs of a batch system."""
    usual = "auto" if kind != "local" and gpus else "5m"
    return parse_release_after(options.release_after or usual)


def live_fields(options: Options, kind: Kind, gpus: int) -> dict[str, Any]:
    """The resolved values of the fields that may change while a cluster runs."""
    usual = Adaptive(maximum=1) if kind != "local" else Fixed(jobs=1)
    release_after = fixed_release_after(options, kind, gpus)
    return {
        **{field: Resolved.model_fields[field].default for field in LIVE_FIELDS},
        **_as_given(options, LIVE_FIELDS),
        "scaling": options.scaling or usual,
        "release_after": SHORTEST_AUTO_RELEASE if release_after is None else release_after,
        "stop_after": parse_idle_limit(options.stop_after or "1h"),
    }


def _resolved(spec: Spec, options: Options, kind: Kind, **fields: Any) -> Resolved:
    """A field that is not computed here or in `fields` is copied from the options as it is."""
    cores, threads = fields["cores"], options.threads_per_worker
    split = max(1, cores // threads) if threads else dask_split(cores)
    usual_workers = 1 if options.resources else fields["gpus"] or split
    applicable = [f for f in Options.model_fields if kind != "local" or f not in BATCH_ONLY]
    computed: dict[str, Any] = {
        "name": spec.name,
        "kind": kind,
        "profile": spec.profile,
        "pools": {},  # each is resolved on its own
        "workers_per_job": options.workers_per_job or usual_workers,
        "scheduler_interface": options.scheduler_interface or options.interface,
    }
    live = live_fields(options, kind, fields["gpus"])
    return Resolved(**(_as_given(options, applicable) | computed | live | fields))


def resolve_local(spec: Spec, options: Options, machine: Machine) -> Resolved:
    """Resolve a Local cluster, sized by default to this machine."""
    cores = options.cores or machine.cores
    # As in LocalCluster, part of the cores comes with that part of the memory.
    share = machine.memory_bytes * min(cores, machine.cores) // machine.cores
    share -= share % (GIB // 4 if share > GIB else MIB)  # a figure that reads well
    return _resolved(
        spec,
        options,
        "local",
        cores=cores,
        memory=parse_memory(options.memory) if options.memory else max(share, MIB),
        gpus=options.gpus or 0,
        walltime=parse_walltime(options.walltime) if options.walltime else None,
    )


def _conflict(share: Share, field: str, makes: object, given: object) -> Invalid:
    message = f"{share.text} makes {makes}, but {field} is {given}. Keep one."
    return Invalid.at("directives", message)


def _within_bounds(share: Share, **total: object) -> None:
    try:
        parse(Options, total)
    except Invalid as error:
        raise Invalid.at("directives", f"{share.text} makes too much. {error}") from None


def _per_gpu(share: Share, gpus: int) -> int:
    if not gpus:
        raise Invalid.at("directives", f"{share.text} needs a GPU. Ask for one, or drop it.")
    return gpus


def _cores(options: Options, share: Share | None, gpus: int, per_gpu: int | None) -> int:
    if share:
        cores = share.amount * _per_gpu(share, gpus)
        _within_bounds(share, cores=cores)
        if options.cores not in (None, cores):
            raise _conflict(share, "cores", cores, options.cores)
        return cores
    if options.cores:
        return options.cores
    if per_gpu and gpus:
        return per_gpu * gpus
    return (options.workers_per_job or gpus or 1) * (options.threads_per_worker or 1)


def _memory(options: Options, share: Share | None, cores: int, gpus: int) -> int | None:
    given = parse_memory(options.memory) if options.memory else None
    if not share or not share.amount:  # on a whole node, `memory` is only Dask's limit
        return given
    units = cores if share.per == "core" else _per_gpu(share, gpus)
    total = math.ceil(share.amount / MIB) * MIB * units
    _within_bounds(share, memory=format_memory(total))
    if given not in (None, total):
        raise _conflict(share, "memory", describe_bytes(total), options.memory)
    return total


def resolve_batch(
    spec: Spec,
    kind: Kind,
    shares: dict[str, Share],
    options: Options,
    cores_per_gpu: int | None,
    longest: int | None,
) -> Resolved:
    """Resolve a batch system's cluster.

    `cores_per_gpu` is the partition's default, and `longest` its time limit. Raises Invalid.
    """
    gpus = options.gpus or 0
    cores = _cores(options, shares.get("cores"), gpus, cores_per_gpu)
    walltime = min(DEFAULT_WALLTIME, longest or DEFAULT_WALLTIME)
    if options.walltime:
        walltime = parse_walltime(options.walltime)
    # A memory option that the user picked is sent as it is: the site may insist on that one.
    own_memory = [shares["memory"].text] if "memory" in shares else []
    return _resolved(
        spec,
        options,
        kind,
        cores=cores,
        memory=_memory(options, shares.get("memory"), cores, gpus),
        gpus=gpus,
        walltime=math.ceil(walltime / MINUTE) * MINUTE,
        directives=[*own_memory, *(options.directives or [])],
    )
