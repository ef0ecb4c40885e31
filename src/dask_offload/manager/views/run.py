"""Build the API's `Run` from a run in the journal."""

import os
import signal
from collections.abc import Mapping
from pathlib import Path, PurePath

from ...model.runs import Metric, Run
from ...model.units import count
from ...runtime.jobs.ranks import count_ranks
from ...runtime.runs.assignment import lost_pool, why_impossible
from ...runtime.runs.journal import StoredRun
from ..context import ServerContext
from ..messages import why_closed
from ..record import Record
from .overnight import overnight

_SIGNALS = {128 + number: number.name for number in signal.Signals}


def _why_it_waits(run: StoredRun, record: Record, held: bool) -> str:
    if run.pool not in record.resolved.all_pools:
        return lost_pool(run)
    resolved, start = record.resolved.all_pools[run.pool], record.start
    supply, local = record.resolved.supplies[run.pool], record.resolved.kind == "local"
    if why := why_impossible(run.resources, run.gpus, supply, resolved, local, run.ranks):
        return why[1]
    if record.state not in ("starting", "running"):
        return "It waits for you to start the cluster."
    if held:
        return "It waits for the runs that were running to end."
    if not any(start.seen(job).workers for job in start.live_jobs_of(run.pool)):
        if resolved.scaling.maximum == 0 or why_closed(start, run.pool):
            what = f"the pool {run.pool}" if start.pools else "the cluster"
            return f"It waits for you to scale {what} up."
        return "It waits for a job to start."
    if run.ranks:
        unit = "GPU" if resolved.gpus else "core"
        return f"It waits for a job with {count(count_ranks(resolved, run.ranks), unit)} free."
    needs = " ".join(f"{name}={need:g}" for name, need in run.resources.items())
    return f"It waits for a worker with {f'{needs} and ' if needs else ''}a core free."


def _how_it_failed(run: StoredRun) -> str:
    if run.cut_off:
        return f"It was cut off: {run.cause}. {run.gave_up or ''}".rstrip()
    if run.cause:
        return run.cause
    name = _SIGNALS.get(run.exit_code or 0)
    hint = f", which stands for the signal {name}" if name else ""
    who = "It failed" if run.failed_rank is None else f"Rank {run.failed_rank} failed first,"
    return f"{who} with exit code {run.exit_code}{hint}."


def _message(run: StoredRun, record: Record, held: bool) -> str:
    if run.state == "staged":
        why = _why_it_waits(run, record, held)
        end = f"was cut off ({run.cause})" if run.cut_off else "failed"
        return f"Attempt {run.attempts} {end}. {why}" if run.attempts else why
    if run.state == "running":
        return "It is being stopped." if run.stopping else f"It runs in job {run.job}."
    if run.state == "stopped":
        return "It was stopped." if run.attempts else "It was stopped before it started."
    text = "It completed." if run.state == "completed" else _how_it_failed(run)
    return f"{text} It had {count(run.attempts, 'attempt')}." if run.attempts > 1 else text


def _seconds(run: StoredRun) -> float:
    if run.seconds is None and run.started and run.ended:
        return max(0, run.ended - run.started)
    return run.seconds or 0


def _from_root(file: Path, root: Path) -> str | None:
    """Its path in Jupyter, which serves nothing that is hidden or outside its root."""
    for spell in (os.path.abspath, os.path.realpath):
        path = PurePath(os.path.relpath(spell(file), spell(root)))
        if not any(part.startswith(".") for part in path.parts):
            return str(path) if os.path.exists(file) else None  # noqa: PTH110 (it never raises)
    return None


def run_view(
    run: StoredRun,
    record: Record,
    held: bool,
    metrics: Mapping[str, Metric] | None,
    context: ServerContext,
) -> Run:
    """`metrics` is None while its log is being read."""
    output = run.output if run.attempts else None
    warnings = [*overnight(context, record.resolved, run.pool, "run", run.resume), *run.notes]
    return Run.model_validate(
        {
            **vars(run),
            "id": str(run.id),
            "message": _message(run, record, held),
            "cut_off": run.cut_off and run.state == "failed",
            "log_path": str(run.log),
            "seconds": round(_seconds(run), 3),
            "output": output and str(output),
            "output_in_jupyter": output and _from_root(output, context.working_directory),
            "snapshot": run.snapshot and PurePath(run.snapshot).name,
            "metrics": metrics or {},
            "unread": metrics is None,
            "warnings": warnings if run.state in ("staged", "running") else [],
        }
    )
