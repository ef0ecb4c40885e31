"""The flags that several commands share."""

import json
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import click

from ..model.scaling import parse_scaling
from .values import parse_pools, parse_resources, parse_variables

Function = TypeVar("Function", bound=Callable[..., Any])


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
    "directives": {"help": "An sbatch option: --directives=--exclusive."},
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
