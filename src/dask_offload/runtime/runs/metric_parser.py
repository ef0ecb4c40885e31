"""Find metrics in what a run prints. Pure, and used by the launcher, scheduler and server."""

from __future__ import annotations

import contextlib
import math
import re
from collections.abc import Iterator
from dataclasses import dataclass

#: What is not finite travels as "nan", "inf" or "-inf", which JSON has no numbers for.
Value = int | float | str

ATTEMPT_LINE = "--- Attempt {} ---"
LONGEST_NAME = 100

_NAME = rf"[^\W\d][\w/.@-]{{0,{LONGEST_NAME - 1}}}"
_NUMBER = r"[+-]?(?:(?:[0-9]+(?:\.[0-9]*)?|\.[0-9]+)(?:[eE][+-]?[0-9]+)?|(?i:nan|inf(?:inity)?))"
_PAIR = re.compile(
    rf"""(?<![\w/.@`-]) (?P<name>{_NAME}) (?P<sign>["']?[\ \t]*[:=][\ \t]*["']?)
    (?:(?:tensor|(?:np\.)?float[0-9]+|np\.int[0-9]+|[Aa]rray)\()?
    (?P<value>{_NUMBER})
    (?! \w | \.\w | [:,/-][0-9] | %\ *[|\[━█] )  # a unit, version, time, date, fraction or bar
    """,
    re.VERBOSE,
)
_TABLE_ROW = re.compile(rf"\s*│\s*(?P<name>{_NAME})\s*│\s*(?P<value>{_NUMBER})\s*│\s*")
_POSITION = re.compile(
    r"""(?<![\w-]) (?<!best\ ) (?<!per\ ) (?:global_)?(?P<axis>step|epoch) ["']?\ *(?:[:=]\ *)?
    ["'\[\#(]?\ ? (?P<value>[0-9]{1,15}(?:\.[0-9]+)?) (?! \w | \.[0-9] | %\ *\| )""",
    re.VERBOSE | re.IGNORECASE,
)
_AXES = {"step": "step", "global_step": "step", "epoch": "epoch"}

_TERMINAL_CODES = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]|\x08+")
_URL_OR_LOGGER = re.compile(r"""://[^\s"']*|^(?:DEBUG|INFO|WARNING|ERROR|CRITICAL):[\w.]*:""")
# What Lightning and Keras say about themselves, which may stand right behind a bar.
_CHATTER = re.compile(
    r"""\[rank:\ [0-9]+\] | (?: [GHIT]PU\ available: | (?:Total|[Tt]rainable|Optimizer)\ params:
    | Modules\ in\ \w+\ mode: | Total\ FLOPs: | LOCAL_RANK: | GLOBAL_RANK: | SIGTERM:
    | auto-requeue\ signal: | lightning/[\w/]{1,200}\.py:[0-9]+:\  ) .*""",
    re.VERBOSE,
)
_NO_METRIC = re.compile(r"(?i:line(?:no)?)|.*\.py|DEBUG|INFO|WARNING|ERROR|CRITICAL")
_EXCEPTION = re.compile(r".+(?:Error|Exception|Exit)")
_FRAME = re.compile(r' *File (?:".*", line [0-9]|\S+:[0-9])|Cell In\[')
_INDENT = re.compile(r" |-+> ")  # IPython points at the line that failed
_WARNING = re.compile(r":[0-9]+: \w*Warning: ")
_ATTEMPT = re.compile(ATTEMPT_LINE.format("[0-9]+"))
_LONGEST_FOR_PATTERN = 2000


@dataclass
class Line:
    """What one line says: its metrics, and the `step` and `epoch` that it names."""

    metrics: dict[str, Value]
    position: dict[str, float]
    begins_attempt: bool = False


def to_value(text: str) -> Value:
    """A number as it is kept. Raises ValueError."""
    number = float(text)
    if not math.isfinite(number):
        return str(number)
    return int(number) if text.strip().lstrip("+-").isdigit() and abs(number) < 2**53 else number


def compile_pattern(text: str) -> re.Pattern[str]:
    """A pattern of the user's own. Raises ValueError."""
    try:
        pattern = re.compile(text)
    except (re.error, RecursionError, OverflowError) as error:
        raise ValueError(f"It is not a regular expression: {error}.") from None
    groups = pattern.groupindex
    if not groups or ("name" in groups) != ("value" in groups):
        raise ValueError(
            "It needs the groups (?P<name>...) and (?P<value>...), or one named for each metric."
        )
    return pattern


def _is_metric(name: str, sign: str, value: str) -> bool:
    if value.isdigit():
        # As in `train:12`, `cuda:0` and `localhost:8080`, or `KeyError: 3`.
        if sign == ":" and name.lower() not in _AXES:
            return False
        if _EXCEPTION.fullmatch(name):
            return False
    return not _NO_METRIC.fullmatch(name)


class Parser:
    """Reads a log line by line. `quoted` is all that it remembers from one line to the next."""

    def __init__(self, pattern: str | None = None, quoted: float = 0) -> None:
        self._pattern = compile_pattern(pattern) if pattern else None
        #: How many more indented lines may be source code, which tracebacks and warnings quote.
        self.quoted = quoted

    def read(self, text: str) -> Iterator[Line]:
        """The lines that say anything. A progress bar's every state counts as a line."""
        for line in _TERMINAL_CODES.sub("", text).splitlines():
            if self._is_source(line):
                continue
            if _ATTEMPT.fullmatch(line):
                yield Line({}, {}, begins_attempt=True)
            elif (found := self._read_line(line)).metrics or found.position:
                yield found

    def _is_source(self, line: str) -> bool:
        if self.quoted and _INDENT.match(line):
            self.quoted -= 1
            return True
        self.quoted = 1000 if _FRAME.match(line) else 0
        if "Warning: " in line and _WARNING.search(line):
            self.quoted = 1
        return False

    def _read_line(self, line: str) -> Line:
        metrics: dict[str, Value] = {}
        position: dict[str, float] = {}
        plain = _CHATTER.sub(" ", _URL_OR_LOGGER.sub(" ", line)) if ":" in line else line
        if ":" in plain or "=" in plain:
            for name, sign, value in _PAIR.findall(plain):
                if _is_metric(name, sign, value):
                    metrics[name] = to_value(value)
        elif row := _TABLE_ROW.fullmatch(plain):
            metrics[row["name"]] = to_value(row["value"])
        if "step" in (lower := plain.lower()) or "epoch" in lower:
            for axis, value in _POSITION.findall(lower):
                if axis == "epoch" or value.isdigit():
                    position.setdefault(axis, float(value))
        for name, value in self._own_pairs(line):
            with contextlib.suppress(ValueError):
                metrics[name] = number = to_value(value)
                if name in _AXES and not isinstance(number, str):
                    position[_AXES[name]] = number
        return Line(metrics, position)

    def _own_pairs(self, line: str) -> Iterator[tuple[str, str]]:
        for match in self._pattern.finditer(line[:_LONGEST_FOR_PATTERN]) if self._pattern else ():
            groups = match.groupdict(default="")
            if name := groups.pop("name", "").strip()[:LONGEST_NAME]:
                yield name, groups["value"]
            yield from (pair for pair in groups.items() if pair[0] != "value")
