"""Read the `jobqueue` section of Dask's config: `slurm` as defaults, and named ones as profiles."""

import contextlib
from dataclasses import dataclass, field
from typing import Any

from ...dask_config import mapping
from ...model.errors import Invalid, Problem
from ...model.settings import Settings
from ...model.spec import Options
from ..layers import Layer
from ..profiles import profile_name
from . import jobqueue

_OTHER_QUEUES = ("pbs", "moab", "sge", "lsf", "oar", "htcondor", "local")
_KEYS_OF_OTHER_QUEUES = ("resource_spec", "ncpus", "mem", "use_stdin", "lsf_units", "disk")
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


def sections(config: object) -> dict[str, dict[str, Any]]:
    """The arguments in each section that may be for Slurm, by the section's name with `_`."""
    found = {}
    with contextlib.suppress(ValueError):
        for name, section in mapping(config).items():
            arguments = mapping(section) if isinstance(section, dict) else {}
            foreign = name in _OTHER_QUEUES or arguments.keys() & _KEYS_OF_OTHER_QUEUES
            if name == "slurm" or (arguments.keys() & jobqueue.KEYS and not foreign):
                found[name] = arguments
    return found


def usable(arguments: dict[str, Any]) -> dict[str, Any]:
    """The arguments, less a walltime that YAML has probably misread."""
    walltime = arguments.get("walltime")
    misread = isinstance(walltime, int) and walltime > _LARGEST_PLAIN_MINUTES
    return {key: value for key, value in arguments.items() if not (misread and key == "walltime")}


def _unused(arguments: dict[str, Any], settings: Settings) -> list[Problem]:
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
        if not (key in jobqueue.KEYS or made_up_for.get(key))
    ]


def _layer(name: str, given: dict[str, Any], settings: Settings, reading: Reading) -> Layer:
    arguments = usable(given)
    options, wrong, remarks = jobqueue.read_arguments(arguments)
    if arguments.keys() != given.keys():
        message = f"YAML reads it as the number {given['walltime']}. Put quotes round it: "
        wrong.append(Problem("walltime", f"{message}'12:00:00'."))
    unused = []
    for problem in (*wrong, *remarks, *_unused(arguments, settings)):
        key = str(problem.field)
        named = Problem(f"jobqueue.{name}.{key.replace('_', '-')}", problem.message)
        reading.problems.append(named)
        # What would have changed the job is said at each check too.
        if problem in wrong or key in (*jobqueue.DIRECTIVE_KEYS, *jobqueue.SKIP_KEYS):
            unused.append(Problem(jobqueue.field_of(key), str(named)))
    worked_out = options.threads_per_worker and not arguments.get("processes")
    tied = ("threads_per_worker", *(["workers_per_job"] if worked_out else []))
    if name == "slurm":
        return Layer(options, "Dask's jobqueue.slurm config", False, tied, tuple(unused))
    options = options.model_copy(update={"kind": "slurm"})
    return Layer(options, f"profile {name!r}", True, tied, tuple(unused))


def read_config(config: object, settings: Settings) -> Reading:
    """Read the section. A part that cannot be used is named, and costs only itself."""
    reading, found = Reading(), sections(config)
    try:
        mapping(mapping(config).get("slurm"))
    except ValueError as error:
        reading.problems.append(Problem("jobqueue.slurm", str(error)))
    for name in map(str, config) if isinstance(config, dict) else ():
        if name == "slurm":
            reading.defaults = _layer(name, found[name], settings, reading)
        elif arguments := found.get(name.replace("-", "_")):
            try:
                known_as = profile_name(name)
            except Invalid as error:
                reading.problems.append(Problem(f"jobqueue.{name[:80]!a}", error.message))
            else:
                reading.profiles[known_as] = _layer(name, arguments, settings, reading)
        elif name.replace("-", "_") in jobqueue.KEYS:
            message = "It is not used here. Indent it under slurm."
            reading.problems.append(Problem(f"jobqueue.{name}", message))
    return reading
