"""The flags that several commands share."""

import re
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import click

from .values import parse_resources, parse_scaling, parse_variables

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
    """The server would look for `.venv/bin/python` in its own folder."""
    try:
        return str(Path(python).absolute()) if "/" in python and Path(python).is_file() else python
    except OSError:
        return python


def _flag(metavar: str, help: str, **settings: Any) -> dict[str, Any]:
    return {"metavar": metavar, "help": help, **settings}


def _repeated(metavar: str, help: str, parse: Callable[[Any], object]) -> dict[str, Any]:
    return _flag(metavar, f"{help} Repeatable.", multiple=True, callback=read_by(parse))


# Written out, since reading them from the model would import pydantic. A test compares the two.
_SPEC_FLAGS: dict[str, dict[str, Any]] = {
    "kind": {"type": click.Choice(["local", "slurm"]), "help": "Where the jobs run."},
    "profile": _flag("NAME", "A preset to start from."),
    "cores": _flag("N", "Cores per job.", type=int),
    "memory": _flag("SIZE", "Memory per job, such as 16g."),
    "workers_per_job": _flag("N", "Worker processes in a job.", type=int),
    "gpus": _flag("N", "GPUs per job.", type=int),
    "gpu_type": _flag("TYPE", "The GPU model. Alone, it means one GPU."),
    "partition": _flag("NAME", "Slurm's partition."),
    "qos": _flag("NAME", "Slurm's quality of service."),
    "account": _flag("NAME", "The account to charge."),
    "constraint": _flag("FEATURES", "Features that the node must have."),
    "reservation": _flag("NAME", "The reservation to run in."),
    "walltime": _flag("TIME", "How long a job may run, such as 2h."),
    "scaling": _flag(
        "JOBS",
        "A fixed number, such as 2, or a range, such as 0:5.",
        callback=read_by(parse_scaling),
    ),
    "release_after": _flag("TIME", "How long an idle job is kept, such as 5m."),
    "stop_after": _flag("TIME", "How long it runs with no task, or 'never'."),
    "keep_running": {"default": None, "help": "Outlive a clean shutdown of the server."},
    "kernel": _flag("NAME", "Use this Jupyter kernel's environment."),
    "python": _flag("COMMAND", "Use this interpreter.", callback=read_by(_from_here)),
    "resources": _repeated("'NAME=N ...'", "Per worker: 'MEM=100e9 CPU=32'.", parse_resources),
    "env": _repeated("NAME[=VALUE]", "A variable for the cluster.", parse_variables),
    "prologue": _repeated("LINE", "A shell line to run first.", list),
    "directives": _repeated("OPTION", "An sbatch option: --directives=--exclusive.", list),
    "local_directory": _flag("PATH", "Where workers spill to disk."),
    "interface": _flag("NAME", "The workers' network interface, such as ib0."),
    "scheduler_interface": _flag("NAME", "The scheduler's, where it differs."),
}


def flag_of(field: str) -> str:
    """`--gpu-type` for `gpu_type`, and `--env HOME` for `env.HOME`."""
    field = re.sub(r"^[0-9]+\.", "", field)  # the place of a run in its batch
    head, *rest = field.split(".", 1)
    known = head in _SPEC_FLAGS or head in ("cwd", "retries")
    return " ".join([f"--{head.replace('_', '-')}", *rest]) if known else field


def spec_flags(*left_out: str) -> Callable[[Function], Function]:
    """Each field of a spec as a flag of its name. One that is not given arrives as None."""

    def decorate(command: Function) -> Function:
        for field, settings in reversed(_SPEC_FLAGS.items()):
            flag = flag_of(field) + ("/--no-keep-running" if field == "keep_running" else "")
            if field not in left_out:
                command = click.option(flag, **settings)(command)
        return command

    return decorate


def given(fields: dict[str, Any]) -> dict[str, Any]:
    return {field: value for field, value in fields.items() if value is not None}


json_flag = click.option("--json", "as_json", is_flag=True, help="Print JSON.")
no_wait_flag = click.option("--no-wait", is_flag=True, help="Return as soon as it is asked for.")
