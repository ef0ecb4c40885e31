"""Find metrics in what a run prints. Pure, and used by the launcher, scheduler and server.

Two quantities never share a name. Words that surely qualify a value are always part of its name.
Those that may be prose, or a logger's name, are hints: they join it once a log has shown that name
with two different ones.
"""

from __future__ import annotations

import contextlib
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from .metric_headings import Headings
from .metric_keras import Keras
from .metric_pairs import read_pairs
from .metric_tables import Tables
from .metric_words import (
    AXES,
    LONGEST_NAME,
    Found,
    Row,
    Value,
    is_counter,
    joined,
    split_in,
    to_value,
)

ATTEMPT_LINE = "--- Attempt {} ---"

_TERMINAL_CODES = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]|\x08+")
_URL_OR_LOGGER = re.compile(r"""://[^\s"']*|^(?:DEBUG|INFO|WARNING|ERROR|CRITICAL):[\w.]*:""")
# What Lightning and Keras say about themselves, which may stand right behind a bar.
_CHATTER = re.compile(
    r"""\[rank:\ [0-9]+\] | (?: [GHIT]PU\ available: | (?:Total|[Tt]rainable|Optimizer)\ params:
    | Modules\ in\ \w+\ mode: | Total\ (?:FLOPs:|estimated\ model) | (?:LOCAL|GLOBAL)_RANK:
    | SIGTERM: | auto-requeue\ signal: | lightning/[\w/]{1,200}\.py:[0-9]+:\  ) .*""",
    re.VERBOSE,
)
# What a script prints while tqdm's bar stands lands on the bar's line.
_BAR = re.compile(
    r"""\ \[[0-9:]{4,12}[<,][^,\]]{0,30} (?:,\ {1,9}[^\s,\]]{1,30})?
    (?=[,\]]) (?P<postfix> [^\[\]]* (?:\[[^\[\]]*\][^\[\]]*){0,9} ) \]""",
    re.VERBOSE,
)
_DRAWING = re.compile(r"[0-9]{1,3}%\|[^|]*\|")
# In `Accuracy (k=5): 0.9`, and in COCO's `(AP) @[ IoU=0.50 | area=all ] = 0.5`, 5 is no metric.
_CONDITIONS = re.compile(
    r"""\(? \b(?P<name>[A-Za-z]\w{0,40}) \)? \ ?@?[(\[] (?P<conditions>[\w\ ]{1,20}=[^()\[\]]{1,60})
    [)\]] (?=\ ?[:=]\ *-?[0-9]*\.[0-9])""",
    re.VERBOSE,
)
_CLOSES_A_NAME = re.compile(r"[)\]] ?[:=]")
_FRAME = re.compile(r' *File (?:".*", line [0-9]|\S+:[0-9])|Cell In\[')
_INDENT = re.compile(r" |-+> ")  # IPython points at the line that failed
_WARNING = re.compile(r":[0-9]+: \w*Warning: ")
_ATTEMPT = re.compile(ATTEMPT_LINE.format("[0-9]+"))
_LONGEST_FOR_PATTERN = 2000
_MOST_HINTS = 500


@dataclass
class Line:
    """What one line says: its metrics, and the `step`, `epoch` and `round` that it names.

    A step and an epoch hold for later lines too. `renamed` has new names for earlier metrics.
    """

    metrics: dict[str, Value] = field(default_factory=dict)
    position: dict[str, float] = field(default_factory=dict)
    renamed: dict[str, str] = field(default_factory=dict)
    begins_attempt: bool = False


@dataclass
class Memory:
    """All that reading carries from one line to the next."""

    #: How many more indented lines may be source code, which tracebacks and warnings quote.
    quoted: int = 0
    #: By name, the one hint that it has had, or None once it has had two.
    hints: dict[str, str | None] = field(default_factory=dict)
    split: str = ""  # of the latest value
    headings: Headings = field(default_factory=Headings)
    tables: Tables = field(default_factory=Tables)
    keras: Keras = field(default_factory=Keras)

    @classmethod
    def of(cls, fields: dict[str, Any]) -> Memory:
        """The reverse of `dataclasses.asdict`."""
        parts = {"headings": Headings, "tables": Tables, "keras": Keras}
        return cls(**fields | {name: kind(**fields[name]) for name, kind in parts.items()})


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


def _parts(line: str) -> Iterator[str]:
    """The line without what draws its bars, and cut behind each."""
    end = 0
    for bar in _BAR.finditer(line):
        title, _, count = line[end : bar.start()].rpartition(" ")
        title = _DRAWING.sub("", title)
        if "v_num=" in bar["postfix"] or count.endswith("/?"):
            title = title.replace("Training", "")  # Lightning's, for its first epoch
        yield f"{title} ; {bar['postfix']}"
        end = bar.end()
    yield line[end:]


def _with_conditions_in_names(line: str) -> str:
    def name(match: re.Match[str]) -> str:
        if any(is_counter(key) for key in re.findall(r"(\w+) ?=", match["conditions"])):
            return match[0]
        return "_".join([match["name"], *re.findall(r"[\w.]+", match["conditions"])])

    return _CONDITIONS.sub(name, line) if _CLOSES_A_NAME.search(line) else line


class Parser:
    """Reads a log line by line. Give it an earlier parser's `memory` to go on where that ended."""

    def __init__(self, pattern: str | None = None, memory: Memory | None = None) -> None:
        self._pattern = compile_pattern(pattern) if pattern else None
        self.memory = memory or Memory()

    def read(self, text: str) -> Iterator[Line]:
        """The lines that say anything. A progress bar's every state counts as a line."""
        text = _TERMINAL_CODES.sub("", text).replace("\xa0", " ")
        for line, whole in zip(text.splitlines(), text.splitlines(keepends=True), strict=True):
            if self._is_source(line) or not line:
                continue
            if _ATTEMPT.fullmatch(line):
                self.memory = Memory(hints=self.memory.hints)
                yield Line(begins_attempt=True)
                continue
            found = self._read_line(line, stays=not whole.endswith("\r"))
            if found.metrics or found.position or found.renamed:
                yield found

    def _is_source(self, line: str) -> bool:
        memory = self.memory
        if memory.quoted and _INDENT.match(line):
            memory.quoted -= 1
            return True
        memory.quoted = 1000 if _FRAME.match(line) else 0
        if "Warning: " in line and _WARNING.search(line):
            memory.quoted = 1
        return False

    def _read_line(self, line: str, stays: bool) -> Line:
        read, tables = Line(), self.memory.tables
        plain = _CHATTER.sub(" ", _URL_OR_LOGGER.sub(" ", line)) if ":" in line else line
        if (row := tables.read(plain)) is not None:
            self._add(read, row, plain)
        else:
            for part in filter(str.strip, _parts(plain)):
                values, position = read_pairs(_with_conditions_in_names(part))
                values = self.memory.keras.read(part, values, position.get("epoch"), stays)
                self.memory.headings.note(part, row := Row(values, position))
                self._add(read, row, part)
            tables.pass_over(plain, bool(read.metrics))
        for name, value in self._own_pairs(line):
            with contextlib.suppress(ValueError):
                read.metrics[name] = number = to_value(value)
                if name in AXES and not isinstance(number, str):
                    read.position[AXES[name]] = number
        return read

    def _add(self, read: Line, row: Row, line: str) -> None:
        read.position = row.position | read.position
        if not row.values:
            return
        memory = self.memory
        above = memory.split if line.lstrip().startswith("* ") else ""  # it sums up those lines
        values = list(map(self._as_known, memory.headings.qualify(row.values, above, memory.hints)))
        for name, _, hint in values:
            self._note_hint(name, hint, read)
        named: dict[str, set[Value]] = {}
        for name, value, hint in values:
            is_alone = memory.hints.get(name) is not None
            named.setdefault(name if is_alone else joined([hint, name]), set()).add(value)
        # Of two values that nothing tells apart, neither is known to be the one that is meant.
        read.metrics |= {name: each.pop() for name, each in named.items() if len(each) == 1}
        memory.split = split_in(values[-1].name)

    def _as_known(self, found: Found) -> Found:
        """A hint is certain where the log has printed the whole name."""
        whole = found.hint and joined([found.hint, found.name])
        return Found(whole, found.value) if whole in self.memory.hints else found

    def _note_hint(self, name: str, hint: str, read: Line) -> None:
        hints = self.memory.hints
        hints[name] = earlier = hints.pop(name, hint)  # the one that is longest unused comes first
        if earlier not in (hint, None):
            hints[name] = None
            if earlier:
                read.renamed[name] = joined([earlier, name])
                if name in read.metrics:
                    read.metrics[read.renamed[name]] = read.metrics.pop(name)
        if len(hints) > _MOST_HINTS:
            del hints[next(iter(hints))]

    def _own_pairs(self, line: str) -> Iterator[tuple[str, str]]:
        for match in self._pattern.finditer(line[:_LONGEST_FOR_PATTERN]) if self._pattern else ():
            groups = match.groupdict(default="")
            if name := groups.pop("name", "").strip()[:LONGEST_NAME]:
                yield name, groups["value"]
            yield from (pair for pair in groups.items() if pair[0] != "value")
