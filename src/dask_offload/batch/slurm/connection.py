"""Run a cluster's jobs on Slurm, and ask it about the site.

Runs in the Jupyter server.
"""

import asyncio
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from ...model.errors import Problem
from ...model.settings import Settings
from ...model.site import SlurmSite
from ...model.spec import Resolved
from ..errors import BatchRefused
from ..jobs import Group, KnownJob, NewJob, Phase, Sighting, Submission
from ..site import Allowance, DryRun, Placed, Request, SiteFacts
from ..system import BatchConnection
from . import choose_partition, discovery, rules
from .commands import Slurm
from .dry_run import DryRuns
from .explain import explain_refusal, is_submit_limit
from .facts import Facts
from .job_limits import Placement
from .options import sbatch_options
from .queue import Queue, QueuedJob
from .site_view import site_view

_PHASES: dict[str, Phase] = {
    **dict.fromkeys(
        ("PENDING", "REQUEUED", "REQUEUE_HOLD", "REQUEUE_FED", "RESV_DEL_HOLD", "SPECIAL_EXIT"),
        "pending",
    ),
    "EXPEDITING": "pending",
    **dict.fromkeys(("COMPLETING", "STAGE_OUT"), "closing"),
    **dict.fromkeys(
        ("COMPLETED", "CANCELLED", "FAILED", "TIMEOUT", "OUT_OF_MEMORY", "NODE_FAIL"), "ended"
    ),
    **dict.fromkeys(("PREEMPTED", "BOOT_FAIL", "DEADLINE", "REVOKED"), "ended"),
}  # any other state, known or not, still holds a node

#: Fewer go one by one, and keep the plain ids that people know.
_SMALLEST_ARRAY = 10


def _sighting(job: QueuedJob, site: str | None, asked_at: float) -> Sighting:
    phase = _PHASES.get(job.state, "running")
    reason: str | None = job.state
    if job.state == "RUNNING" or phase == "closing":
        reason = None
    elif job.state == "PENDING":
        reason = job.reason
    return Sighting(
        phase,
        reason=reason,
        unlimited=job.unlimited,
        node=job.node,
        site=site,
        start=job.start,
        deadline=asked_at + job.seconds_left if job.seconds_left else None,
        exit_code=job.exit_code,
        signal=job.signal,
    )


@dataclass(frozen=True)
class SlurmFacts(SiteFacts):
    """Answers the catalog from what discovery has found."""

    facts: Facts

    def view(self) -> SlurmSite:
        return site_view(self.facts)

    def place(self, request: Request) -> Placed:
        return choose_partition.place(request, self.facts)

    def allowance(self, job: Resolved, settings: Settings) -> Allowance | None:
        facts, named = self.facts, job.partition
        partition = facts.partitions.get(named) if named else facts.default_partition
        return rules.allowance(Placement(job, partition, facts, settings)) if partition else None


class SlurmConnection(BatchConnection):
    """All clusters share its queue, and so each squeue."""

    steady_interval = 30.0

    def __init__(self, settings: Settings) -> None:
        self._settings, self._slurm = settings, Slurm(settings)
        self._queue, self._dry_runs = Queue(self._slurm), DryRuns(self._slurm)
        self._refused_as_array: set[Path] = set()  # scripts

    async def submit(self, submission: Submission, count: int) -> list[NewJob]:
        if count >= _SMALLEST_ARRAY and submission.script not in self._refused_as_array:
            try:
                job_id, site = await self._sbatch(submission, "%A_%a", f"--array=0-{count - 1}")
                return [NewJob(f"{job_id}_{index}", site) for index in range(count)]
            except BatchRefused:
                # The site bars arrays, or a submit limit refuses this one whole.
                self._refused_as_array.add(submission.script)
        return [NewJob(*await self._sbatch(submission, "%j"))]

    async def _sbatch(self, job: Submission, id_pattern: str, *more: str) -> tuple[str, str | None]:
        log = Path(job.logs.replace("%", "%%"), f"{id_pattern}.log")
        # On the command line, where neither the script nor the environment can override them.
        options = [
            f"--job-name={job.tag}",
            f"--output={log}",
            f"--chdir={job.working_directory}",
            "--no-requeue",
            *more,
        ]
        script = await asyncio.to_thread(job.script.read_text, encoding="utf-8")
        return await self._queue.submit(script, options)

    async def look(self, group: Group, asked_since: float) -> tuple[float, dict[str, Sighting]]:
        sites = {job.site for job in group.live}
        if group.may_have_more or not sites:
            sites |= {None, *(job.site for job in group.known)}
        asked = []
        sightings: dict[str, Sighting] = {}
        for site in sites:
            listing = await self._queue.listing(site, asked_since)
            asked.append(listing.asked_at)
            jobs = dict(listing.by_name.get(group.tag, {}))
            forgotten = [
                job.id
                for job in group.live
                if job.site == site
                and job.submitted <= listing.asked_at
                and not (job.id in jobs or job.dismissed)
            ]
            if forgotten:
                history = await self._queue.history(forgotten, site)
                jobs |= {job.id: job for job in history if _PHASES.get(job.state) == "ended"}
            sightings |= {i: _sighting(job, site, listing.asked_at) for i, job in jobs.items()}
        return min(asked), sightings

    async def cancel(self, group: Group, jobs: Sequence[KnownJob]) -> None:
        for site in {job.site for job in jobs}:
            if group.is_stopping:
                await self._queue.cancel_all(group.tag, site)  # so an array is one request
            else:
                ids = [job.id for job in jobs if job.site == site]
                await self._queue.cancel(group.tag, ids, site, max(job.submitted for job in jobs))

    def cancel_command(self, tag: str) -> tuple[list[str], str]:
        return self._queue.cancel_all_command(tag)

    async def discover(self) -> SiteFacts:
        facts = await discovery.discover(self._slurm)
        return SlurmFacts(facts.absent, facts.out_of_reach, facts)

    async def dry_run(self, job: Resolved, allowance: Allowance | None) -> DryRun:
        verdict = await self._dry_runs.ask(sbatch_options(job, self._settings))
        result = DryRun(verdict.start, verdict.out_of_reach)
        if verdict.awaits_reservation:
            message = "The reservation has not begun, so jobs wait until it does."
            result.warnings.append(Problem("reservation", message))
        if verdict.refusal and is_submit_limit(verdict.refusal):
            message = "You have as many jobs queued as Slurm allows. New ones wait until some end."
            result.warnings.append(Problem("scaling", message))
        # --test-only says no while the nodes are down, though a real job would wait for them.
        elif verdict.refusal and not (allowance and allowance.waits_for_repair):
            result.problems.append(explain_refusal(verdict.refusal))
        return result

    async def end_of_own_job(self) -> float | None:
        return await discovery.end_of_own_job(self._slurm)

    async def close(self) -> None:
        await self._slurm.host.close()
