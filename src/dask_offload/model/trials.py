"""Turn `--set` flags into the values of each trial, and those into requests for runs.

Bad input raises ValueError that shows the syntax. Runs in the command line, and for the panel's
sweeps in the Jupyter server.
"""

import ast
import itertools
import math
import random
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import PurePath
from typing import Any

MAX_TRIALS = 10_000
#: A decimal number. `float` alone would also take "nan", "1_0" and other scripts' digits.
NUMBER = r"[+-]?(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][+-]?[0-9]+)?"

_NAME = r"[A-Za-z_][A-Za-z0-9_.-]*"
_PLACEHOLDER = re.compile(rf"\{{({_NAME})\}}")
_RANGE = re.compile(rf"\s*({NUMBER})\s*:\s*({NUMBER})\s*(:\s*log\s*)?")
_WHOLE = re.compile(r"[+-]?[0-9]+")
_ITEM = re.compile(r"""\s*(?:"([^"]*)"|'([^']*)'|([^\s,"'\[\]][^,\[\]]*))\s*(,|\Z)""")
_NESTING = re.compile(r""""[^"]*"|'[^']*'|(?P<opens>[(\[{])|(?P<closes>[)\]}])""")
_OPENS = re.compile(r"\s*[(\[{]")
_NEXT_ITEM = re.compile(r"\s*(,|\Z)")
_THOUSANDS = re.compile(r"[+-]?[1-9][0-9]{0,2}(?:_[0-9]{3})+")
_LIKE_PYTHON = re.compile(r"""(?s)None|["'].*|\((?:.*\)|[^)]*)|\[.*|\{(?:.*\}|[^}]*)""")
# What comes along with a line from a cell or a call, and the quotes of a word processor.
_PASTED = re.compile(
    rf"""({NUMBER}|None|True|False|"[^"]*"|'[^']*'|\([^#]*\)|\{{[^#]*\}})\s*[,;]?(?:\s+#.*)?"""
)
_CURLY = re.compile("[\u201c\u2018]([^\u201d\u2019]*)[\u201d\u2019]")
_LARGEST = 10**15  # whole numbers up to here are exact as floats
_NAME_LENGTH = 200
_TRUTH = {"true": True, "false": False}

Trial = dict[str, str]


class _Quoted(str):
    """A value that was in quotes, and so stays text as a param."""


@dataclass(frozen=True)
class Choices:
    """A list of values for one `--set`, kept as typed: `0.10` stays `0.10`."""

    values: tuple[str, ...]

    def at(self, share: float) -> str:
        """The value at this fraction of the list, from 0 up to but not including 1."""
        return self.values[int(share * len(self.values))]


@dataclass(frozen=True)
class Range:
    """A range of numbers for one `--set`. Both ends are included."""

    low: float
    high: float
    whole: bool = False
    log: bool = False

    def at(self, share: float) -> str:
        """The value at this fraction of the range, from 0 up to but not including 1."""
        top = self.high + self.whole
        value = self.low + share * (top - self.low)
        if self.log:
            value = math.exp(math.log(self.low) + share * (math.log(top) - math.log(self.low)))
        if self.whole:
            return str(int(self._within(math.floor(value))))
        # Six digits read well in a list of runs, unless the range is too narrow for them.
        narrow = self.high - self.low < 1e-3 * abs(value)
        return repr(self._within(value if narrow else float(f"{value:.6g}")))

    def _within(self, value: float) -> float:
        return min(max(value, self.low), self.high)


Axes = Mapping[str, Choices | Range]


def parse_sets(texts: Iterable[str]) -> Axes:
    """Read each `NAME=VALUES` into a list or a range, by name."""
    axes: dict[str, Choices | Range] = {}
    for text in texts:
        name, _, value = (part.strip() for part in text.partition("="))
        if not (re.fullmatch(_NAME, name) and value):
            raise ValueError(f"{text!r} is not NAME=VALUES. Write it like 'lr=[0.1,0.01]'.")
        if name in axes:
            raise ValueError(f"{name} is set twice. List its values once, as in '{name}=[1,2]'.")
        axes[name] = _parse_values(value)
    return axes


def _parse_values(text: str) -> Choices | Range:
    if not text.startswith("["):
        return Choices((text,))
    if not text.endswith("]"):
        raise ValueError(f"{text!r} lacks its closing bracket. Put quotes around the whole of it.")
    if match := _RANGE.fullmatch(text[1:-1]):
        return _parse_range(match[1], match[2], log=bool(match[3]))
    if re.fullmatch(rf"\[\s*(?:{NUMBER})?\s*:[^,]*\]", text):
        raise ValueError(
            f"{text!r} is not a range. Write it like [1:10], [0.1:1.0] or [1e-5:1e-1:log], "
            "or put the value in quotes inside the brackets."
        )
    return Choices(tuple(_parse_items(text)))


def _parse_range(first: str, last: str, log: bool) -> Range:
    low, high = float(first), float(last)
    if max(abs(low), abs(high)) > _LARGEST:
        raise ValueError(f"A range must lie between -{_LARGEST:g} and {_LARGEST:g}.")
    if low > high:
        raise ValueError(f"[{first}:{last}] runs backwards. Write [{last}:{first}].")
    if log and low <= 0:
        raise ValueError(f"A logarithmic range must start above 0, not at {first}.")
    return Range(low, high, all(map(_WHOLE.fullmatch, (first, last))), log)


def _behind_brackets(text: str, position: int) -> re.Match[str] | None:
    """The comma or the list's end behind an item that is in brackets, such as `(16,16)`."""
    depth, last = 0, len(text) - 1
    for mark in _NESTING.finditer(text, position, last) if _OPENS.match(text, position) else ():
        depth += bool(mark["opens"]) - bool(mark["closes"])
        if not depth:
            return _NEXT_ITEM.match(text, mark.end(), last)
    return None


def _parse_items(text: str) -> Iterator[str]:
    position = 1
    while True:
        if match := _behind_brackets(text, position):
            yield text[position : match.start()].strip()
        elif match := _ITEM.match(text, position, len(text) - 1):
            yield match[3].rstrip() if match[3] else _Quoted(match[1] or match[2] or "")
        else:
            break
        if not match[0].endswith(","):
            return
        position = match.end()
    raise ValueError(
        f"{text!r} is not a list. Write it like [0.1,0.01], with quotes around a value "
        "that is empty or holds a comma or a bracket."
    )


def grid(axes: Axes) -> list[Trial]:
    """Every combination. The last `--set` varies fastest."""
    lists = []
    for name, axis in axes.items():
        if isinstance(axis, Range):
            raise ValueError(f"{name} is a range. Say how many values to draw, with --trials.")
        lists.append(axis.values)
    if (size := math.prod(map(len, lists))) > MAX_TRIALS:
        raise ValueError(
            f"That grid has {size:,} trials, and the limit is {MAX_TRIALS:,}. "
            "List fewer values, or draw some of them with --trials."
        )
    return [dict(zip(axes, values, strict=True)) for values in itertools.product(*lists)]


def draw(axes: Axes, count: int, seed: int) -> list[Trial]:
    """Draw random trials.

    If every `--set` is a list, no combination repeats before all have come.
    """
    # Of `random`'s methods, only this one gives the same numbers in every version of Python.
    share = random.Random(seed).random
    lists = [set(axis.values) for axis in axes.values() if isinstance(axis, Choices)]
    combinations = math.prod(map(len, lists)) if len(lists) == len(axes) else 1
    trials: list[Trial] = []
    seen: set[tuple[str, ...]] = set()
    while len(trials) < count:
        if len(seen) == combinations:
            seen.clear()
        values = tuple(axis.at(share()) for axis in axes.values())
        if values not in seen:
            seen.add(values)
            trials.append(dict(zip(axes, values, strict=True)))
    return trials


def is_notebook(command: Sequence[str]) -> bool:
    """Whether the command is just a notebook, which takes its params with no placeholder."""
    return len(command) == 1 and command[0].endswith(".ipynb")


def refuse_unused(axes: Axes, command: Sequence[str], env: Mapping[str, str]) -> None:
    """Raise ValueError for a `--set` whose `{name}` appears nowhere."""
    used = {name for text in [*command, *env.values()] for name in _PLACEHOLDER.findall(text)}
    for name in () if is_notebook(command) else axes:
        if name not in used:
            raise ValueError(f"No argument uses {name}. Put '{{{name}}}' where its value belongs.")


def refuse_unset(axes: Axes, words: Sequence[str]) -> None:
    """Raise ValueError for a `{name}` that has no values."""
    for name in (name for word in words for name in _PLACEHOLDER.findall(word)):
        if name not in axes:
            raise ValueError(f"{{{name}}} has no values. Add a param such as {name}=[1,2].")


def fill(text: str, trial: Trial) -> str:
    """Replace each `{name}` with the trial's value. Braces inside a value are left alone."""
    return _PLACEHOLDER.sub(lambda match: trial.get(match[1], match[0]), text)


def as_param(text: str) -> bool | int | float | str:
    """A value as typed, as a number or a truth value where it is one. `007` stays text."""
    if isinstance(text, _Quoted) or len(text) > _NAME_LENGTH or re.match(r"[+-]?0[0-9]", text):
        return str(text)
    if _WHOLE.fullmatch(text):
        return int(text)
    if re.fullmatch(NUMBER, text) and math.isfinite(float(text)):
        return float(text)
    return _TRUTH.get(text.lower(), text)


def literal(text: str) -> object:
    """The value that this is in Python. Raises ValueError."""
    try:
        return ast.literal_eval(text)
    except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
        raise ValueError(
            f"{text[:80]} is not a Python value such as None, 'adam' or (16, 16). "
            "Close each bracket, and put quotes around each text."
        ) from None


def with_literals(params: Mapping[str, object]) -> dict[str, object]:
    """The fields of a request for those params, where JSON would change or refuse some."""
    kinds = (type(None), tuple, list, dict, set)
    literals = {name: repr(value) for name, value in params.items() if isinstance(value, kinds)}
    return {"params": {**params, **literals}, "literals": list(literals)} if literals else {}


def _for_notebook(text: str) -> tuple[bool | int | float | str, bool]:
    """A value as Python would read it, and whether it travels as a literal, being no plain one."""
    if isinstance(text, _Quoted):
        return str(text), False
    if curly := _CURLY.fullmatch(text):
        return curly[1], False
    text = pasted[1] if (pasted := _PASTED.fullmatch(text)) else text
    if not (_LIKE_PYTHON.fullmatch(text) or _THOUSANDS.fullmatch(text)):
        return as_param(text), False
    value = literal(text)
    if isinstance(value, str | int) or (isinstance(value, float) and math.isfinite(value)):
        return value, False
    return ast.unparse(ast.parse(text)), True  # one spelling, so that equal trials look equal


def _name(template: Mapping[str, Any], trial: Trial) -> str:
    """Name a trial by its values, which may be hard to spot in its command."""
    scripts = (word for word in template["command"] if word.endswith((".py", ".sh", ".ipynb")))
    pattern = template.get("name") or PurePath(next(scripts, template["command"][0])).name
    values = (f"{key}={value}" for key, value in trial.items() if f"{{{key}}}" not in pattern)
    name = " ".join(" ".join([fill(pattern, trial), *values]).split())
    return "".join(c if c.isprintable() else "?" for c in name[:_NAME_LENGTH])


def request_for(template: Mapping[str, Any], trial: Trial) -> dict[str, Any]:
    """The request for a run that has a `command`, with the trial's values filled in.

    Raises ValueError for a value that is meant for Python, and is none.
    """
    request = {**template, "command": [fill(word, trial) for word in template["command"]]}
    if "env" in template:
        request["env"] = {key: fill(value, trial) for key, value in template["env"].items()}
    if trial:
        request["name"] = _name(template, trial)
        request["params"] = {name: as_param(text) for name, text in trial.items()}
    if trial and is_notebook(request["command"]):
        values = {name: _for_notebook(text) for name, text in trial.items()}
        request["params"] = {name: value for name, (value, _) in values.items()}
        if literals := [name for name, (_, is_literal) in values.items() if is_literal]:
            request["literals"] = literals
    return request
