"""What the commands for clusters do."""

import sys
from collections.abc import Callable, Mapping
from typing import Any

import click

import dask_offload

from ..client import rest
from ..model.errors import Invalid, OffloadError
from ..model.pools import as_sentence, field_of
from ..model.status import Check, Cluster
from ..model.units import count
from ..runtime.wording import listing
from . import views
from .terminal import Progress, say, show, show_json, ticks


def call(method: str, name: str, *path: str, body: object = None) -> Cluster:
    """Send a request about one cluster, and return the cluster from the answer."""
    return Cluster.model_validate(rest.request(method, "clusters", name, *path, body=body))


def get(name: str) -> Cluster:
    return call("GET", name)


def is_up(cluster: Cluster) -> bool:
    return cluster.state in ("starting", "running")


def is_stuck(cluster: Cluster, pool: str | None = None) -> bool:
    """Whether no job will bring a worker unless the user acts. Of that pool, or of any."""
    jobs = [job for job in cluster.jobs if pool in (None, job.pool)]
    live = [job for job in jobs if job.state not in ("ended", "failed")]
    barred = all(job.state == "pending" and job.attention == "user" for job in live)
    own = next((each for each in cluster.pools if each.name == pool and not live), cluster)
    return own.attention == "user" and barred


def failure(cluster: Cluster) -> OffloadError:
    """The error to raise for a cluster that has stopped, failed or is stuck."""
    lead = {"running": "cannot get a worker", "failed": "failed"}.get(cluster.state, "has stopped")
    lines = [cluster.with_message(f"{cluster.name} {lead}."), views.last_words(cluster)]
    return OffloadError("\n".join(filter(None, lines)))


def wait_until(name: str, condition: Callable[[Cluster], bool]) -> Cluster:
    """Poll a cluster until the condition holds, showing its message meanwhile."""
    try:
        with Progress() as progress:
            for _ in ticks():
                if condition(cluster := get(name)):
                    break
                progress.update(f"{name}: {cluster.message}")
    except KeyboardInterrupt:
        say(f"No longer waiting. `dask offload status {name}` shows how it goes on.")
        raise
    return cluster


def dashboard_link(cluster: Cluster) -> str | None:
    """The dashboard's URL, or only its path where the server does not know its address."""
    if not cluster.dashboard_url:
        return None
    return f"{(rest.server_note() or {}).get('origin', '')}{cluster.dashboard_url}status"


def as_data(cluster: Cluster) -> dict[str, Any]:
    """A cluster as `--json` prints it."""
    return {**cluster.model_dump(mode="json"), "dashboard_link": dashboard_link(cluster)}


def report(cluster: Cluster, as_json: bool) -> None:
    """Print a cluster's warnings, state and dashboard link."""
    for warning in cluster.warnings:
        say(f"Warning: {warning}")
    if as_json:
        show_json(as_data(cluster))
        return
    show(cluster.with_message(f"{cluster.name} is {cluster.state}."))
    if link := dashboard_link(cluster):
        show(f"Dashboard: {link}")


def until_running(name: str) -> Cluster:
    """Wait for a start to finish. Raises if the cluster ends up not running."""
    cluster = wait_until(name, lambda cluster: cluster.state not in ("starting", "stopping"))
    if cluster.state != "running":
        raise failure(cluster)
    return cluster


def create(name: str, fields: dict[str, Any], wait: bool, as_json: bool) -> None:
    dask_offload.create(name, **fields)
    report(until_running(name) if wait else get(name), as_json)


def check(name: str, fields: dict[str, Any], as_json: bool) -> None:
    """`create --dry-run`: print the resolved spec and the job script."""
    answer = Check.model_validate(rest.request("POST", "check", body={"name": name, **fields}))
    for warning in answer.warnings:
        say(f"Warning: {as_sentence(warning)}")
    if as_json:
        show_json(answer)
    if answer.problems:
        raise Invalid.of(*answer.problems)
    if answer.resolved and not as_json:
        scripts = [f"==> {name} <==\n{pool.script}" for name, pool in answer.pools.items()]
        parts = [
            views.facts_text(views.spec_facts(answer.resolved)),
            *(scripts or [answer.script or ""]),
        ]
        show("\n\n".join(part.rstrip() for part in parts))


def list_all(as_json: bool) -> None:
    clusters = list(dask_offload.clusters())
    if as_json:
        show_json([as_data(cluster) for cluster in clusters])
    elif clusters:
        show(views.clusters_table(clusters))
    else:
        say("You have no clusters. Make one with `dask offload create NAME --kind local`.")


def status(name: str, as_json: bool) -> None:
    cluster = get(name)
    if as_json:
        show_json(as_data(cluster))
    else:
        show(views.cluster_text(cluster, dashboard_link(cluster)))


def ask_to_start(name: str, options: Mapping[str, object]) -> Cluster:
    """Ask the server to start a cluster, without waiting for it."""
    if "log_level" in options and is_up(get(name)):
        say(f"{name} is up already, so it keeps its log level. Stop it first to change that.")
    return call("POST", name, "start", body=options or None)


def start(name: str, options: Mapping[str, object], wait: bool, as_json: bool) -> None:
    cluster = ask_to_start(name, options)
    report(until_running(name) if wait else cluster, as_json)


def scale(name: str, scaling: Mapping[str, object], pool: str, wait: bool, as_json: bool) -> None:
    def has_its_jobs(cluster: Cluster) -> bool:
        if not is_up(cluster) or is_stuck(cluster, pool):
            raise failure(cluster)
        assert cluster.resolved
        asked, jobs = cluster.resolved.all_pools[pool], (j for j in cluster.jobs if j.pool == pool)
        full = [job.state for job in jobs if job.workers >= asked.all_workers]
        return cluster.state == "running" and full.count("running") >= asked.scaling.minimum

    cluster = call("PATCH", name, body={field_of(pool, "scaling"): scaling})
    if wait:
        cluster = wait_until(name, has_its_jobs)
    for warning in cluster.warnings:
        say(f"Warning: {warning}")
    if as_json:
        show_json(as_data(cluster))
    elif cluster.resolved:
        later = "" if is_up(cluster) else f" It is {cluster.state}: that applies once it starts."
        what = f"Pool {pool} of {name}" if cluster.pools else name
        jobs = views.job_count(cluster.resolved.all_pools[pool].scaling)
        show(f"{what} is scaled to {jobs}.{later}")


def stop_and_wait(name: str) -> Cluster:
    call("POST", name, "stop")
    cluster = wait_until(name, lambda cluster: cluster.state != "stopping" or cluster.stale)
    if cluster.state == "stopping":
        raise OffloadError(cluster.message, status=503)
    return cluster


def _unsavable(cluster: Cluster) -> list[str]:
    return [each for kernel in cluster.kernels for each in kernel.unsavable]


def _cells(cluster: Cluster) -> list[str]:
    return [f"background cell {each.label}" for each in cluster.background if not each.has_ended]


def stop(name: str, wait: bool, as_json: bool) -> None:
    if cells := _cells(cluster := get(name)):
        click.echo(f"This interrupts {listing(cells, 'and')}.", err=True)
    if losses := _unsavable(cluster):
        click.echo(f"Lost, since it cannot be saved: {listing(losses, 'and')}.", err=True)
    report(stop_and_wait(name) if wait else call("POST", name, "stop"), as_json)


def delete(name: str, yes: bool, as_json: bool) -> None:
    cluster = get(name)
    to_do, unsavable = cluster.runs.staged + cluster.runs.running, _unsavable(cluster)
    losses = (
        [f"{count(to_do, 'run')} staged or running"] * bool(to_do) + _cells(cluster) + unsavable
    )
    if losses and not yes:
        loss = f"{name} has {listing(losses, 'and')}, which would be lost."
        if not (sys.stdin.isatty() and click.confirm(f"{loss} Delete it?", err=True)):
            raise OffloadError(f"{loss} It is kept. Add --yes to delete it all the same.")
    with Progress() as progress:
        progress.update(f"Deleting {name}.")
        rest.request("DELETE", "clusters", name)
    if as_json:
        show_json({"name": name, "deleted": True})
    else:
        show(f"{name} is deleted.")
