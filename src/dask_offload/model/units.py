"""Sizes, times and scalings, as people write them. Bad text raises ValueError with the way out."""

import math
import re
from fractions import Fraction

# The runtime words its messages alike, and may import nothing from here.
from ..runtime.wording import describe_bytes as describe_bytes
from ..runtime.wording import listing as listing

MIB = 2**20
GIB = 2**30
MINUTE = 60
HOUR = 60 * MINUTE
DAY = 24 * HOUR

_LARGEST_MEMORY = 2**50
_LONGEST_TIME = 365 * DAY

_NUMBER = r"(?:\d{1,18}(?:\.\d{1,18})?|\.\d{1,18})"
_SIZE = re.compile(rf"({_NUMBER})\s*([kmgt])(?:i?b|i)?", re.IGNORECASE | re.ASCII)
_TIME_PART = re.compile(rf"({_NUMBER})\s*([a-z]+)\s*", re.ASCII)
_SLURM_TIME = re.compile(r"(?:(\d{1,9})-)?(\d{1,9}(?::\d{1,9}){0,2})", re.ASCII)
_TIME_UNITS = {
    **dict.fromkeys(("s", "sec", "secs", "second", "seconds"), 1),
    **dict.fromkeys(("m", "min", "mins", "minute", "minutes"), MINUTE),
    **dict.fromkeys(("h", "hr", "hrs", "hour", "hours"), HOUR),
    **dict.fromkeys(("d", "day", "days"), DAY),
}


def parse_memory(text: str) -> int:
    """Bytes, rounded up to whole MiB. Every unit is binary, as in Slurm."""
    text = " ".join(text.split())
    match = _SIZE.fullmatch(text)
    if not match:
        if re.fullmatch(_NUMBER, text):
            raise ValueError(f"{text} needs a unit, such as {text}G or {text}M.")
        raise ValueError(f"{text!r} is not a size. Write it like 16G, 1.5G or 500M.")
    size = Fraction(match[1]) * (1024 << 10 * "kmgt".index(match[2].lower()))
    if not MIB <= size <= _LARGEST_MEMORY:
        raise ValueError(f"{text} is not between 1 MiB and 1024 TiB.")
    return math.ceil(size / MIB) * MIB


def parse_slurm_time(text: str) -> int | None:
    """Seconds in `M`, `M:S`, `H:M:S`, `D-H`, `D-H:M` or `D-H:M:S`; None for other text."""
    match = _SLURM_TIME.fullmatch(text)
    if not match:
        return None
    parts = [int(part) for part in match[2].split(":")]
    starts_with_hours = match[1] is not None or len(parts) == 3
    units = (HOUR, MINUTE, 1) if starts_with_hours else (MINUTE, 1)
    return int(match[1] or 0) * DAY + sum(n * unit for n, unit in zip(parts, units, strict=False))


def _parse_time_with_units(text: str) -> int | None:
    seconds, position, text = Fraction(0), 0, text.lower()
    while match := _TIME_PART.match(text, position):
        if match[2] not in _TIME_UNITS:
            return None
        seconds += Fraction(match[1]) * _TIME_UNITS[match[2]]
        position = match.end()
    return math.ceil(seconds) if text and position == len(text) else None


def _within_a_year(seconds: int, text: str) -> int:
    if seconds > _LONGEST_TIME:
        raise ValueError(f"{text} is longer than a year.")
    return seconds


def parse_walltime(text: str) -> int:
    """Seconds. Slurm's forms keep Slurm's meaning, so a bare number counts minutes."""
    text = " ".join(text.split())
    seconds = parse_slurm_time(text)
    if seconds is None:
        seconds = _parse_time_with_units(text)
    if seconds is None:
        raise ValueError(f"{text!r} is not a walltime. Write it like 30m, 2h, 01:30:00 or 1-12.")
    if seconds == 0:
        raise ValueError("A job needs some time to run. Ask for a walltime such as 30m.")
    return _within_a_year(seconds, text)


def parse_duration(text: str) -> int:
    """Seconds. The unit is required: Slurm would read a bare number as minutes, Dask as seconds."""
    text = " ".join(text.split())
    seconds = _parse_time_with_units(text)
    if seconds is None:
        raise ValueError(f"{text!r} is not a time with a unit. Write it like 90s, 5m or 1h 30m.")
    return _within_a_year(seconds, text)


def parse_scaling(text: str) -> dict[str, object]:
    """`2` for that many jobs, `0:5` for between those."""
    match = re.fullmatch(r"([0-9]{1,9})(?::([0-9]{1,9}))?", text.strip())
    if not match:
        raise ValueError(f"{text!r} is neither a number of jobs, like 2, nor a range, like 0:5.")
    if match[2] is None:
        return {"mode": "fixed", "jobs": int(match[1])}
    return {"mode": "adaptive", "minimum": int(match[1]), "maximum": int(match[2])}


def format_memory(size: int) -> str:
    """Exact text for a whole number of MiB, which `parse_memory` reads back."""
    if size >= GIB and size % (GIB // 4) == 0:
        return f"{size / GIB:.10g} GiB"
    return f"{size // MIB} MiB"


def format_duration(seconds: int) -> str:
    """Exact text, which `parse_duration` and `parse_walltime` read back: `1 h 30 min`."""
    parts = []
    for unit, scale in (("d", DAY), ("h", HOUR), ("min", MINUTE), ("s", 1)):
        count, seconds = divmod(seconds, scale)
        if count:
            parts.append(f"{count} {unit}")
    return " ".join(parts) or "0 s"


def describe_duration(seconds: float) -> str:
    """Rounded text for a sentence: whole minutes, once it is more than two."""
    step = MINUTE if seconds > 2 * MINUTE else 1
    return format_duration(max(0, round(seconds / step)) * step)


def count(number: int, noun: str) -> str:
    """`1 job`, `2 jobs`."""
    return f"{number} {noun}" if number == 1 else f"{number} {noun}s"
