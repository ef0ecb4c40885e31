"""The `offload` group, which turns every failure into a message and an exit code."""

from typing import Any

import click

from ..model.errors import OffloadError
from .options import flag_of
from .terminal import say

FAILED = 1
REFUSED = 2  # what click gives for a bad command line
UNAVAILABLE = 3
INTERRUPTED = 130

_CODES: dict[int | None, int] = {413: REFUSED, 422: REFUSED, 503: UNAVAILABLE}


def explain(error: OffloadError) -> str:
    """An error as text. A refused spec's problems come one to a line, under their flags' names."""
    if error.status != 422 or not error.problems:
        return error.message
    return "\n".join(
        f"{flag_of(problem.field)}: {problem.message}" if problem.field else problem.message
        for problem in error.problems
    )


class _Offload(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.commands)  # in the order of use, where click would sort them

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except OffloadError as error:
            say(f"Error: {explain(error)}")
            ctx.exit(_CODES.get(error.status, FAILED))
        except KeyboardInterrupt:
            ctx.exit(INTERRUPTED)


@click.group(cls=_Offload, context_settings={"help_option_names": ["-h", "--help"]})
def offload() -> None:
    """Run your own Dask clusters, here or on Slurm, PBS, LSF or Grid Engine.

    These commands talk to your Jupyter server on this host, or to `dask offload serve`.

    \b
      dask offload create demo --kind slurm --gpu-type t4
      dask offload run demo -- python train.py
      dask offload stop demo

    Exit codes: 0 done, 1 failed, 2 bad arguments or a refused spec, 3 no server, or a system out of
    reach, 130 interrupted.
    """
