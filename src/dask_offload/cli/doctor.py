"""`dask offload doctor`: send one tiny job, and check each step on its way."""

import contextlib
import os
import secrets
import signal
import socket
import time
from collections.abc import Callable, Iterator
from dataclasses import asdict, replace
from typing import Any

import click

import dask_offload

from ..batch.kinds import batch_system_of
from ..client import rest
from ..model.errors import Invalid, OffloadError
from ..model.spec import BATCH_ONLY, Kind
from ..model.status import Check, Cluster, Job
from ..model.systems import SYSTEMS
from ..model.units import count, describe_duration, listing
from . import clusters, site, views
from .findings import Failed, Finding, secret_values, set_in, without_secrets
from .group import FAILED, explain
from .job_checks import JobChecks
from .terminal import Progress, hanging, say, show, show_json, ticks

_SPARE_SECONDS = 300

_MEND_ENVIRONMENT = (
    "Choose an environment that has distributed, with --python or --kernel, and check any "
    "--prologue line."
)
_MEND_WORKER = (
    "The node must see your Python and the state_directory, and reach this host. Try --python for "
    "an environment on a shared disk, --prologue 'module load ...', or --interface for another "
    "network."
)


class _Examination:
    """One run of doctor.

    Each step returns a finding, or raises where those after it would be pointless.
    """

    def __init__(self, fields: dict[str, Any], timeout: int) -> None:
        self.name = f"doctor-{secrets.token_hex(3)}"
        self.may_exist = False
        self._fields, self._timeout = fields, timeout
        self._job_checks = JobChecks(self.name, timeout)
        #: Those that the job gets from its spec, and that its log may show.
        self.variables = [*fields.get("env", {}).items(), *set_in(fields.get("prologue", []))]
        self._kind: Kind = "slurm"
        self._asked: Kind | None = None

    def steps(self) -> Iterator[tuple[str, Callable[[], Finding]]]:
        """Each is to be taken before the next is asked for."""
        yield from {"server": self._server, "settings": self._settings}.items()
        self._choose_kind()
        system = SYSTEMS.get(self._kind) or SYSTEMS[next(iter(self._site.systems))]
        yield from {
            f"{system.name} commands": self._commands,
            "site": self._partitions,
            "check": self._check,
            "scheduler": self._scheduler,
            "queue": self._queue,
            "worker connects": self._worker,
            **self._job_checks.steps(),
        }.items()

    def _server(self) -> Finding:
        try:
            rest.request("GET", "clusters")
        except rest.NoServer as error:
            mend = (
                "If Jupyter is up, restart it after `jupyter server extension enable dask_offload`."
            )
            raise Failed(error.message, mend) from None
        which = "A private one" if rest.private_origin() else "It"
        return Finding("ok", f"{which} answers on {socket.gethostname()}.")

    def _settings(self) -> Finding:
        with Progress() as progress:
            progress.update("Reading the site.")
            self._site = site.get(refresh=True)
        if problems := self._site.problems:
            mend = "These are ignored. Correct them, and restart the server."
            return Finding("warning", "\n".join(map(str, problems)), mend)
        return Finding("ok", "No setting is broken.")

    def _choose_kind(self) -> None:
        """The one that is asked for, or else the site's usual system."""
        profiles = {each.name.casefold(): each.spec for each in self._site.profiles}
        profile = profiles.get(self._fields.get("profile", "").casefold())
        self._asked = self._fields.get("kind") or (profile.kind if profile else None)
        self._kind = self._asked or next(iter(self._site.systems))

    def _commands(self) -> Finding:
        if self._kind == "local":
            return Finding("skipped", "Local needs none.")
        system, part = batch_system_of(self._kind), getattr(self._site, self._kind)
        if part is None:
            wanted = listing(SYSTEMS[self._kind].commands, "and")
            raise Failed(f"There is no {system.name}: it takes {wanted}.", system.mend_absence)
        if part.available:
            through = f" through ssh to {part.submit_host}" if part.submit_host else ""
            return Finding("ok", f"{system.name} answers{through}.")
        reason = part.reason or ""
        if part.reason_code != "not_installed":
            raise Failed(reason, system.mend_silence)
        if self._asked or self._fields.keys() & BATCH_ONLY:
            raise Failed(reason, system.mend_absence)
        self._kind = "local"
        return Finding("warning", f"{reason} Trying Local instead.", system.mend_absence)

    def _partitions(self) -> Finding:
        if self._kind == "local":
            return Finding("ok", f"This machine has {site.machine_size(self._site.local)}.")
        part, queue = self._site.systems[self._kind], SYSTEMS[self._kind].queue
        usable = sum(partition.usable for partition in part.partitions)
        if part.partitions and not usable:
            closed = "\n".join(f"{each.name}: {each.reason}" for each in part.partitions)
            raise Failed(closed, "Ask the site's staff for an account that may submit jobs.")
        detail = f"You may use {count(usable, queue)} of {len(part.partitions)}."
        unknown = [f"The {what} could not be read. {why}" for what, why in part.unknown.items()]
        return Finding("warning" if unknown else "ok", "\n".join([detail, *unknown]))

    def _check(self) -> Finding:
        given = self._fields
        workers = max(1, given.get("workers_per_job") or given.get("gpus") or 1)
        tiny: dict[str, object] = {"memory": f"{workers}g"}
        if not given.keys() & {"gpus", "gpu_type"}:  # a site may tie the cores to the GPUs
            tiny["cores"] = workers
        self._spec = {
            "kind": self._kind,
            **({} if given.keys() & {"profile", "directives"} else tiny),
            **({"walltime": "5m"} if self._kind != "local" and "directives" not in given else {}),
            **given,
            "scaling": {"mode": "fixed", "jobs": 1},
            "keep_running": False,
            # Should this process be killed, the cluster still ends by itself.
            "stop_after": f"{3 * self._timeout + _SPARE_SECONDS}s",
        }
        check = Check.model_validate(rest.request("POST", "check", body=self._spec))
        if check.pools:  # a profile's, where the probes would go in place of the one job
            self._spec["pools"] = {}
            check = Check.model_validate(rest.request("POST", "check", body=self._spec))
        if check.problems or not check.resolved:
            mend = "Change the flags to match. `dask offload site` shows what you may ask for."
            raise Failed(explain(Invalid.of(*check.problems)), mend)
        self.variables += [*check.resolved.env.items(), *set_in(check.resolved.prologue)]
        where = f" in {check.resolved.partition}" if check.resolved.partition else ""
        lines = [f"One job of {views.job_size(check.resolved)}{where}."]
        lines += [warning.message for warning in check.warnings]
        return Finding("warning" if check.warnings else "ok", "\n".join(lines))

    def _wait(self, done: Callable[[Cluster], bool], mend: str) -> Cluster:
        """Poll the cluster until `done`, or fail the step.

        A job that fails before the scheduler is up does not fail the scheduler's step.
        """
        give_up = time.monotonic() + self._timeout
        with Progress() as progress:
            for _ in ticks():
                if done(cluster := clusters.get(self.name)):
                    break
                message = cluster.message
                failed = [job for job in cluster.jobs if job.state == "failed"]
                if failed and cluster.state == "running":
                    message = f"Job {failed[0].id}: {failed[0].explanation}"
                elif time.monotonic() > give_up:
                    message = f"Still waiting after {describe_duration(self._timeout)}. {message}"
                elif cluster.state not in ("stopped", "failed") and not clusters.is_stuck(cluster):
                    progress.update(message)
                    continue
                raise Failed(f"{message}\n{self._last_words(cluster)}".strip(), mend)
        return cluster

    def _last_words(self, cluster: Cluster) -> str:
        """The end of the relevant log, read now because the clean-up deletes the logs."""
        if cluster.state != "running" or any(job.log_tail for job in cluster.jobs):
            return views.last_words(cluster)
        job = _started_job(cluster)
        lines = dask_offload.Cluster(self.name).logs(job.id).splitlines()[-12:] if job else []
        return "\n  ".join(["The job's log ends:", *lines]) if lines else ""

    def _scheduler(self) -> Finding:
        self.may_exist = True
        dask_offload.create(self.name, **self._spec)
        cluster = self._wait(lambda cluster: cluster.state == "running", _MEND_ENVIRONMENT)
        return Finding("ok", f"It listens at {cluster.connection and cluster.connection.address}.")

    def _queue(self) -> Finding:
        mend = "Try another --partition or --gpu-type, or wait longer with --timeout."
        job = _started_job(self._wait(lambda cluster: bool(_started_job(cluster)), mend))
        assert job
        return Finding("ok", f"Job {job.id} started{f' on {job.node}' if job.node else ''}.")

    def _worker(self) -> Finding:
        cluster = self._wait(lambda cluster: cluster.workers > 0, _MEND_WORKER)
        return Finding("ok", f"The scheduler has {count(cluster.workers, 'worker')}.")

    def clean_up(self) -> Finding:
        self._job_checks.close()
        try:
            rest.request("DELETE", "clusters", self.name)
        except OffloadError as error:
            if error.status != 404:
                return Finding("failed", error.message, f"Run `dask offload delete {self.name}`.")
        return Finding("ok", "The job and its cluster are gone.")


def _started_job(cluster: Cluster) -> Job | None:
    """A job that has left the queue and run, if any.

    One that ended with no node was cancelled in the queue.
    """
    past_queue = (job for job in cluster.jobs if job.state != "pending")
    return next((job for job in past_queue if job.node or job.state != "ended"), None)


@contextlib.contextmanager
def _on_signals(handler: Any) -> Iterator[None]:
    numbers = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
    before = {number: signal.getsignal(number) for number in numbers}
    for number in numbers:
        if before[number] != signal.SIG_IGN:  # as under nohup
            signal.signal(number, handler)
    try:
        yield
    finally:
        for number, old in before.items():
            signal.signal(number, old)


def _attempt(step: Callable[[], Finding]) -> Finding:
    try:
        return step()
    except Failed as failure:
        return failure.finding
    except OffloadError as error:
        return Finding("failed", explain(error), "Mend that, and run doctor again.")


def _print(step: str, finding: Finding) -> None:
    lines = "\n".join(filter(None, [finding.detail, finding.mend and f"To mend: {finding.mend}"]))
    result = "FAILED" if finding.result == "failed" else finding.result
    with contextlib.suppress(OSError):  # a closed pipe must not keep the job alive
        show(hanging(f"{result:9}{step:16} ", lines))


def examine(fields: dict[str, Any], timeout: int, as_json: bool) -> None:
    """Take each step until one fails, clean up, print the findings and exit."""
    examination = _Examination(fields, timeout)
    findings: dict[str, Finding] = {}

    def note(step: str, finding: Finding) -> None:
        values = secret_values([*os.environ.items(), *examination.variables])
        findings[step] = finding = replace(finding, detail=without_secrets(finding.detail, values))
        if not as_json:
            _print(step, finding)

    try:
        with _on_signals(signal.default_int_handler):
            for step, take in examination.steps():
                note(step, _attempt(take))
                if findings[step].result == "failed":
                    break
    finally:
        if examination.may_exist:
            with _on_signals(lambda *_: say("Cancelling the job first.")):
                note("clean up", examination.clean_up())
    failed = next((step for step, each in findings.items() if each.result == "failed"), None)
    if as_json:
        steps = [{"step": step, **asdict(finding)} for step, finding in findings.items()]
        show_json({"failed": failed, "steps": steps})
    else:
        show(f"\nIt fails at this step: {failed}." if failed else "\nNo step failed.")
    raise click.exceptions.Exit(FAILED if failed else 0)
