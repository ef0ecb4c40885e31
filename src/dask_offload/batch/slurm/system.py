"""Slurm behind the interface: each part of it, and the module that does the work."""

import asyncio
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from ...model.settings import Settings
from ...model.site import SlurmSite
from ...model.spec import Resolved
from ..dry_runs import DryRuns
from ..errors import BatchRefused
from ..host import Host
from ..jobs import Cause, Explanation, Group, KnownJob, NewJob, Phase, Sighting, Submission
from ..site import Allowance, Directives, DryRun, Placed, Request, SiteFacts
from ..system import BatchConnection, BatchSystem
from . import choose_partition, directives, discovery, environment, explain, rules
from .commands import Slurm
from .directives import sbatch_options
from .discovery import site_view
from .dry_run import try_script
from .facts import Facts
from .queue import Queue, QueuedJob
from .rules import Placement

# srun of Slurm 22.05 and 23.02 gives its task one core, unless it is told again.
_CORES_FOR_SRUN = 'export SRUN_CPUS_PER_TASK="${SLURM_CPUS_PER_TASK:-$SLURM_CPUS_ON_NODE}"'
# Lightning takes a job's one task for its whole world, and the job's id for its log's version,
# unless the job has a shell's name.
_AS_A_SHELL = "export SLURM_JOB_NAME=bash"

_ON_EACH_NODE = (
    *("--ntasks-per-node=1", "--export=ALL", "--mpi=none", "--input=none", "--label"),
    # The scheduler dismisses the other launchers once one has gone, and they clean up.
    *("--kill-on-bad-exit=0", "--wait=30"),
)
# Each node looks like a job of one task. Lightning would log and save nothing on any but task 0.
_ALONE = ("env", "SLURM_PROCID=0", "SLURM_NTASKS=1", "SLURM_NPROCS=1", "SLURM_JOB_NAME=bash")

_MEMORY_VARIABLES = {
    "job": "SLURM_MEM_PER_NODE",
    "core": "SLURM_MEM_PER_CPU",
    "gpu": "SLURM_MEM_PER_GPU",
}
_MENDS = {
    r"slurm (does not answer|is not answering).*(\bssh\b|the connection to)|submit_host": (
        "Slurm's commands run on c.DaskOffload.submit_host. `ssh -o BatchMode=yes HOST sinfo` must "
        "work from here. With a second factor, share one login by ControlMaster in ~/.ssh/config."
    ),
    r"refused the job.*(permission denied|(this|that) (host|node)|login node)": (
        "If this host may not submit jobs, set c.DaskOffload.submit_host to one that may."
    ),
    r"refused the job.*--mem\b": "Set c.DaskOffload.memory_option to what the site wants.",
    r"refused the job.*--(gres|gpus)\b": "Set c.DaskOffload.gpu_option to what the site wants.",
}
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
    reason = {"RUNNING": None, "PENDING": job.reason}.get(job.state, job.state)
    return Sighting(
        phase,
        reason=None if phase == "closing" else reason,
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

    def __init__(self, settings: Settings, host: Host) -> None:
        self._settings, self._slurm = settings, Slurm(settings, host)
        self._queue, self._dry_runs = Queue(self._slurm), DryRuns(partial(try_script, self._slurm))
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
        verdict = await self._dry_runs.ask(SYSTEM.header(job, self._settings))
        # --test-only says no while the nodes are down, though a real job would wait for them.
        return (
            replace(verdict, problems=[]) if allowance and allowance.waits_for_repair else verdict
        )

    async def end_of_own_job(self) -> float | None:
        return await discovery.end_of_own_job(self._slurm)


class SlurmSystem(BatchSystem):
    """Jobs are submitted with sbatch."""

    name = "Slurm"
    out_of_time = "TIMEOUT"

    id_forms = ("${SLURM_ARRAY_JOB_ID}_${SLURM_ARRAY_TASK_ID}", "$SLURM_JOB_ID")
    node_variable = "SLURMD_NODENAME"
    node_number_variable = "SLURM_NODEID"
    end_variable = "SLURM_JOB_END_TIME"  # since 23.02
    memory_variables = _MEMORY_VARIABLES
    variables = environment.VARIABLES
    inherited_from = "an SBATCH_ variable in Jupyter's environment"

    mend_absence = (
        "If there is Slurm here, start the server where sbatch is on PATH (`module load "
        "slurm`), or set c.DaskOffload.commands. If it is on another host, set "
        "c.DaskOffload.submit_host."
    )
    mend_silence = "Try `sinfo`. If that fails too, tell the site's staff."
    mends = _MENDS

    inherited_fields = staticmethod(environment.inherited_fields)
    own_job = staticmethod(environment.own_job)

    explain_pending = staticmethod(explain.explain_pending)
    explain_refusal = staticmethod(explain.explain_refusal)
    is_held = staticmethod(explain.is_held)
    is_suspended = staticmethod(explain.is_suspended)
    is_submit_limit = staticmethod(explain.is_submit_limit)

    def connect(self, settings: Settings, host: Host) -> BatchConnection:
        return SlurmConnection(settings, host)

    def read_directives(
        self, lines: Sequence[str], settings: Settings, last_wins: bool = False
    ) -> Directives:
        return directives.sort_directives(lines, last_wins)

    def header(self, job: Resolved, settings: Settings) -> list[str]:
        return [f"#SBATCH {option}" for option in sbatch_options(job, settings)]

    def setup(self, settings: Settings) -> list[str]:
        return [_AS_A_SHELL, *([_CORES_FOR_SRUN] if settings.launch_prefix else [])]

    def launch_words(self, job: Resolved, prefix: Sequence[str]) -> list[str]:
        if job.nodes == 1:
            return list(prefix)
        srun, *rest = prefix if prefix and Path(prefix[0]).name == "srun" else ["srun", *prefix]
        size = (f"--nodes={job.nodes}", f"--ntasks={job.nodes}", f"--cpus-per-task={job.cores}")
        return [srun, *size, *_ON_EACH_NODE, *rest, *_ALONE]

    def explain_running(self, reason: str | None) -> Explanation | None:
        return explain.NOT_AT_WORK.get(reason)

    def cause_of_end(self, job: KnownJob) -> Cause:
        return explain.CAUSES.get(explain.end_state(job), "other")

    def explain_end(self, job: KnownJob, asked: Resolved) -> Explanation:
        return explain.explain_end(explain.end_state(job), job.exit_code, job.signal, asked)


SYSTEM = SlurmSystem()
