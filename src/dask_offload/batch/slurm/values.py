"""Read and write Slurm's forms of sizes, times, GPUs, host lists and node states.

What cannot be read is skipped.
"""

import math
import re
from collections.abc import Collection
from fractions import Fraction

from ...model.units import DAY, HOUR, MIB, MINUTE, parse_slurm_time

#: Amounts by Slurm's name for the resource: `cpu`, `mem` (in bytes), `gres/gpu`, `gres/gpu:a100`.
Tres = dict[str, int]

#: GPU counts by type. "" stands for GPUs that the site gives no type.
Gpus = dict[str, int]

_MOST_RANGES = 4  # in one host's name
_NOTHING = {"", "(null)", "n/a", "n/s", "none", "unknown"}
_AMOUNT = re.compile(r"(\d{1,18}(?:\.\d{1,18})?)(?:([KMGTP])B?)?", re.IGNORECASE | re.ASCII)
_GRES_COUNT = re.compile(r"\d{1,18}[KMGTP]?", re.ASCII)
_ANNOTATION = re.compile(r"(?<!:)\([^()]*\)")  # after a colon it is the type `(null)`
_MIG = re.compile(r"\dg\.\d+gb", re.IGNORECASE)
_NODE_OUT = re.compile(r"drain|down|fail|maint|reboot|inval|future|unknown|error|not_resp|[*$^]")
_POWER_SAVING = re.compile(r"power(?:ed|ing)?_down")


def text_or_none(text: str) -> str | None:
    """The trimmed text, or None for Slurm's ways to write "nothing"."""
    return None if text.strip().lower() in _NOTHING else text.strip()


def names(text: str) -> tuple[str, ...]:
    """The items of a comma-separated list."""
    return tuple(name for name in (text_or_none(text) or "").split(",") if name)


def whole(text: str) -> int | None:
    """The text as a whole number, or None if it is not one."""
    return int(text) if re.fullmatch(r"\d{1,18}", text, re.ASCII) else None


def amount(text: str, unit: int = 1) -> int | None:
    """A number with an optional binary suffix. `unit` is what a bare number counts."""
    match = _AMOUNT.fullmatch(text)
    if not match:
        return None
    scale = 1024 << 10 * "KMGTP".index(match[2].upper()) if match[2] else unit
    return math.ceil(Fraction(match[1]) * scale)


def memory_limit(text: str) -> int | None:
    """Bytes. None for `UNLIMITED`, and for 0, which means the same."""
    return amount(text, MIB) or None


def time_limit(text: str) -> int | None:
    """Seconds. None for `UNLIMITED`, an empty field and Slurm's other words."""
    return parse_slurm_time(text.strip())


def format_time(seconds: int) -> str:
    days, seconds = divmod(seconds, DAY)
    clock = f"{seconds // HOUR:02}:{seconds % HOUR // MINUTE:02}:{seconds % MINUTE:02}"
    return f"{days}-{clock}" if days else clock


def parse_tres(text: str) -> Tres:
    """Read a list of Slurm's trackable resources, such as `cpu=4,mem=8G`."""
    pairs = (item.partition("=") for item in names(text))
    amounts = {name: amount(value, MIB if name == "mem" else 1) for name, _, value in pairs}
    return {name: value for name, value in amounts.items() if value is not None}


def parse_gpu_entry(entry: str) -> tuple[str, int] | None:
    """The type and count in `gpu[:type][:no_consume][:count]`; None for any other resource."""
    name, *parts = (part for part in entry.strip().split(":") if part != "no_consume")
    count = amount(parts.pop()) if parts and _GRES_COUNT.fullmatch(parts[-1]) else 1
    if name != "gpu" or len(parts) > 1 or count is None:
        return None
    gpu_type = "" if parts in ([], ["(null)"]) else parts[0]
    return None if "(" in gpu_type or ")" in gpu_type else (gpu_type, count)


def parse_gpus(gres: str) -> Gpus:
    """The GPUs in a node's Gres or GresUsed."""
    gpus: Gpus = {}
    for entry in _ANNOTATION.sub("", gres).split(","):
        gpu_type, count = parse_gpu_entry(entry) or ("", 0)
        if count:
            gpus[gpu_type] = gpus.get(gpu_type, 0) + count
    return gpus


def is_mig(gpu_type: str) -> bool:
    """Whether a GPU type names a slice of a GPU (NVIDIA's Multi-Instance GPU)."""
    return bool(_MIG.search(gpu_type))


def takes_jobs(node_state: str) -> bool:
    """Whether a node in this state can be given jobs.

    One that is powered off to save energy can: Slurm starts it on demand.
    """
    return not _NODE_OUT.search(_POWER_SAVING.sub("", node_state.lower()))


def _in_ranges(digits: str, ranges: str) -> bool:
    spans = re.findall(r"([0-9]{1,18})(?:-([0-9]{1,18}))?", ranges)
    return any(
        int(first) <= int(digits) <= int(last or first)
        and digits == str(int(digits)).zfill(len(first))
        for first, last in spans
    )


def among_hosts(nodes: Collection[str], host_list: str) -> set[str]:
    """Those of the nodes that a list such as `gpu[01-04,07],big1` names."""
    found = set()
    for entry in re.findall(r"(?:\[[^][]*\]|[^][,\s])+", host_list):
        parts = re.split(r"\[([^][]*)\]", entry)
        if len(parts) > 2 * _MOST_RANGES + 1:
            continue
        pattern = re.compile("([0-9]{1,18})".join(map(re.escape, parts[::2])))
        matches = filter(None, map(pattern.fullmatch, nodes))
        found |= {
            match[0] for match in matches if all(map(_in_ranges, match.groups(), parts[1::2]))
        }
    return found
