"""The commands about the site and the server: their flags and help."""

from typing import Any

import click

from ..group import offload
from ..options import given, json_flag, spec_flags
from .runs import EndsInCommand


@offload.command()
@click.option("--refresh", is_flag=True, help="Ask the batch system again, even if just asked.")
@json_flag
def site(refresh: bool, as_json: bool) -> None:
    """Show the partitions, GPUs and profiles on offer."""
    from .. import site

    site.describe(refresh, as_json)


@offload.command()
@spec_flags("scaling", "release_after", "stop_after", "keep_running", "pools")
@click.option(
    "--timeout",
    metavar="SECONDS",
    type=click.IntRange(1, 86400),
    default=300,
    show_default=True,
    help="The longest wait at each step.",
)
@json_flag
def doctor(timeout: int, as_json: bool, **fields: Any) -> None:
    """Send one tiny job, and say which step fails.

    Each failure comes with a way to mend it. The flags of `create` aim the job at what you mean
    to use. The job is cancelled at the end, also after Ctrl-C.

    \b
      dask offload doctor --gpu-type t4 --account lab
    """
    from .. import doctor

    doctor.examine(given(fields), timeout, as_json)


@offload.command(cls=EndsInCommand)
@click.argument("command", nargs=-1, metavar="[-- COMMAND...]")
@click.option(
    "--port",
    metavar="N",
    type=click.IntRange(0, 65535),
    default=0,
    help="For dashboards, on 127.0.0.1. Default: any free one.",
)
@click.option(
    "--config",
    type=click.Path(exists=True, dir_okay=False, resolve_path=True),
    help="A Jupyter config file to read in place of jupyter_server_config.",
)
def serve(command: tuple[str, ...], port: int, config: str | None) -> None:
    """Look after your clusters without JupyterLab.

    The other commands and `dask_offload.connect` find it by themselves. It runs until Ctrl-C,
    SIGTERM or a hang-up, and then stops its clusters. Given a command, it runs for as long as
    that does, and exits with its code.

    \b
      dask offload serve
      dask offload serve -- python analysis.py
    """
    from .. import serve

    serve.serve(command, port, config)
