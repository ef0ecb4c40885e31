"""What the commands for runs do."""

import contextlib
import itertools
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from textwrap import indent

import click

from ..client import rest
from ..model.errors import OffloadError
from ..model.runs import MAX_PAGE, ChangedRuns, Run, RunCounts
from ..model.units import count
from ..runtime.runs.journal import log_of_rank
from . import clusters, staging, views
from .group import FAILED
from .logs import Output
from .terminal import Progress, one_line, say, show, show_json, ticks
from .watch import UNFINISHED, Watch, each_run, get_page, get_run

_MOST_WARNINGS = 8
_LAST_LINES = 20


def _subject(runs: Sequence[Run]) -> str:
    return f"{'run' if len(runs) == 1 else 'runs'} {staging.span(runs)}"


def _tally(runs: Sequence[Run]) -> str:
    return views.tally(RunCounts(**Counter[str](run.state for run in runs)))


@contextlib.contextmanager
def _leaving(name: str, runs: Sequence[Run]) -> Iterator[None]:
    """If the block is cut short, tell the user that the runs go on."""
    command = f"dask offload runs {name} {staging.span(runs)}"
    try:
        yield
    except KeyboardInterrupt:
        watch = f"{command} --follow" if len(runs) == 1 else command
        say("\nNo longer waiting, but nothing was stopped.")
        say(f"Watch: {watch}\nStop:  {command} --stop")
        raise
    except OffloadError:
        say(f"The waiting is over, but not the {_subject(runs)}. See `{command}`.")
        raise


def run(
    name: str, requests: Sequence[staging.Request], *, start: bool, wait: bool, as_json: bool
) -> None:
    """Stage runs, and as asked start the cluster and wait for them."""
    runs = staging.stage(name, requests)
    (say if wait or as_json else show)(f"Staged {_subject(runs)} on {name}.")
    # Someone who watches one plain run needs no advice for the night.
    if not wait or len(runs) > 1 or runs[0].resume or runs[0].snapshot:
        warnings = list(dict.fromkeys(warning for run in runs for warning in run.warnings))
        for warning in warnings[:_MOST_WARNINGS]:
            say(f"Warning: {warning}")
    code = 0
    with _leaving(name, runs):
        cluster = clusters.call("POST", name, "start") if start else clusters.get(name)
        if not clusters.is_up(cluster):
            say(f"{name} is {cluster.state}. `dask offload start {name}` runs what is staged.")
        if wait:
            watch = Watch(name, runs)
            code = _follow(watch, not as_json) if len(runs) == 1 else _await_all(watch, as_json)
            runs = watch.runs
    if as_json:
        show_json(runs)
    raise click.exceptions.Exit(code)


def _waiting_for(watch: Watch) -> str:
    cluster, (run, *_) = watch.cluster, watch.runs
    own = f"Run {run.id}: {run.message}" if len(watch.runs) == 1 else f"{_tally(watch.runs)}."
    if cluster.workers and cluster.attention == "none":
        return own
    return f"{own} {cluster.message}" if len(watch.runs) > 1 else f"{watch.name}: {cluster.message}"


def _follow(watch: Watch, with_output: bool, rank: int = 0) -> int:
    """Print one run's output until it has ended. Returns its exit code."""
    output, attempts = Output(), 0
    with Progress() as progress:
        for _ in ticks():
            watch.look()
            (run,) = watch.runs
            if run.state != "staged" or run.attempts > attempts:
                progress.clear()
            if run.attempts > attempts and run.state == "running":
                say(f"Run {run.id}: {run.message}")
            attempts = run.attempts
            if with_output and run.attempts:
                output.print_new(_log_path(run, rank))
            if watch.ended:
                break
            if error := watch.obstacle():
                raise error
            if run.state == "staged":
                progress.update(_waiting_for(watch))
    if run.state == "completed":
        return 0
    if with_output and run.failed_rank not in (None, rank):
        _show_last_words(watch.name, run)
    say(f"Run {run.id}: {run.message}")
    return run.exit_code or FAILED


def _log_path(run: Run, rank: int) -> str:
    if rank >= (run.world_size or 1) and (run.attempts or not run.ranks):
        has = f"ranks 0 to {run.world_size - 1}" if run.world_size else "one process"
        raise OffloadError(f"Run {run.id} has no rank {rank}. It has {has}.", status=404)
    return str(log_of_rank(Path(run.log_path), rank))


def _show_last_words(name: str, run: Run) -> None:
    route, query = ("clusters", name, "runs", run.id, "log"), {"rank": run.failed_rank}
    if lines := rest.request("GET", *route, query=query)["text"].rstrip().splitlines():
        tail = indent("\n".join(lines[-_LAST_LINES:]), "  ")
        say(f"The log of rank {run.failed_rank} ends:\n{tail}")


def _await_all(watch: Watch, quiet: bool) -> int:
    """Print a line as each run ends. Returns an exit code for them all."""
    with Progress() as progress:
        for _ in ticks():
            for run in watch.look():
                progress.clear()
                (say if quiet else show)(one_line(f"Run {run.id} ({run.name}): {run.message}"))
            if not watch.unfinished:
                break
            if error := watch.obstacle():
                raise error
            progress.update(_waiting_for(watch))
    say(f"{count(len(watch.runs), 'run')}: {_tally(watch.runs)}.")
    if bad := [run for run in watch.runs if run.state != "completed"]:
        rank = f" --rank {bad[0].failed_rank}" if bad[0].failed_rank else ""
        say(f"To see why: dask offload runs {watch.name} {bad[0].id} --log{rank}")
    return FAILED if bad else 0


def run_once(name: str, options: Mapping[str, object], as_json: bool) -> None:
    """`start --run-once`: start the cluster, wait for its runs, and stop it."""
    newest = get_page(name, (), 0, 1).runs
    watch = Watch(name, each_run(name, UNFINISHED), after=int(newest[0].id) if newest else 0)
    code, error = 0, None
    try:
        if watch.unfinished:
            clusters.ask_to_start(name, options)
            if link := clusters.dashboard_link(clusters.until_running(name)):
                (say if as_json else show)(f"Dashboard: {link}")
            code = _await_all(watch, as_json)
        else:
            say(f"{name} has no staged or running run.")
    except KeyboardInterrupt:
        say(f"\nNo longer waiting, but {name} and its runs go on.")
        say(f"To end them: dask offload stop {name}")
        raise
    except OffloadError as failure:
        # Lost contact says nothing about the runs, which a stop would cut off.
        if failure.status or clusters.get(name).runs.running:
            raise
        error = failure
    if clusters.is_up(clusters.get(name)):
        clusters.stop_and_wait(name)
        say(f"{name} is stopped.")
    if as_json:
        show_json(watch.runs)
    if error:
        say(f"{count(len(watch.unfinished), 'run')} did not start, and can start later.")
    raise error or click.exceptions.Exit(code)


def print_log(name: str, run_id: str, follow: bool, rank: int = 0) -> None:
    run = get_run(name, run_id)
    path = _log_path(run, rank)
    if follow:
        with _leaving(name, [run]):
            raise click.exceptions.Exit(_follow(Watch(name, [run]), True, rank))
    if run.attempts:
        Output().print_new(path)
    else:
        say(f"Run {run.id} has not started. {run.message}")


def _select(name: str, ids: Sequence[str], states: Sequence[str]) -> list[Run]:
    """The runs with these ids and states. A range of ids may have gaps, where runs were deleted.

    It is an error if none is there.
    """
    wanted, oldest = set(ids), min(map(int, ids), default=0)
    if len(ids) == 1:
        found = [get_run(name, ids[0])]
    elif ids:
        newer = itertools.takewhile(lambda run: int(run.id) >= oldest, each_run(name))
        if not (found := [run for run in newer if run.id in wanted]):
            raise OffloadError(f"{name} has no run with any of those ids.", status=404)
    else:
        found = list(each_run(name, states))
    return [run for run in found if not states or run.state in states]


def ids_of_sweep(name: str, sweep: str) -> list[str]:
    return [run.id for run in each_run(name, sweep=sweep)]


def list_some(
    name: str, ids: Sequence[str], states: Sequence[str], limit: int, as_json: bool
) -> None:
    if ids:
        runs = _select(name, ids, states)
    else:
        runs = list(itertools.islice(each_run(name, states, limit or MAX_PAGE), limit or None))
    if as_json:
        show_json(runs[::-1])
    elif not runs:
        say(f"{name} has no {'such ' if states else ''}runs.")
    else:
        show(views.run_text(runs[0]) if len(ids) == 1 else views.runs_table(runs[::-1]))
    if not ids and len(runs) == limit > 0 and (total := get_page(name, states, 0, 1).total) > limit:
        say(f"These are the newest {limit} of {total}. `--limit 0` lists all.")


def change(
    name: str, ids: Sequence[str], states: Sequence[str], delete: bool, as_json: bool
) -> None:
    """Stop the chosen runs, or delete them."""
    chosen = _select(name, ids, states)[::-1]
    route, done, left = "delete-runs" if delete else "stop-runs", [], []
    if chosen:
        answer = rest.request("POST", "clusters", name, route, body={"ids": [r.id for r in chosen]})
        changed = ChangedRuns.model_validate(answer)
        ended, running = set(changed.done), set(changed.running)
        done = [run for run in chosen if run.id in ended]
        left = [run for run in chosen if run.id in running]
    if not delete:
        watch, left = Watch(name, done + left), []
        with Progress() as progress:
            for _ in ticks():
                watch.look()
                if not watch.unfinished:
                    break
                progress.update(f"Waiting for {_subject(list(watch.unfinished.values()))} to end.")
        done = watch.runs
    if as_json:
        show_json(done)
    elif done:
        show(f"{'Deleted' if delete else 'Stopped'} {_subject(done)}.")
    elif not left:
        say(f"There is no such run to {'delete' if delete else 'stop'}.")
    if left:
        raise OffloadError(f"Told to stop, but not ended yet: {_subject(left)}. Try again.")
