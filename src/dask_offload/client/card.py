"""A cluster as a notebook shows it, in text and in HTML. Pure, and runs in the user's kernel."""

from __future__ import annotations

from collections.abc import Iterator
from html import escape

from ..model import status
from ..model.spec import Resolved
from ..model.systems import SYSTEMS
from ..model.units import count, describe_bytes, describe_duration, format_duration, listing

_COLOURS = {"running": "success", "failed": "error", "starting": "warn", "stopping": "warn"}
_BOX = (
    "display: inline-block; max-width: 48em; padding: 0.6em 0.9em; line-height: 1.5; "
    "border: 1px solid var(--jp-border-color1, #bbb); border-radius: 4px"
)


def _shape(spec: Resolved) -> str:
    gpus = f"{spec.gpus} x {spec.gpu_type}" if spec.gpu_type else count(spec.gpus, "GPU")
    each = [
        gpus if spec.gpus else None,
        count(spec.cores, "core"),
        describe_bytes(spec.memory) if spec.memory else None,
        format_duration(spec.walltime) if spec.walltime else None,
    ]
    system = SYSTEMS.get(spec.kind)
    place = f"{system.name} {spec.partition or ''}".strip() if system else "This machine"
    least, most = spec.scaling.minimum, count(spec.scaling.maximum, "job")
    jobs = f"{least} to {most} on demand" if spec.scaling.mode == "adaptive" else most
    nodes = f"{spec.nodes} nodes, each with " if spec.nodes > 1 else ""
    return f"{place}, {jobs}. A job has {nodes}{', '.join(filter(None, each))}."


def _job(job: status.Job) -> str:
    where = f" on {job.node}" if job.node else ""
    left = f", {describe_duration(job.seconds_left)} left" if job.seconds_left else ""
    return f"Job {job.id}, {job.state}{where}{left}. {job.explanation}"


def _details(info: status.Cluster) -> Iterator[str]:
    jobs, spec = [job for job in info.jobs if job.state != "ended"], info.resolved
    if spec and info.pools:
        for pool in info.pools:
            yield f"Pool {pool.name}: {_shape(spec.of_pool(pool.name))}"
            yield from (_job(job) for job in jobs if job.pool == pool.name)
    else:
        yield from [_shape(spec)] if spec else []
        yield from map(_job, jobs)
    yield from (f"Background cell {c.describe()}" for c in info.background if not c.has_ended)
    yield from _totals(info)


def _totals(info: status.Cluster) -> Iterator[str]:
    stored, usage = info.stored, info.usage
    kinds = {"result": stored.results, "variable": stored.variables}
    if held := [count(number, noun) for noun, number in kinds.items() if number]:
        yield f"In the store: {listing(held, 'and')}, {describe_bytes(stored.bytes)}."
    if usage.gpu_hours:
        idle = usage.idle_gpu_hours / usage.gpu_hours
        yield f"{usage.gpu_hours:.2f} GPU hours used, {idle:.0%} of them idle."


def _warnings(info: status.Cluster) -> list[str]:
    edited = listing(info.stale_modules, "and")
    stale = [f"It runs the old code of {edited}. Call cluster.reload()."] if edited else []
    return [f"Warning: {text}" for text in (*info.warnings, *stale)]


def as_text(info: status.Cluster) -> str:
    head = f"{info.name}, {info.state}: {info.message}"
    return "\n  ".join([head, *_details(info), *_warnings(info)])


def as_html(info: status.Cluster, origin: str = "") -> str:
    """`origin` is the server's address, for a page that is not its own."""
    colour = f"var(--jp-{_COLOURS.get(info.state, 'border')}-color1, gray)"
    head = f'<span style="color: {colour}">&#9679;</span> <b>{escape(info.name)}</b> {info.state}'
    if info.dashboard_url:
        link = escape(f"{origin}{info.dashboard_url}status")
        head += f' &middot; <a href="{link}" target="_blank">Dashboard</a>'
    rows = [
        f"<div>{head}</div><div>{escape(info.message)}</div>",
        *(f'<div style="opacity: 0.75">{escape(line)}</div>' for line in _details(info)),
        *(f"<div><b>{escape(line)}</b></div>" for line in _warnings(info)),
    ]
    # The classes keep MathJax from reading a $ in a message as mathematics.
    return f'<div class="tex2jax_ignore mathjax_ignore" style="{_BOX}">{"".join(rows)}</div>'
