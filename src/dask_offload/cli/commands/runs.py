"""The commands for runs: their flags and help."""

import random
import re
from pathlib import Path
from typing import Any

import click

from ...model import trials
from ..group import offload
from ..options import (
    given,
    json_flag,
    parse_ids,
    parse_resources,
    parse_variables,
    pool_flag,
    read_by,
)
from ..terminal import say

_STATES = ("staged", "running", "completed", "failed", "stopped")


class EndsInCommand(click.Command):
    """A command whose last argument is another command line.

    That one's flags are never parsed as ours.
    """

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        words, hint = tuple(args), "Put -- before the command, and this command's flags before --."
        try:
            rest = super().parse_args(ctx, args)
        except click.NoSuchOption as error:
            if "--" in words:
                raise
            raise click.UsageError(f"{error.format_message()} {hint}", ctx) from None
        command = ctx.params.get("command")
        if command and words[-len(command) :] != command and not ctx.resilient_parsing:
            raise click.UsageError(hint, ctx)
        return rest


@offload.command(cls=EndsInCommand)
@click.argument("name")
@click.argument("command", nargs=-1, required=True, metavar="-- COMMAND...")
@click.option(
    "--resources",
    metavar="'NAME=N ...'",
    multiple=True,
    callback=read_by(parse_resources),
    help="What it holds of a worker: 'GPU=1 MEM=50e9'.",
)
@pool_flag
@click.option(
    "--gpus",
    metavar="IDS",
    multiple=True,
    callback=read_by(parse_ids),
    help="The only devices it sees, such as 0,1. To reserve one, use --resources GPU=1.",
)
@click.option(
    "--ranks",
    metavar="N|all",
    help="Run it as torchrun would, in N processes: one a GPU, or else one a core.",
)
@click.option(
    "--env",
    metavar="NAME[=VALUE]",
    multiple=True,
    callback=read_by(parse_variables),
    help="A variable for it. Repeatable.",
)
@click.option("--cwd", metavar="FOLDER", default=".", help="Where it runs. Default: here.")
@click.option("--retries", metavar="N", type=int, help="Repeats after a failure or a cut-off.")
@click.option(
    "--snapshot", is_flag=True, help="Run the code as it is now, whatever you edit later."
)
@click.option("--resume", is_flag=True, help="Start it again on the next job when its own ends.")
@click.option("--name", "label", metavar="TEXT", help="Its name in lists and on the dashboard.")
@click.option(
    "--set",
    "axes",
    metavar="NAME=VALUES",
    multiple=True,
    callback=read_by(trials.parse_sets),
    help="Values for {NAME}: a list [a,b], or a range [1:10] to draw from. Repeatable.",
)
@click.option(
    "--trials",
    "count",
    metavar="N",
    type=click.IntRange(1, trials.MAX_TRIALS),
    help="Draw this many at random. Without it, every combination runs.",
)
@click.option("--seed", metavar="N", type=click.IntRange(min=0), help="Draw the same again.")
@click.option("--stage", is_flag=True, help="Only queue it: start nothing.")
@click.option("--no-wait", is_flag=True, help="Queue it, start the cluster, and return.")
@click.option("--dry-run", is_flag=True, help="Only print what would run.")
@json_flag
def run(
    name: str,
    command: tuple[str, ...],
    cwd: str,
    axes: trials.Axes | None,
    count: int | None,
    seed: int | None,
    stage: bool,
    no_wait: bool,
    dry_run: bool,
    as_json: bool,
    label: str | None,
    snapshot: bool,
    resume: bool,
    ranks: str | None,
    **fields: Any,
) -> None:
    """Run a command on a cluster, or many trials of it.

    It starts the cluster, prints the run's output and exits with the run's code. For trials, it
    prints a line as each ends, and exits 1 unless all completed. Ctrl-C only ends the waiting:
    the runs go on. No shell reads the command, and `python` is the cluster's.

    \b
      dask offload run gpu --resources GPU=1 -- python train.py
      dask offload run gpu --ranks all -- python train.py
      dask offload run gpu --set 'lr=[0.1,0.01]' -- python train.py '--lr={lr}'
      dask offload run gpu --stage --set 'n=[1:10]' --trials 5 -- sleep '{n}'
      dask offload run gpu --snapshot --set 'lr=[0.1,0.01]' -- fit.ipynb
    """
    chosen = _choose(axes or {}, count, seed, command, fields["env"] or {})
    try:
        folder = str(Path(cwd).absolute())
    except OSError:
        raise click.UsageError("This shell's folder is gone. Give --cwd a full path.") from None
    from .. import runs, staging

    template = given({**fields, "command": list(command), "cwd": folder, "name": label})
    template |= given({"snapshot": snapshot or None, "resume": resume or None})
    if ranks is not None:
        template["ranks"] = int(ranks) if re.fullmatch(r"[0-9]{1,9}", ranks) else ranks
    requests = staging.requests_for(template, chosen)
    if dry_run:
        staging.show_requests(requests, as_json)
    else:
        runs.run(name, requests, start=not stage, wait=not (stage or no_wait), as_json=as_json)


def _choose(
    axes: trials.Axes,
    count: int | None,
    seed: int | None,
    command: tuple[str, ...],
    env: dict[str, str],
) -> list[trials.Trial]:
    if seed is not None and count is None:
        raise click.UsageError("--seed has nothing to draw without --trials.")
    try:
        trials.refuse_unused(axes, command, env)
        if count is None:
            return trials.grid(axes)
    except ValueError as error:
        raise click.BadParameter(str(error), param_hint="'--set'") from None
    if seed is None:
        seed = random.randrange(10**6)
        if axes:
            say(f"Drawing with --seed {seed}.")
    return trials.draw(axes, count, seed)


@offload.command()
@click.argument("name")
@click.argument("ids", nargs=-1, callback=read_by(parse_ids))
@click.option(
    "--state",
    "states",
    type=click.Choice(_STATES),
    multiple=True,
    help="Only runs in this state. Repeatable.",
)
@click.option("--sweep", metavar="ID", help="Only the runs of a sweep: the id of its first run.")
@click.option(
    "--limit",
    metavar="N",
    type=click.IntRange(min=0),
    help="List the newest N, or all with 0. Default: 50, or all with --json. With --compare, "
    "the first N.",
)
@click.option("--log", is_flag=True, help="Print one run's output.")
@click.option("-f", "--follow", is_flag=True, help="Print it as it comes, and exit with its code.")
@click.option("--rank", metavar="N", type=click.IntRange(min=0), help="Whose output. Default: 0.")
@click.option("--stop", is_flag=True, help="Stop the runs.")
@click.option("--delete", is_flag=True, help="Stop the runs, and forget them and their output.")
@click.option("--compare", is_flag=True, help="Show each run's params and metrics.")
@click.option("--sort", metavar="METRIC", help="With --compare: ascending by this column.")
@click.option("--reverse", is_flag=True, help="With --compare: descending.")
@click.option("--csv", "as_csv", is_flag=True, help="With --compare: print CSV.")
@json_flag
def runs(
    name: str,
    ids: list[int] | None,
    states: tuple[str, ...],
    sweep: str | None,
    limit: int | None,
    log: bool,
    follow: bool,
    rank: int | None,
    stop: bool,
    delete: bool,
    compare: bool,
    sort: str | None,
    reverse: bool,
    as_csv: bool,
    as_json: bool,
) -> None:
    """List a cluster's runs, or compare, read, stop or delete some.

    \b
      dask offload runs gpu --state failed
      dask offload runs gpu --compare --sort loss
      dask offload runs gpu 7 --log
      dask offload runs gpu 3-7 --stop
      dask offload runs gpu --sweep 3 --stop
      dask offload runs gpu --state completed --delete
    """
    if (log or follow) + stop + delete + compare > 1:
        raise click.UsageError("Give only one of --log, --stop, --delete and --compare.")
    if (sort is not None or reverse or as_csv) and not compare:
        raise click.UsageError("--sort, --reverse and --csv go with --compare.")
    if rank is not None and not (log or follow):
        raise click.UsageError("--rank goes with --log or --follow.")
    if as_csv and as_json:
        raise click.UsageError("Give only one of --csv and --json.")
    if ids and sweep is not None:
        raise click.UsageError("Give either ids or --sweep.")
    if (log or follow) and (len(ids or ()) != 1 or states or as_json):
        raise click.UsageError("--log and --follow take one run's id, and no --state or --json.")
    if (stop or delete) and not (ids or states or sweep):
        raise click.UsageError("Say which runs, by their ids or with --state or --sweep.")
    if limit is not None and (ids or stop or delete or (sweep and not compare)):
        raise click.UsageError("--limit is only for listing, without ids or --sweep.")
    from .. import comparing, runs

    wanted = [str(each) for each in ids or ()] if sweep is None else runs.ids_of_sweep(name, sweep)
    if log or follow:
        runs.print_log(name, wanted[0], follow, rank or 0)
    elif compare:
        table = comparing.chosen(name, wanted, states, sort, reverse, limit)
        comparing.print_table(name, table, as_csv, as_json)
    elif stop or delete:
        runs.change(name, wanted, states, delete, as_json)
    else:
        default = 0 if as_json else 50
        runs.list_some(name, wanted, states, default if limit is None else limit, as_json)
