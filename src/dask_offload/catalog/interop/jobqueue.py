"""Read dask-jobqueue's settings, from Dask's config or a pasted call, as spec fields.

Runs in the Jupyter server.
"""

import math
import re
import shlex
from collections.abc import Mapping
from typing import Any

from ...dask_config import mapping
from ...model.errors import Invalid, Problem
from ...model.settings import Settings
from ...model.spec import Options
from ...model.units import GIB, MIB, format_memory
from ...model.validation import parse
from ...slurm.directives import read_directives
from ...slurm.values import memory_limit
from ..layers import unfold

# Each field's keys. The first that is set counts: the new name, or the one that Slurm is sent.
_KEYS = {
    "cores": ("job_cpu", "cores"),
    "memory": ("job_mem", "memory"),
    "workers_per_job": ("processes",),
    "partition": ("queue",),
    "account": ("account", "project"),
    "walltime": ("walltime",),
    "python": ("python",),
    "interface": ("interface",),
    "local_directory": ("local_directory",),
    "prologue": ("job_script_prologue", "env_extra"),
    "directives": ("job_extra_directives", "job_extra"),
    "resources": ("worker_extra_args", "extra"),
    "scheduler_interface": ("scheduler_options",),
}
KEYS = frozenset(key for keys in _KEYS.values() for key in keys)
SKIP_KEYS = ("job_directives_skip", "header_skip")

_LARGEST_PLAIN_MINUTES = 599  # YAML reads an unquoted 10:00 as 600


def read_memory(key: str, value: Any) -> str:
    """Turn dask-jobqueue's `memory` or `job_mem` into a spec's text for memory."""
    from dask.utils import parse_bytes

    # job_mem goes to Slurm as it is. memory is Dask's, where GB is decimal.
    size = memory_limit(str(value)) if key == "job_mem" else parse_bytes(value)
    if not size or not MIB <= size < math.inf:
        raise ValueError(f"{value!r} is not a size with a unit, such as 16GB.")
    # dask-jobqueue asks Slurm for whole GiB of `memory`, from one GiB up.
    step = GIB if key == "memory" and size >= GIB else MIB
    return format_memory(math.ceil(size / step) * step)


def _lines(value: Any) -> list[str]:
    items = [value] if isinstance(value, str) else value
    if not isinstance(items, list | tuple):
        raise ValueError("It must be a list of lines.")
    return [line for item in items if item for line in str(item).splitlines() if line.strip()]


def _resources(arguments: Any, notes: list[str]) -> dict[str, str] | None:
    words = shlex.split(" ".join(_lines(arguments)))
    found: dict[str, str] = {}
    others = []
    while words:
        word = words.pop(0)
        option, _, value = word.partition("=")
        if option == "--resources":
            found.update(
                re.findall(r"([^\s,=]+)=([^\s,]+)", value or (words and words.pop(0)) or "")
            )
        else:
            others.append(word)
    if others:
        notes.append(f"Only --resources is used, and not {' '.join(others)}.")
    return found or None


def _convert(field: str, key: str, value: Any, notes: list[str]) -> Any:
    match field:
        case "memory":
            return read_memory(key, value)
        case "prologue" | "directives":
            return _lines(value)
        case "local_directory":  # pasted into a shell line there, so it may be in quotes
            return " ".join(shlex.split(str(value)))
        case "resources":
            return _resources(value, notes)
        case "scheduler_interface":
            if not isinstance(value, dict):
                raise ValueError("It must be a mapping.")
            if others := [str(name) for name in value if name != "interface"]:
                notes.append(f"Only interface is used, and not {', '.join(others)}.")
            return value.get("interface")
    return value


def _with_directives(fields: dict[str, Any], notes: list[str]) -> dict[str, Any]:
    """Let the directives override the fields, as dask-jobqueue does by writing them last."""
    reading = read_directives(fields["directives"])
    notes += reading.refusals
    rest = [str(directive) for directive in reading.rest]
    try:
        implied, shares = unfold(parse(Options, {**reading.fields, "directives": rest}))
    except Invalid as error:
        notes.append(f"They are not used. {error.message}")
        return {field: value for field, value in fields.items() if field != "directives"}
    replaced = {field for field, share in shares.items() if share.name != "mem"}
    kept = {field: value for field, value in fields.items() if field not in replaced}
    return {**kept, **implied, "directives": rest or None}


def read_arguments(arguments: Mapping[str, Any]) -> tuple[Options, list[Problem], list[Problem]]:
    """Read SLURMCluster's arguments.

    Returns the options, the arguments that are wrong, and those that are used only in part.
    """
    fields: dict[str, Any] = {}
    problems, remarks = [], []
    for field, keys in _KEYS.items():
        key = next((key for key in keys if arguments.get(key)), None)
        if key is None:
            continue
        notes: list[str] = []
        try:
            value = _convert(field, key, arguments[key], notes)
            parse(Options, {field: value})
            fields[field] = value
            if field == "directives":
                fields = _with_directives(fields, notes)
        except Invalid as error:
            problems += [Problem(key, problem.message) for problem in error.problems]
        except (ValueError, TypeError, AttributeError, OverflowError) as error:
            problems.append(Problem(key, str(error)))
        remarks += [Problem(key, note) for note in notes]
    return parse(Options, fields), problems, remarks


def read_config(section: object, settings: Settings) -> tuple[Options, list[Problem]]:
    """Read the `jobqueue` section of Dask's config as defaults for Slurm clusters."""
    try:
        arguments = mapping(mapping(section).get("slurm"))
    except ValueError as error:
        return Options(), [Problem("jobqueue.slurm", str(error))]
    problems = []
    walltime = arguments.get("walltime")
    if isinstance(walltime, int) and walltime > _LARGEST_PLAIN_MINUTES:
        del arguments["walltime"]
        message = f"YAML reads it as the number {walltime}. Put quotes round it: '12:00:00'."
        problems.append(Problem("walltime", message))
    if settings.memory_option == "mem" and not settings.omit_options:
        message = "It is not used. Set c.DaskOffload.omit_options or memory_option instead."
        problems += [Problem(key, message) for key in SKIP_KEYS if arguments.get(key)]
    options, wrong, remarks = read_arguments(arguments)
    # An option that the site meant for sbatch should not go missing in silence.
    wrong += [remark for remark in remarks if remark.field in _KEYS["directives"]]
    return options, [
        Problem(f"jobqueue.slurm.{problem.field}".replace("_", "-"), problem.message)
        for problem in (*problems, *wrong)
    ]
