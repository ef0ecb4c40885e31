"""Read sbatch options as sbatch would, tell which are really spec fields, and write a job's own."""

import math
import re
import shlex
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field

from ...model.settings import Settings
from ...model.spec import Resolved
from ...model.units import MIB, format_memory
from ..site import Directives, Per, Share
from .values import amount, format_time, memory_limit, parse_gpu_entry, whole

_SHORT = {
    "a": "array",
    "A": "account",
    "b": "begin",
    "B": "extra-node-info",
    "c": "cpus-per-task",
    "C": "constraint",
    "d": "dependency",
    "D": "chdir",
    "e": "error",
    "F": "nodefile",
    "G": "gpus",
    "h": "help",
    "H": "hold",
    "i": "input",
    "J": "job-name",
    "k": "no-kill",
    "L": "licenses",
    "m": "distribution",
    "M": "clusters",
    "n": "ntasks",
    "N": "nodes",
    "o": "output",
    "O": "overcommit",
    "p": "partition",
    "q": "qos",
    "Q": "quiet",
    "s": "oversubscribe",
    "S": "core-spec",
    "t": "time",
    "v": "verbose",
    "V": "version",
    "w": "nodelist",
    "W": "wait",
    "x": "exclude",
}
_SHORT_FLAGS = "hHkOQsvVW"

_NAMED = ("partition", "qos", "account", "constraint", "reservation")
_GPUS = ("gpus", "gpus-per-node", "gpus-per-task")
_ONLY_ONE = ("ntasks-per-node", "tasks-per-node")
MEMORY_OPTIONS: dict[str, Per] = {"mem": "job", "mem-per-cpu": "core", "mem-per-gpu": "gpu"}

_ONE_TASK = "a job is one task on each of its nodes. Use nodes, scaling or workers_per_job"
_REFUSED = {
    "job-name": "the name is how a cluster finds its jobs",
    "array": "jobs are submitted one by one. Use scaling for more of them",
    "requeue": "a job that ends is replaced by a new one",
    "wrap": "the job has to run Dask's workers. Put shell lines in prologue",
    "wait": "sbatch would not return until the job had ended",
    "ntasks-per-gpu": _ONE_TASK,
    **dict.fromkeys(("output", "error"), "job logs are kept where the panel can show them"),
    **dict.fromkeys(("chdir", "workdir"), "the folder is set for you. Put a cd line in prologue"),
    **dict.fromkeys(("parsable", "quiet"), "the job's id is read from what sbatch prints"),
    **dict.fromkeys(("test-only", "help", "usage", "version"), "no job would be submitted"),
    **dict.fromkeys(
        ("clusters", "cluster"),
        "the job could not be watched or cancelled. Set SLURM_CLUSTERS before Jupyter starts",
    ),
}
_UNDERSTOOD = (
    *(*_NAMED, *_GPUS, *_ONLY_ONE, *MEMORY_OPTIONS, *_REFUSED),
    *("nodes", "ntasks", "time", "gres", "cpus-per-task", "cpus-per-gpu"),
)


def quote(value: str) -> str:
    """Quote a value for an `#SBATCH` line.

    There, a backslash escapes inside any quotes, and `#` ends the line.
    """
    if re.fullmatch(r"[\w@%+=:,./-]+", value, re.ASCII):
        return value
    return '"' + re.sub(r'(["\\])', r"\\\1", value) + '"'


@dataclass(frozen=True)
class Directive:
    """One sbatch option, with its value if it has one."""

    name: str  # the long one, without dashes
    value: str | None = None

    def __str__(self) -> str:
        return f"--{self.name}" if self.value is None else f"--{self.name}={quote(self.value)}"


WHOLE_NODE = Directive("mem", "0")


def long_name(option: str) -> str:
    """`nodes`, for `-N`, `--nodes` and `nodes` alike."""
    name = option.strip().lstrip("-").rstrip("=")
    return _SHORT.get(name, name)


def _unabbreviated(name: str) -> str:
    """The full name of an option. sbatch takes any unique beginning of an option, so `--job=x`
    would rename the job.
    """
    candidates = [known for known in _UNDERSTOOD if known.startswith(name)]
    if name in candidates or not candidates:
        return name
    if len(candidates) > 1:
        raise ValueError(f"--{name} could mean --{' or --'.join(candidates)}. Write it in full.")
    return candidates[0]


def _options_in(word: str) -> Iterator[Directive]:
    if match := re.fullmatch(r"--([a-z][a-z0-9-]*)(?:=(.*))?", word):
        yield Directive(_unabbreviated(match[1]), match[2])
        return
    match = re.fullmatch(rf"-(?=.)([{_SHORT_FLAGS}]*)(?:([{''.join(_SHORT)}])(.*))?", word)
    if not match:
        raise ValueError(f"{word[:80]!r} is not an sbatch option. Write it like --exclusive.")
    yield from (Directive(_SHORT[letter]) for letter in match[1])
    if match[2]:
        yield Directive(_SHORT[match[2]], match[3].removeprefix("=") or None)


def _parse_line(line: str, found: list[Directive]) -> None:
    """sbatch reads all its lines as one, so a line may begin with the last option's value."""
    try:
        words = shlex.split(line.strip().removeprefix("#SBATCH"), comments=True)
    except ValueError:
        raise ValueError(f"{line[:80]!r} has an open quote or ends in a backslash.") from None
    for word in words:
        if found and found[-1].value is None and not word.startswith("-"):
            found[-1] = Directive(found[-1].name, word)
        else:
            found.extend(_options_in(word))


def parse_directives(line: str) -> list[Directive]:
    """The options on one line, with or without `#SBATCH`. Raises ValueError."""
    found: list[Directive] = []
    _parse_line(line, found)
    return found


@dataclass
class Reading:
    """Directives sorted into spec fields, options that are passed on, and refusals."""

    fields: dict[str, object] = field(default_factory=dict)
    rest: list[Directive] = field(default_factory=list)  # what no field stands for
    refusals: list[str] = field(default_factory=list)

    def _set(self, name: str, value: object, directive: Directive) -> None:
        if self.fields.setdefault(name, value) != value:
            raise ValueError(f"{directive} conflicts with an earlier directive. Keep one of them.")

    def _set_gpus(self, entry: str, directive: Directive) -> None:
        gpus = parse_gpu_entry(entry)
        if gpus is None:
            raise ValueError(f"{directive} names no GPUs. Use the fields gpu_type and gpus.")
        self._set("gpus", gpus[1], directive)
        if gpus[0]:
            self._set("gpu_type", gpus[0], directive)

    def _add_memory(self, directive: Directive, value: str) -> None:
        size = amount(value, MIB)
        if size is None:
            raise ValueError(f"{directive} is not a size. Write it like 16G.")
        if directive.name != "mem":  # the total depends on fields that are not known yet
            self.rest.append(directive)
        elif size:
            self._set("memory", format_memory(-(-size // MIB) * MIB), directive)
        else:
            self.rest.append(WHOLE_NODE)

    def _set_nodes(self, directive: Directive, value: str) -> None:
        least, _, most = value.partition("-")
        if not whole(least) or most not in ("", least):
            raise ValueError(f"{directive} is not one number of nodes. Write it like --nodes=2.")
        self._set("nodes", whole(least), directive)

    def _for_each_node(self, directive: Directive, value: str) -> str:
        """The part of a whole job's --gpus that one node has."""
        kind, colon, number = value.rpartition(":")
        each, rest = divmod(whole(number) or 0, self._nodes)
        if rest:
            raise ValueError(f"{directive} is not the same for each of {self._nodes} nodes.")
        return f"{kind}{colon}{each}" if each else value

    @property
    def _nodes(self) -> int:
        return int(str(self.fields.get("nodes", 1)))

    def add(self, directive: Directive) -> None:
        """Sort one more directive in, --nodes before others. Raises ValueError if it is refused."""
        name, value = directive.name, directive.value
        if name in _REFUSED:
            raise ValueError(f"--{name} cannot be set: {_REFUSED[name]}.")
        if name not in _UNDERSTOOD:
            self.rest.append(directive)
        elif not value:
            raise ValueError(f"--{name} needs a value.")
        elif name == "nodes":
            self._set_nodes(directive, value)
        elif name in (*_ONLY_ONE, "ntasks"):
            if whole(value) not in (1, self._nodes if name == "ntasks" else 1):
                raise ValueError(f"{directive} cannot be set: {_ONE_TASK}.")
        elif name in _NAMED:
            self._set(name, value, directive)
        elif name == "time":
            self._set("walltime", value, directive)
        elif name in MEMORY_OPTIONS:
            self._add_memory(directive, value)
        elif name in _GPUS:
            each = self._for_each_node(directive, value) if name == "gpus" else value
            self._set_gpus(f"gpu:{each}", directive)
        elif name == "gres":
            for entry in value.split(","):
                if entry.split(":")[0] == "gpu":
                    self._set_gpus(entry, directive)
                else:
                    self.rest.append(Directive("gres", entry))
        elif not whole(value):
            raise ValueError(f"{directive} is not a number of cores.")
        elif name == "cpus-per-task":
            self._set("cores", whole(value), directive)
        else:
            self.rest.append(directive)


def read_directives(lines: Iterable[str], last_wins: bool = False) -> Reading:
    """Sort the lines of a spec's `directives`, collecting refusals instead of raising.

    With `last_wins`, an option replaces an earlier one of its name, as it does for sbatch.
    """
    reading = Reading()
    found: list[Directive] = []
    for line in lines:
        try:
            _parse_line(line, found)
        except ValueError as error:
            reading.refusals.append(str(error))
    counted = {each.name: each for each in found}.values() if last_wins else found
    for directive in sorted(counted, key=lambda each: each.name != "nodes"):
        try:
            reading.add(directive)
        except ValueError as error:
            reading.refusals.append(str(error))
    return reading


def sort_directives(lines: Sequence[str], last_wins: bool = False) -> Directives:
    """`read_directives`, in the terms of any batch system."""
    reading, shares, rest = read_directives(lines, last_wins), [], []
    for each in reading.rest:
        if each.name == "cpus-per-gpu":
            shares.append(Share(str(each), "cores", "gpu", int(each.value or "")))
        elif per := MEMORY_OPTIONS.get(each.name):  # a --mem that is left is that of a whole node
            shares.append(Share(str(each), "memory", per, memory_limit(each.value or "") or 0))
        else:
            rest.append(str(each))
    return Directives(reading.fields, shares, rest, reading.refusals)


def _memory(resolved: Resolved, settings: Settings) -> list[Directive]:
    option = settings.memory_option
    if resolved.memory is None or option == "none":
        return []
    if option == "mem-per-gpu" and not resolved.gpus:
        option = "mem-per-cpu"
    shares = {"mem": 1, "mem-per-cpu": resolved.cores, "mem-per-gpu": resolved.gpus}[option]
    return [Directive(option, f"{math.ceil(resolved.memory / MIB / shares)}M")]


def _generic_resources(resolved: Resolved, settings: Settings, gres: list[str]) -> list[Directive]:
    """The options for GPUs and other generic resources. sbatch keeps only the last --gres, so the
    GPUs share one with the user's other resources.
    """
    kind = f"{resolved.gpu_type}:" if resolved.gpu_type else ""
    gpus, own = f"{kind}{resolved.gpus}", []
    if resolved.gpus and settings.gpu_option == "gres":
        gres = [f"gpu:{gpus}", *gres]
    elif resolved.gpus and settings.gpu_option == "gpus" and resolved.nodes > 1:
        in_all = Directive("gpus", f"{kind}{resolved.nodes * resolved.gpus}")
        own = [in_all, Directive("gpus-per-node", gpus)]  # or Slurm may spread them unevenly
    elif resolved.gpus:
        own = [Directive(settings.gpu_option, gpus)]
    return [*own, Directive("gres", ",".join(gres))] if gres else own


def job_directives(resolved: Resolved, settings: Settings) -> list[Directive]:
    """The sbatch options for one job, less those that the site's settings omit."""
    extra = [found for line in resolved.directives for found in parse_directives(line)]
    own_memory = any(directive.name in MEMORY_OPTIONS for directive in extra)
    named = {
        "time": format_time(resolved.walltime) if resolved.walltime else None,
        "partition": resolved.partition,
        "qos": resolved.qos,
        "account": resolved.account,
        "constraint": resolved.constraint,
        "reservation": resolved.reservation,
    }
    gres = [directive.value for directive in extra if directive.name == "gres" and directive.value]
    directives = [
        Directive("nodes", str(resolved.nodes)),
        Directive("ntasks", str(resolved.nodes)),
        *([Directive("ntasks-per-node", "1")] if resolved.nodes > 1 else []),
        Directive("cpus-per-task", str(resolved.cores)),
        *([] if own_memory else _memory(resolved, settings)),
        *_generic_resources(resolved, settings, gres),
        *(Directive(name, value) for name, value in named.items() if value),
        *(directive for directive in extra if directive.name != "gres"),
    ]
    omitted = {long_name(option) for option in settings.omit_options}
    return [directive for directive in directives if directive.name not in omitted]


def sbatch_options(resolved: Resolved, settings: Settings) -> list[str]:
    """The text after each `#SBATCH `."""
    return [str(directive) for directive in job_directives(resolved, settings)]
