"""Read dask-labextension's config: its factory as a profile, and `initial` as clusters."""

import contextlib
import math
import re
import unicodedata
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

from ...dask_config import mapping
from ...model.errors import Invalid, Problem
from ...model.settings import Definition, Settings
from ...model.spec import Kind, Options, Scaling
from ...model.systems import SYSTEMS
from ...model.units import listing
from ...model.validation import parse
from ..layers import Dialect
from ..machine import read_machine
from ..resolve import dask_split
from .jobqueue import read_memory
from .slurmcluster import KINDS, read_call, read_scaling

PROFILE = "dask-labextension"

_PACKAGES = {
    "LocalCluster": ("dask.distributed", "distributed"),
    **dict.fromkeys(KINDS, ("dask_jobqueue",)),
}
_LOCAL_FIELDS = {
    "threads_per_worker": "cores",
    "memory_limit": "memory",
    **{name: name for name in ("resources", "env", "local_directory", "interface")},
}
_BOUNDS = ("minimum", "maximum", "minimum_jobs", "maximum_jobs")


@dataclass
class Reading:
    """The profiles and clusters found in the config, and the problems with it."""

    profiles: dict[str, Options] = field(default_factory=dict)
    clusters: dict[str, Definition] = field(default_factory=dict)
    problems: list[Problem] = field(default_factory=list)

    def name(self, key: str, message: str) -> None:
        """Record a problem with one key of the config."""
        self.problems.append(Problem(f"labextension.{key}".rstrip("."), message))

    @contextlib.contextmanager
    def naming_faults(self, key: str) -> Iterator[None]:
        """Record an error in the block as a problem with `key`, instead of raising it."""
        try:
            yield
        except Invalid as error:
            self.name(key, " ".join(problem.message for problem in error.problems))
        except (ValueError, TypeError, OverflowError) as error:
            self.name(key, str(error))


@dataclass(frozen=True)
class _Factory:
    name: str
    fields: dict[str, Any]
    workers_per_job: int
    most_jobs: int  # for an `adapt` that has no maximum
    first_workers: Any  # what a new cluster has when it is not scaled


def _local(arguments: dict[str, Any], reading: Reading) -> _Factory:
    """Read LocalCluster's arguments.

    A job is one worker here, since LocalCluster sizes and counts those.
    """
    fields: dict[str, Any] = {"kind": "local", "workers_per_job": 1}
    workers = arguments.pop("n_workers", None)
    for key, value in arguments.items():
        if value in (None, "auto") or (key, value) == ("processes", True):
            continue
        with reading.naming_faults(f"factory.kwargs.{key}"):
            if key not in _LOCAL_FIELDS:
                raise ValueError("A spec has no such setting.")
            given = {_LOCAL_FIELDS[key]: read_memory(key, value) if "memory" in key else value}
            fields |= parse(Options, given).model_dump()
    cores = read_machine().cores
    usual_workers = workers if isinstance(workers, int) and workers > 0 else dask_split(cores)
    fitting = max(1, cores // fields.setdefault("cores", math.ceil(cores / usual_workers)))
    return _Factory("LocalCluster", fields, 1, fitting, fitting if workers is None else workers)


def _batch(
    arguments: dict[str, Any], usual: Options, dialect: Dialect, jobqueue: object, reading: Reading
) -> _Factory:
    fields, unhonoured = read_call(arguments, jobqueue, dialect)
    for problem in unhonoured:
        reading.name(f"factory.kwargs.{problem.field}", problem.message)
    if usual.workers_per_job:
        fields.setdefault("workers_per_job", usual.workers_per_job)
    cores = fields.get("cores", usual.cores or 1)
    workers = fields.setdefault("workers_per_job", dask_split(cores))
    first = arguments.get("n_workers") or None
    name, max_jobs = SYSTEMS[dialect.kind].cluster_class, dialect.settings.max_jobs
    return _Factory(name, fields, workers, max_jobs, first)


def _factory_call(given: dict[str, Any], reading: Reading) -> tuple[str, dict[str, Any]]:
    module, name = str(given.get("module", "dask.distributed")), given.get("class", "LocalCluster")
    if not any(f"{module}.".startswith(f"{package}.") for package in _PACKAGES.get(name, ())):
        raise ValueError(
            f"{module}.{name} is none of {listing(_PACKAGES, 'and')}, so this config is not "
            "used. Keep dask-labextension for such clusters."
        )
    if given.get("args"):
        reading.name("factory.args", "They are not used. Give them by name, in kwargs.")
    return name, mapping(given.get("kwargs"))


def _scaling(
    factory: _Factory, default: dict[str, Any], own: dict[str, Any], key: str, reading: Reading
) -> Scaling | None:
    """Read an entry's scaling.

    As in dask-labextension, `adapt` is merged with the default's, and beats `workers`.
    """
    given = default | own
    if not given.get("adapt"):
        workers = given.get("workers")
        workers = factory.first_workers if workers is None else workers
        if workers is None:
            return None
        return read_scaling("scale", {"n": workers}, factory.workers_per_job)
    for other in mapping(own.get("adapt")).keys() - _BOUNDS:
        reading.name(f"{key}.adapt.{other}", "It is not used. Only the minimum and maximum are.")
    bounds = mapping(default.get("adapt")) | mapping(own.get("adapt"))
    if bounds.get("maximum_jobs", bounds.get("maximum")) in (None, math.inf):
        least = bounds.get("minimum_jobs") or (bounds.get("minimum") or 0) / factory.workers_per_job
        bounds["maximum_jobs"] = max(factory.most_jobs, math.ceil(least))
    return read_scaling("adapt", bounds, factory.workers_per_job)


def _cluster_name(given: object, fallback: str) -> str:
    """Letters lose their accents, whether an editor saved each as one character or as two."""
    parts = unicodedata.normalize("NFKD", str(given or ""))
    plain = "".join(part for part in parts if not unicodedata.combining(part))
    return re.sub(r"[^A-Za-z0-9._-]+", "-", plain).strip("._-")[:64] or fallback


def _read(config: dict[str, Any], factory: _Factory, reading: Reading) -> None:
    default, scaling = {}, None
    with reading.naming_faults("default"):
        scaling = _scaling(factory, {}, mapping(config.get("default")), "default", reading)
        default = mapping(config.get("default"))
    reading.profiles[PROFILE] = parse(Options, {**factory.fields, "scaling": scaling})
    initial = config.get("initial") or []
    if not isinstance(initial, list):
        reading.name("initial", "It must be a list.")
        return
    for index, entry in enumerate(initial):
        with reading.naming_faults(key := f"initial.{index}"):
            own = mapping(entry)
            name = _cluster_name(own.get("name"), f"{factory.name}-{index + 1}")
            if name.lower() in map(str.lower, reading.clusters):
                raise ValueError(f"An earlier cluster is named {name} too. Rename one.")
            scaling = _scaling(factory, default, own, key, reading)
            # Whole, and not through the profile, so that it outlives the config.
            fields = {**factory.fields, "scaling": scaling, "start": True}
            reading.clusters[name] = parse(Definition, fields)


def read_config(
    section: object, site: Callable[[Kind], Options], settings: Settings, jobqueue: object = None
) -> Reading:
    """Read the `labextension` section of Dask's config.

    `jobqueue` is that section of it, and `site` gives the defaults that it has for a kind.
    """
    reading, config = Reading(), {}
    with reading.naming_faults(""):
        config = mapping(section)
    if config:
        with reading.naming_faults("factory"):
            name, arguments = _factory_call(mapping(config.get("factory")), reading)
            if name == "LocalCluster":
                _read(config, _local(arguments, reading), reading)
            else:
                dialect = Dialect(KINDS[name], settings)
                factory = _batch(arguments, site(dialect.kind), dialect, jobqueue, reading)
                _read(config, factory, reading)
    return reading
