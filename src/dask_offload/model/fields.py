"""The kinds of value that specs and settings are made of, each checked where it enters."""

import re
import unicodedata
from collections.abc import Callable
from typing import Annotated, Any

from pydantic import AfterValidator, BeforeValidator, Field, PlainSerializer, WithJsonSchema

from . import units

MAX_TEXT = 4096
MAX_ITEMS = 256
NEVER = "never"

NAME_PATTERN = re.compile(r"[A-Za-z0-9][A-Za-z0-9._-]{0,63}")


def _one_line(value: Any) -> Any:
    if not isinstance(value, str):
        return value
    if len(value) > MAX_TEXT:
        raise ValueError(f"It has {len(value)} characters, and the limit is {MAX_TEXT}.")
    if value.splitlines() not in ([], [value]):
        raise ValueError("It contains a line break, but must be one line.")
    for character in value:
        if character != "\t" and unicodedata.category(character) in ("Cc", "Cs"):
            raise ValueError(f"It contains the control character {character!a}.")
    return value


def _number_as_text(value: Any) -> Any:
    """YAML and JSON turn an account `1234` or a GPU type `3090` into a number."""
    return str(value) if type(value) in (int, float) else value


def _trimmed(text: str) -> str:
    if not text.strip():
        raise ValueError("It is empty. Fill it in or leave it out.")
    return text.strip()


def _not_a_truth_value(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError("It must be a number, not true or false.")
    return value


def _matching(pattern: str | re.Pattern[str], rule: str) -> AfterValidator:
    def check(text: str) -> str:
        if not re.fullmatch(pattern, text):
            raise ValueError(f"{text[:80]!r} is not allowed: {rule}.")
        return text

    return AfterValidator(check)


def _readable_by(parse: Callable[[str], object]) -> AfterValidator:
    def check(text: str) -> str:
        parse(text)
        return text

    return AfterValidator(check)


def parse_release_after(text: str) -> int | None:
    """Read a `release_after` value as seconds, or as None for `auto`."""
    return None if text.strip().lower() == "auto" else units.parse_duration(text)


def parse_idle_limit(text: str) -> int | None:
    """Read a `stop_after` value as seconds, or as None for `never`."""
    if text.strip().lower() == NEVER:
        return None
    seconds = units.parse_duration(text)
    if seconds == 0:
        raise ValueError(f'It would stop at once. Give a time such as 1h, or "{NEVER}".')
    return seconds


Verbatim = Annotated[str, BeforeValidator(_one_line), BeforeValidator(_number_as_text)]
Line = Annotated[Verbatim, AfterValidator(_trimmed)]
Name = Annotated[
    Line,
    _matching(
        NAME_PATTERN,
        "a name has up to 64 letters, digits, '-', '_' and '.', and starts with a letter or digit",
    ),
]
PoolName = Annotated[
    Line,
    _matching(
        r"[A-Za-z0-9][A-Za-z0-9_-]{0,31}",
        "a name has up to 32 letters, digits, '-' and '_', and starts with a letter or digit",
    ),
]
VariableName = Annotated[
    Line,
    _matching(
        r"[A-Za-z_][A-Za-z0-9_]*",
        "a variable's name has letters, digits and '_', and does not start with a digit",
    ),
]
Whole = Annotated[int, BeforeValidator(_not_a_truth_value)]
Quantity = Annotated[float, Field(gt=0, allow_inf_nan=False), BeforeValidator(_not_a_truth_value)]
Resources = Annotated[dict[Line, Quantity], Field(max_length=MAX_ITEMS)]

# Text that is known to parse, and is kept as the user typed it.
MemoryText = Annotated[Line, _readable_by(units.parse_memory)]
WalltimeText = Annotated[Line, _readable_by(units.parse_walltime)]
ReleaseText = Annotated[Line, _readable_by(parse_release_after)]
IdleLimitText = Annotated[Line, _readable_by(parse_idle_limit)]


def _from_text(parse: Callable[[str], object]) -> BeforeValidator:
    return BeforeValidator(lambda value: parse(value) if isinstance(value, str) else value)


def _format_idle_limit(seconds: int | None) -> str:
    return NEVER if seconds is None else units.format_duration(seconds)


# Numbers in Python. In JSON they are text with a unit, so a resolved spec is itself a valid spec.
_AS_TEXT = WithJsonSchema({"type": "string"})
Bytes = Annotated[
    int,
    _from_text(units.parse_memory),
    PlainSerializer(units.format_memory, when_used="json"),
    _AS_TEXT,
]
Seconds = Annotated[
    int,
    _from_text(units.parse_duration),
    PlainSerializer(units.format_duration, when_used="json"),
    _AS_TEXT,
]
IdleLimit = Annotated[
    int | None,
    _from_text(parse_idle_limit),
    PlainSerializer(_format_idle_limit, when_used="json"),
    _AS_TEXT,
]
