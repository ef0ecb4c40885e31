"""Format clusters and runs as text."""

import shlex
from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import datetime, timezone
from textwrap import indent

from ..model.runs import Run, RunCounts
from ..model.spec import MAIN, Resolved, Scaling
from ..model.status import Cluster, GpuUse, Job
from ..model.systems import SYSTEMS
from ..model.units import count, describe_bytes, describe_duration
from .terminal import table

_NAME_WIDTH = 48


def quantities(resources: Mapping[str, float]) -> str:
    """Resources as `GPU=1 MEM=5e+10`."""
    return " ".join(f"{name}={amount:g}" for name, amount in resources.items())


def job_size(resolved: Resolved) -> str:
    gpus = f"{resolved.gpus} x {resolved.gpu_type or 'GPU'}" if resolved.gpus else None
    memory = describe_bytes(resolved.memory) if resolved.memory else None
    nodes = f"{resolved.nodes} nodes, each with " if resolved.nodes > 1 else ""
    return nodes + ", ".join(filter(None, [gpus, count(resolved.cores, "core"), memory]))


def job_count(scaling: Scaling) -> str:
    if scaling.mode == "fixed":
        return count(scaling.jobs, "job")
    return f"{scaling.minimum} to {count(scaling.maximum, 'job')}, on demand"


def tally(runs: RunCounts) -> str:
    """Counts of runs as `2 staged, 1 running`."""
    return ", ".join(f"{number} {state}" for state, number in runs if number)


def _clock(moment: datetime | None) -> str | None:
    return moment.astimezone().strftime("%b %d %H:%M:%S") if moment else None


def clusters_table(clusters: Iterable[Cluster]) -> str:
    rows: list[Sequence[object]] = [("NAME", "KIND", "STATE", "WORKERS", "RUNS TO DO", "MESSAGE")]
    for each in clusters:
        kind, to_do = each.resolved and each.resolved.kind, each.runs.staged + each.runs.running
        rows.append((each.name, kind, each.state, each.workers, to_do, each.message))
    return table(rows)


def facts_text(rows: Iterable[tuple[str, object]]) -> str:
    return table((f"{label}:", value) for label, value in rows if value not in (None, ""))


def spec_facts(resolved: Resolved) -> Iterator[tuple[str, object]]:
    """The label and value of each line that describes a spec."""
    for name in resolved.all_pools if resolved.pools else ():
        facts = [text for _, text in spec_facts(resolved.of_pool(name)) if text]
        yield f"Pool {name}", "; ".join(map(str, facts))
    if resolved.pools:
        return
    system = SYSTEMS.get(resolved.kind)
    queue = system.queue if system else ""
    place = {queue: resolved.partition, "QoS": resolved.qos, "account": resolved.account}
    named = (f"{word} {name}" for word, name in place.items() if name)
    yield "Runs on", ", ".join([system.name, *named]) if system else "this machine"
    time = f", for {describe_duration(resolved.walltime)}" if resolved.walltime else ""
    yield "Each job", f"{job_size(resolved)}, {count(resolved.workers_per_job, 'worker')}{time}"
    yield "Resources", quantities(resolved.worker_resources)
    yield "Scaling", job_count(resolved.scaling)


def _job_row(job: Job) -> Sequence[object]:
    left = None if job.seconds_left is None else describe_duration(job.seconds_left)
    start = f" It may start at {_clock(job.estimated_start)}." if job.estimated_start else ""
    return job.id, job.state, job.node, job.workers, left, job.explanation + start


def _gpu_row(job: Job, gpu: GpuUse) -> Sequence[object]:
    sizes = (gpu.memory_used_bytes, gpu.memory_total_bytes)
    memory = " of ".join(describe_bytes(size) for size in sizes if size is not None)
    use = None if gpu.utilization is None else f"{gpu.utilization}%"
    idle = describe_duration(gpu.idle_seconds) if gpu.idle_seconds else None
    return job.id, gpu.id, use, memory, idle, gpu.name


def cluster_text(cluster: Cluster, dashboard: str | None) -> str:
    stops = cluster.stops_in_seconds
    facts = [
        *(spec_facts(cluster.resolved) if cluster.resolved else ()),
        ("Workers", cluster.workers),
        ("Runs", tally(cluster.runs)),
        *(("Background", cell.describe()) for cell in cluster.background if not cell.has_ended),
        ("Stops in", None if stops is None else f"{describe_duration(stops)}, unless it gets work"),
        ("Held by", cluster.holder),
        ("Dashboard", dashboard),
        *(("Warning", warning) for warning in cluster.warnings),
    ]
    parts = [f"{cluster.name} is {cluster.state}. {cluster.message}", facts_text(facts)]
    if cluster.jobs:
        head = ("JOB", "STATE", "NODE", "WORKERS", "TIME LEFT", "NOTE")
        rows = [head, *map(_job_row, cluster.jobs)]
        if cluster.pools:
            pools = ["POOL", *(job.pool for job in cluster.jobs)]
            rows = [(row[0], pool, *row[1:]) for row, pool in zip(rows, pools, strict=True)]
        parts.append(table(rows))
    if gpus := [_gpu_row(job, gpu) for job in cluster.jobs for gpu in job.gpus]:
        parts.append(table([("JOB", "GPU", "USE", "MEMORY", "IDLE FOR", "MODEL"), *gpus]))
    return "\n\n".join(filter(None, [*parts, last_words(cluster)]))


def last_words(cluster: Cluster) -> str:
    """The end of the log of what failed, if anything did."""
    tails = [("The log", cluster.log_tail)]
    tails += [(f"The log of job {job.id}", job.log_tail) for job in cluster.jobs]
    whose, tail = next(((whose, tail) for whose, tail in tails if tail), ("", ""))
    return "" if tail in cluster.message else f"{whose} ends:\n{indent(tail, '  ')}"


def _time_taken(run: Run) -> str | None:
    """By all of its attempts."""
    if not run.started:
        return None
    so_far = (datetime.now(timezone.utc) - run.started).total_seconds()
    return describe_duration(run.seconds + (so_far if run.state == "running" else 0))


def _short(name: str) -> str:
    """Shorten a name in its middle, since trials differ at the end."""
    half = _NAME_WIDTH // 2
    return name if len(name) <= _NAME_WIDTH else f"{name[: half - 3]}...{name[-half:]}"


def runs_table(runs: Iterable[Run]) -> str:
    rows: list[Sequence[object]] = [("ID", "STATE", "EXIT", "TIME", "JOB", "NAME", "NOTE")]
    for run in runs:
        plain = run.state in ("running", "completed")  # the other columns say it all
        row = (run.id, run.state, run.exit_code, _time_taken(run), run.job, _short(run.name))
        rows.append((*row, None if plain else run.message))
    return table(rows if any(row[-1] for row in rows[1:]) else [row[:-1] for row in rows])


def run_text(run: Run) -> str:
    attempts = f"{run.attempts} of {run.retries + 1}" if run.retries else None
    facts = [
        ("Name", run.name),
        ("State", run.state),
        ("Command", run.command and shlex.join(run.command)),
        ("File", run.file),
        ("Folder", run.cwd),
        ("Variables", " ".join(run.env)),  # their values may be secrets
        ("Resources", quantities(run.resources)),
        ("Pool", None if run.pool == MAIN else run.pool),
        ("GPUs", ",".join(map(str, run.gpus))),
        ("Ranks", run.world_size or run.ranks),
        ("Params", " ".join(f"{name}={value}" for name, value in run.params.items())),
        ("Metrics", " ".join(f"{name}={value}" for name, value in run.metrics.items())),
        ("Sweep", run.sweep),
        ("Snapshot", run.snapshot),
        ("Attempts", f"{run.attempts}, and it resumes" if run.resume else attempts),
        ("Job", run.job),
        ("Staged", _clock(run.staged)),
        ("Started", _clock(run.started)),
        ("Time", _time_taken(run)),
        ("Exit code", run.exit_code),
        ("Log", run.log_path if run.started else None),
        ("Output", run.output),
        *(("Warning", warning) for warning in run.warnings),
    ]
    return f"Run {run.id}: {run.message}\n\n{facts_text(facts)}"
