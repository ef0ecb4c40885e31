"""The commands for clusters: their flags and help."""

from typing import Any

import click

from ...model.units import parse_scaling
from ..group import offload
from ..options import given, json_flag, no_wait_flag, pool_flag, read_by, spec_flags


@offload.command()
@click.argument("name")
@spec_flags()
@click.option("--dry-run", is_flag=True, help="Only check the spec, and print the job script.")
@no_wait_flag
@json_flag
def create(name: str, dry_run: bool, no_wait: bool, as_json: bool, **fields: Any) -> None:
    """Make a cluster and start it.

    Give --kind or --profile; the rest has defaults. It is safe to repeat: a stopped cluster of
    that name takes the new spec, and a running one takes --scaling, the idle limits and
    --keep-running.

    \b
      dask offload create demo-gpu --kind slurm --gpu-type t4 --scaling 0:4
      dask offload create demo-here --kind local --resources 'MEM=100e9 CPU=32'
    """
    from .. import clusters

    if dry_run:
        clusters.check(name, given(fields), as_json)
    else:
        clusters.create(name, given(fields), not no_wait, as_json)


@offload.command("list")
@json_flag
def list_(as_json: bool) -> None:
    """List your clusters, stopped ones included."""
    from .. import clusters

    clusters.list_all(as_json)


@offload.command()
@click.argument("name")
@json_flag
def status(name: str, as_json: bool) -> None:
    """Show what a cluster and its jobs are doing."""
    from .. import clusters

    clusters.status(name, as_json)


@offload.command()
@click.argument("name")
@click.option(
    "--run-once",
    is_flag=True,
    help="Wait until no run is staged or running, then stop. Exits 1 unless all completed.",
)
@click.option(
    "--wait-for-running", is_flag=True, help="Hold staged runs until the running ones have ended."
)
@click.option(
    "--log-level",
    type=click.Choice(["debug", "info", "warning", "error"], case_sensitive=False),
    help="Of the scheduler and the workers.",
)
@no_wait_flag
@json_flag
def start(name: str, run_once: bool, no_wait: bool, as_json: bool, **flags: object) -> None:
    """Start a cluster, and print its dashboard's link."""
    if run_once and no_wait:
        raise click.UsageError("--run-once has to wait. Leave out --no-wait.")
    from .. import clusters, runs

    options = {option: value for option, value in flags.items() if value}
    if run_once:
        runs.run_once(name, options, as_json)
    else:
        clusters.start(name, options, not no_wait, as_json)


@offload.command()
@click.argument("name")
@click.argument("jobs", callback=read_by(parse_scaling))
@click.option("--wait", is_flag=True, help="Wait until the least number of jobs is running.")
@pool_flag
@json_flag
def scale(name: str, jobs: dict[str, object], pool: str | None, wait: bool, as_json: bool) -> None:
    """Set how many jobs a cluster has.

    JOBS is a fixed number, such as 2, or a range that follows the work, such as 0:5.
    """
    from .. import clusters

    clusters.scale(name, jobs, pool or "main", wait, as_json)


@offload.command()
@click.argument("name")
@click.option("--off", is_flag=True, help="Let it stop with the server again.")
@json_flag
def keep(name: str, off: bool, as_json: bool) -> None:
    """Have a cluster outlive a shutdown of Jupyter.

    This sets keep_running, also while the cluster runs.
    """
    from .. import clusters

    clusters.report(clusters.call("PATCH", name, body={"keep_running": not off}), as_json)


@offload.command()
@click.argument("name")
@no_wait_flag
@json_flag
def stop(name: str, no_wait: bool, as_json: bool) -> None:
    """Stop a cluster and cancel its jobs.

    Its spec, logs and staged runs stay. Running runs are cut off.
    """
    from .. import clusters

    clusters.stop(name, not no_wait, as_json)


@offload.command()
@click.argument("name")
@click.option(
    "-y",
    "--yes",
    is_flag=True,
    help="Also with unfinished runs, or variables that cannot be saved.",
)
@json_flag
def delete(name: str, yes: bool, as_json: bool) -> None:
    """Stop a cluster and forget it, with its runs."""
    from .. import clusters

    clusters.delete(name, yes, as_json)


@offload.command()
@click.argument("name")
@click.argument("job", required=False)
@click.option("-f", "--follow", is_flag=True, help="Go on printing until it has ended.")
@json_flag
def logs(name: str, job: str | None, follow: bool, as_json: bool) -> None:
    """Print the end of a cluster's logs.

    JOB is a job's id, or 'scheduler'. Without it, all of them are printed. For a run's output,
    see `dask offload runs --help`.
    """
    if follow and as_json:
        raise click.UsageError("Give --follow or --json, not both.")
    from .. import logs

    logs.of_cluster(name, job, follow, as_json)
