"""Read the `jobqueue` section of Dask's config: a system's as defaults, others as profiles."""

import contextlib
from collections.abc import Collection
from dataclasses import dataclass, field
from typing import Any

from ...dask_config import mapping
from ...model.errors import Invalid, Problem
from ...model.spec import Kind, Options
from ..layers import Dialect, Layer
from ..profiles import profile_name
from . import jobqueue

_STOCK_SECTIONS = ("slurm", "pbs", "moab", "sge", "lsf", "oar", "htcondor", "local")
#: Those that tell for which system a named section was written.
_TELLING_KEYS = {
    "job_cpu",
    "job_mem",
    "resource_spec",
    "ncpus",
    "mem",
    "use_stdin",
    "lsf_units",
    "disk",
}
# dask-jobqueue's own values, which its sample file holds and nobody has chosen.
_STOCK = {
    "name": ("dask-worker",),
    "death_timeout": (60,),
    "shebang": ("#!/usr/bin/env bash", "#!/bin/bash"),
    "worker_command": ("distributed.cli.dask_worker",),
}
_LARGEST_PLAIN_MINUTES = 599  # YAML reads an unquoted 10:00 as 600


@dataclass
class Reading:
    """What the section gives, and all in it that is not honoured."""

    defaults: Layer = field(default_factory=lambda: Layer(Options()))
    profiles: dict[str, Layer] = field(default_factory=dict)
    problems: list[Problem] = field(default_factory=list)


def source_of(kind: Kind) -> str:
    return f"Dask's jobqueue.{kind} config"


def sections(config: object, kind: Kind) -> dict[str, dict[str, Any]]:
    """The arguments in each section that may be for that system, by its name with `_`."""
    found = {}
    with contextlib.suppress(ValueError):
        for name, section in mapping(config).items():
            arguments = mapping(section) if isinstance(section, dict) else {}
            keys = jobqueue.keys_of(kind)
            foreign = name in _STOCK_SECTIONS or arguments.keys() & _TELLING_KEYS - keys
            if name == kind or (arguments.keys() & keys and not foreign):
                found[name] = arguments
    return found


def usable(arguments: dict[str, Any], kind: Kind) -> dict[str, Any]:
    """The arguments, less a walltime that YAML has probably misread for Slurm."""
    walltime = arguments.get("walltime")
    misread = kind == "slurm" and isinstance(walltime, int) and walltime > _LARGEST_PLAIN_MINUTES
    return {key: value for key, value in arguments.items() if not (misread and key == "walltime")}


def _unused(arguments: dict[str, Any], dialect: Dialect) -> list[Problem]:
    settings = dialect.settings
    made_up_for = {
        **dict.fromkeys(
            jobqueue.SKIP_KEYS, settings.memory_option != "mem" or settings.omit_options
        ),
        "shebang": "shell" in settings.model_fields_set,
        "log_directory": settings.log_directory,
    }
    return [
        Problem(key, jobqueue.why_unused(key))
        for key, value in arguments.items()
        if value and value not in _STOCK.get(key, ())
        if not (key in jobqueue.keys_of(dialect.kind) or made_up_for.get(key))
    ]


def _layer(name: str, given: dict[str, Any], dialect: Dialect, reading: Reading) -> Layer:
    arguments = usable(given, dialect.kind)
    options, wrong, remarks = jobqueue.read_arguments(arguments, dialect)
    if arguments.keys() != given.keys():
        message = f"YAML reads it as the number {given['walltime']}. Put quotes round it: "
        wrong.append(Problem("walltime", f"{message}'12:00:00'."))
    unused = []
    for problem in (*wrong, *remarks, *_unused(arguments, dialect)):
        key = str(problem.field)
        named = Problem(f"jobqueue.{name}.{key.replace('_', '-')}", problem.message)
        reading.problems.append(named)
        # What would have changed the job is said at each check too.
        if problem in wrong or key in (*jobqueue.DIRECTIVE_KEYS, *jobqueue.SKIP_KEYS):
            unused.append(Problem(jobqueue.field_of(key), str(named)))
    worked_out = options.threads_per_worker and not arguments.get("processes")
    tied = ("threads_per_worker", *(["workers_per_job"] if worked_out else []))
    if name == dialect.kind:
        return Layer(options, source_of(dialect.kind), False, tied, tuple(unused))
    options = options.model_copy(update={"kind": dialect.kind})
    return Layer(options, f"profile {name!r}", True, tied, tuple(unused))


def read_config(config: object, dialect: Dialect, taken: Collection[str] = ()) -> Reading:
    """Read it for one system. A part that cannot be used is named, and costs only itself.

    `taken` are the named sections that another system has.
    """
    kind = dialect.kind
    reading, found = Reading(), sections(config, kind)
    try:
        mapping(mapping(config).get(kind))
    except ValueError as error:
        reading.problems.append(Problem(f"jobqueue.{kind}", str(error)))
    for name in map(str, config) if isinstance(config, dict) else ():
        if name == kind:
            reading.defaults = _layer(name, found[name], dialect, reading)
        elif arguments := found.get(name.replace("-", "_")):
            try:
                known_as = profile_name(name)
            except Invalid as error:
                reading.problems.append(Problem(f"jobqueue.{name[:80]!a}", error.message))
            else:
                if known_as not in taken:
                    reading.profiles[known_as] = _layer(name, arguments, dialect, reading)
        elif name.replace("-", "_") in jobqueue.keys_of(kind):
            message = f"It is not used here. Indent it under {kind}."
            reading.problems.append(Problem(f"jobqueue.{name}", message))
    return reading
