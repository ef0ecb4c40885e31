"""Read dask-jobqueue's settings, from its config or a pasted call, as spec fields."""

import itertools
import math
import re
import shlex
from collections.abc import Callable, Mapping
from typing import Any

from ...batch.slurm.values import memory_limit
from ...model.errors import Invalid, Problem
from ...model.spec import Kind, Options
from ...model.units import GIB, MIB, format_memory
from ...model.validation import parse
from ..layers import SLURM, Dialect, unfold
from ..resolve import dask_split
from . import other_queues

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
DIRECTIVE_KEYS = _KEYS["directives"]
SKIP_KEYS = ("job_directives_skip", "header_skip")

_MOST_WORKERS = 512  # of a spec
_SETTINGS_INSTEAD = {
    **dict.fromkeys(SKIP_KEYS, "omit_options or memory_option"),
    "shebang": "shell",
    "log_directory": "log_directory",
}


def keys_of(kind: Kind) -> frozenset[str]:
    """The arguments that are read for one system."""
    if kind == "slurm":
        return KEYS
    return KEYS - {"job_cpu", "job_mem"} | other_queues.OWN_KEYS[kind]


def field_of(key: str) -> str | None:
    """The field of a spec that an argument stands for, if any."""
    return next((field for field, keys in _KEYS.items() if key in keys), None)


def why_unused(key: str) -> str:
    """What to say of an argument that is not among `KEYS`."""
    if key in _SETTINGS_INSTEAD:
        return f"It is not used. Set c.DaskOffload.{_SETTINGS_INSTEAD[key]} instead."
    return "A spec has no such setting."


def read_memory(key: str, value: Any, rounded: Callable[[float], int] | None = None) -> str:
    """Turn dask-jobqueue's `memory` or `job_mem` into a spec's text for memory."""
    from dask.utils import parse_bytes

    # job_mem goes to Slurm as it is. memory is Dask's, where GB is decimal.
    size = memory_limit(str(value)) if key == "job_mem" else parse_bytes(value)
    if not size or not MIB <= size < math.inf:
        raise ValueError(f"{value!r} is not a size with a unit, such as 16GB.")
    if rounded:
        return format_memory(rounded(size))
    # dask-jobqueue asks Slurm for whole GiB of `memory`, from one GiB up.
    step = GIB if key == "memory" and size >= GIB else MIB
    return format_memory(math.ceil(size / step) * step)


def _lines(value: Any) -> list[str]:
    if isinstance(value, dict) and all(each is None for each in value.values()):
        value = list(value)  # YAML's {-C ampere}, of which dask-jobqueue takes the keys
    items = [value] if isinstance(value, str) else value
    if not isinstance(items, list | tuple) or any(isinstance(i, list | dict) for i in items):
        raise ValueError("It must be a list of lines. In YAML, put quotes round one with a ': '.")
    texts = (str(item) for item in items if item is not None)
    return [line for text in texts for line in text.splitlines() if line.strip()]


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


def _header_in(prologue: list[str], kind: Kind) -> list[str]:
    """dask-jobqueue writes the prologue right under the header, so it is read as part of it."""
    comments = itertools.takewhile(lambda line: line.lstrip().startswith("#"), prologue)
    return [line for line in comments if line.startswith(other_queues.PREFIXES[kind])]


def _with_directives(
    fields: dict[str, Any], lines: list[str], notes: list[str], dialect: Dialect
) -> dict[str, Any]:
    """Let the directives override the fields, as dask-jobqueue does by writing them last."""
    reading = dialect.read(lines, last_wins=True)
    notes += reading.refusals
    rest = [*(share.text for share in reading.shares), *reading.rest]
    try:
        implied, shares = unfold(parse(Options, {**reading.fields, "directives": rest}), dialect)
    except Invalid as error:
        notes.append(f"They are not used. {error.message}")
        return {field: value for field, value in fields.items() if field != "directives"}
    replaced = {field for field, share in shares.items() if share.per != "job"}
    kept = {field: value for field, value in fields.items() if field not in replaced}
    return {**kept, **implied, "directives": rest or None}


def _threads(fields: dict[str, Any], cores: int) -> dict[str, int]:
    """There `cores` counts tasks, whatever `job_cpu` or a directive asks of Slurm."""
    if fields.get("cores") == cores:
        return {}
    workers = parse(Options, fields).workers_per_job or dask_split(cores)
    workers = min(workers, _MOST_WORKERS)
    return {"workers_per_job": workers, "threads_per_worker": max(1, cores // workers)}


def read_arguments(
    arguments: Mapping[str, Any], dialect: Dialect = SLURM
) -> tuple[Options, list[Problem], list[Problem]]:
    """Read the arguments of one system's cluster class.

    Returns the options, the arguments that are wrong, and those that are used only in part.
    """
    kind = dialect.kind
    given = {key: value for key, value in arguments.items() if value and key in keys_of(kind)}
    whole_node = kind == "slurm" and str(arguments.get("job_mem")) == "0"
    if whole_node:
        given.pop("job_mem", None)
    values: dict[str, Any] = {}  # by key
    header, problems = other_queues.take_header(given, dialect)
    remarks, rounded = [], other_queues.rounding(kind, given)
    for field, keys in _KEYS.items():
        for key in filter(given.__contains__, keys):
            notes: list[str] = []
            try:
                if field == "memory":
                    value = read_memory(key, given[key], rounded)
                else:
                    value = _convert(field, key, given[key], notes)
                values[key] = getattr(parse(Options, {field: value}), field)
            except Invalid as error:
                problems += [Problem(key, problem.message) for problem in error.problems]
            except (ValueError, TypeError, AttributeError, OverflowError) as error:
                problems.append(Problem(key, str(error)))
            if field not in ("cores", "memory") and key != keys[0] and keys[0] in given:
                notes = [f"It is not used, since {keys[0]} is set too."]
            remarks += [Problem(key, note) for note in notes]
    first = {field: next(filter(given.__contains__, keys), "") for field, keys in _KEYS.items()}
    fields = {field: values[key] for field, key in first.items() if key in values}
    lines = [*header, *fields.get("directives", []), *_header_in(fields.get("prologue", []), kind)]
    remarks += other_queues.differences(given, fields, lines, dialect)
    if lines or whole_node:
        notes = []
        fields = _with_directives(fields, ["--mem=0"] * whole_node + lines, notes, dialect)
        remarks += [Problem(first["directives"] or first["prologue"], note) for note in notes]
    if "cores" in values:
        fields |= _threads(fields, values["cores"])
    return parse(Options, fields), problems, remarks
