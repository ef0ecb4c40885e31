"""The flags that commands share, and how values are read. Bad text raises ValueError."""

import json
import math
import os
import re
import shlex
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, TypeVar

import click

from ..model.trials import NUMBER
from ..model.units import parse_scaling

Function = TypeVar("Function", bound=Callable[..., Any])
_MOST_IDS = 100_000


def parse_resources(texts: Iterable[str]) -> dict[str, float]:
    """`MEM=100e9 CPU=32`, with spaces or commas between."""
    resources: dict[str, float] = {}
    for word in " ".join(texts).replace(",", " ").split():
        name, _, amount = word.partition("=")
        if not (name and amount):
            raise ValueError(f"{word!r} is not NAME=NUMBER. Write it like 'MEM=100e9 CPU=32'.")
        if not re.fullmatch(NUMBER, amount) or not 0 < float(amount) < math.inf:
            raise ValueError(f"{name} needs a number above 0 with no unit, such as 2 or 50e9.")
        if name in resources:
            raise ValueError(f"{name} is given twice.")
        resources[name] = float(amount)
    return resources


def parse_variables(texts: Iterable[str]) -> dict[str, str]:
    """`NAME=value`, or `NAME` for the value that it has here."""
    variables = {}
    for text in texts:
        name, equals, value = text.partition("=")
        if not equals and name not in os.environ:
            raise ValueError(f"{name!r} is not set in this shell. Give it as NAME=value.")
        variables[name] = value if equals else os.environ[name]
    return variables


def parse_pools(texts: Iterable[str]) -> dict[str, object]:
    """`cpu cores=16 scaling=0:10` for each, or the JSON of a spec's `pools`."""
    pools: dict[str, object] = {}
    for text in texts:
        found = json.loads(text) if text.lstrip().startswith("{") else _pool(text)
        for name, pool in found.items():
            if name in pools:
                raise ValueError(f"The pool {name} is given twice.")
            pools[name] = pool
    return pools


def _pool(text: str) -> dict[str, object]:
    name, *words = shlex.split(text) or ["="]
    if "=" in name:
        raise ValueError("Begin with the pool's name, as in 'cpu cores=16 memory=64g'.")
    values: dict[str, list[str]] = {}
    for word in words:
        field, equals, value = word.partition("=")
        if not equals:
            raise ValueError(f"{word!r} is not FIELD=VALUE. Write it like 'cpu cores=16'.")
        values.setdefault(field.lstrip("-").lower().replace("-", "_"), []).append(value.rstrip(","))
    return {name.rstrip(":"): {field: _pool_value(field, given) for field, given in values.items()}}


def _pool_value(field: str, given: list[str]) -> object:
    if field == "resources":
        return parse_resources(given)
    if field == "directives":
        return given
    if len(given) > 1:
        raise ValueError(f"{field} is given twice.")
    return parse_scaling(given[0]) if field == "scaling" else given[0]


def parse_ids(texts: Iterable[str]) -> list[int]:
    """`0,1` or `3-7`, in order and each once."""
    ids: dict[int, None] = {}
    for word in " ".join(texts).replace(",", " ").split():
        match = re.fullmatch(r"([0-9]{1,18})(?:-([0-9]{1,18}))?", word)
        span = range(int(match[1]), int(match[2] or match[1]) + 1) if match else range(0)
        if not span:
            raise ValueError(f"{word!r} is neither an id, like 3, nor a range, like 3-7.")
        if len(ids) + len(span) > _MOST_IDS:
            raise ValueError(f"That is more than {_MOST_IDS:,} ids.")
        ids.update(dict.fromkeys(span))
    return list(ids)


def read_by(parse: Callable[[Any], object]) -> Callable[[click.Context, click.Parameter, Any], Any]:
    """A callback that parses a flag's text, and gives None where the flag is absent."""

    def callback(context: click.Context, parameter: click.Parameter, value: Any) -> object:
        try:
            return None if value in (None, ()) else parse(value)
        except ValueError as error:
            raise click.BadParameter(str(error)) from None

    return callback


def _from_here(python: str) -> str:
    """Make an interpreter's path absolute, or the server would look in its own folder."""
    try:
        return str(Path(python).absolute()) if "/" in python and Path(python).is_file() else python
    except OSError:
        return python


#: Each field of a spec, as `make generate` wrote it. Reading the model would import pydantic.
_SPEC_FIELDS: dict[str, dict[str, Any]] = json.loads(
    Path(__file__).with_name("spec_fields.json").read_text(encoding="utf-8")
)

#: How click reads each shape of value.
_BY_SHAPE: dict[str, dict[str, Any]] = {
    "count": {"type": int},
    "switch": {"default": None},
    "lines": {"multiple": True, "callback": read_by(list)},
    "pairs": {"multiple": True, "callback": read_by(parse_variables)},
}

#: The flags that have a syntax of their own.
_BY_FIELD: dict[str, dict[str, Any]] = {
    "scaling": {
        "help": "A fixed number, such as 2, or a range, such as 0:5.",
        "callback": read_by(parse_scaling),
    },
    "python": {"callback": read_by(_from_here)},
    "resources": {"help": "Per worker: 'MEM=100e9 CPU=32'.", "callback": read_by(parse_resources)},
    "directives": {"help": "A submit option: --directives=--exclusive."},
    "pools": {
        "help": "Another kind of job: 'cpu cores=16 memory=64g scaling=0:10'.",
        "callback": read_by(parse_pools),
    },
}


def _spec_flag(field: str) -> Callable[[Function], Function]:
    about, flag = _SPEC_FIELDS[field], flag_of(field)
    settings = {"help": about["help"], "metavar": about.get("metavar")}
    settings |= _BY_SHAPE.get(about["shape"], {}) | _BY_FIELD.get(field, {})
    if "choices" in about:
        settings["type"] = click.Choice(about["choices"])
    if settings.get("multiple"):
        settings["help"] += " Repeatable."
    if field == "pools":
        return click.option(flag, "--pool", field, **settings)
    if about["shape"] == "switch":
        flag += f"/--no-{flag.removeprefix('--')}"
    return click.option(flag, **settings)


def flag_of(field: str) -> str:
    """`--gpu-type` for `gpu_type`, and `--env HOME` for `env.HOME`."""
    field = re.sub(r"^[0-9]+\.", "", field)  # the place of a run in its batch
    head, *rest = field.split(".", 1)
    known = head in _SPEC_FIELDS or head in ("cwd", "pool", "retries")
    return " ".join([f"--{head.replace('_', '-')}", *rest]) if known else field


def spec_flags(*left_out: str) -> Callable[[Function], Function]:
    """Each field of a spec as a flag of its name. One that is not given arrives as None."""

    def decorate(command: Function) -> Function:
        for field in reversed(_SPEC_FIELDS):
            if field not in left_out:
                command = _spec_flag(field)(command)
        return command

    return decorate


def given(fields: dict[str, Any]) -> dict[str, Any]:
    """The fields whose flags were given."""
    return {field: value for field, value in fields.items() if value is not None}


pool_flag = click.option("--pool", metavar="NAME", help="A pool other than the main one.")
json_flag = click.option("--json", "as_json", is_flag=True, help="Print JSON.")
no_wait_flag = click.option("--no-wait", is_flag=True, help="Return as soon as it is asked for.")
