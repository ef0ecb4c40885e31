"""Submit, list and cancel a cluster's jobs, on Slurm or on this machine.

Runs in the Jupyter server.
"""

import asyncio
import time
from abc import ABC, abstractmethod
from collections.abc import Sequence

from ..batch.slurm.commands import SlurmRefused
from ..batch.slurm.queue import QueuedJob
from ..runtime.launch import WALLTIME_EXIT_CODE
from . import logs, process, start_folder
from .context import ServerContext
from .record import JobRecord, Phase, ProcessId, Record
from .transitions import NewJob, Sighting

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


class Backend(ABC):
    """What a cluster needs from the place where its jobs run.

    Each call may raise SlurmError or OSError.
    """

    #: How old a listing may get while nothing happens, in seconds.
    steady_interval: float

    def __init__(self, context: ServerContext, record: Record) -> None:
        self._context, self._record, self._start = context, record, record.start
        self._pruning: asyncio.Task[None] | None = None

    async def submit(self, count: int, pool: str) -> list[NewJob]:
        """Submit at least one job of a pool, and as many of `count` as a single call can make."""
        if self._pruning:
            await asyncio.wait([self._pruning])
        jobs = await self._submit(count, pool)
        new, known = [job.id for job in jobs], {job.id for job in self._start.jobs}
        # Nothing waits for it now, since the record must have the new jobs at once.
        pruning = asyncio.to_thread(logs.prune, self._start.logs, new, known)
        self._pruning = asyncio.create_task(pruning)
        return jobs

    @abstractmethod
    async def _submit(self, count: int, pool: str) -> list[NewJob]: ...

    @abstractmethod
    async def look(self, asked_since: float) -> tuple[float, dict[str, Sighting]]:
        """List the jobs of this start. Returns when the listing was made, and the jobs by id."""

    @abstractmethod
    async def cancel(self, jobs: Sequence[JobRecord]) -> None: ...

    async def log_tail(self, job: JobRecord) -> str | None:
        return await asyncio.to_thread(logs.tail, logs.path_of(self._start.logs, job.id))


class SlurmBackend(Backend):
    """Runs each job through sbatch."""

    steady_interval = 30.0

    _arrays_refused: frozenset[str] = frozenset()  # pools

    async def _submit(self, count: int, pool: str) -> list[NewJob]:
        if count >= _SMALLEST_ARRAY and pool not in self._arrays_refused:
            try:
                job_id, site = await self._sbatch(pool, "%A_%a", f"--array=0-{count - 1}")
                return [NewJob(f"{job_id}_{index}", site) for index in range(count)]
            except SlurmRefused:
                # The site bars arrays, or a submit limit refuses this one whole.
                self._arrays_refused |= {pool}
        return [NewJob(*await self._sbatch(pool, "%j"))]

    async def _sbatch(self, pool: str, id_pattern: str, *more: str) -> tuple[str, str | None]:
        path = self._context.store.start_folder(self._record) / start_folder.job_script_name(pool)
        # On the command line, where neither the script nor the environment can override them.
        options = [
            f"--job-name={self._start.tag}",
            f"--output={logs.path_of(self._start.logs.replace('%', '%%'), id_pattern)}",
            f"--chdir={self._context.working_directory}",
            "--no-requeue",
            *more,
        ]
        script = await asyncio.to_thread(path.read_text, encoding="utf-8")
        return await self._context.queue.submit(script, options)

    async def look(self, asked_since: float) -> tuple[float, dict[str, Sighting]]:
        start, queue = self._start, self._context.queue
        sites = {job.site for job in start.live_jobs}
        if start.retry.unsure_since or not sites:
            sites |= {None, *(job.site for job in start.jobs)}
        asked = []
        sightings: dict[str, Sighting] = {}
        for site in sites:
            listing = await queue.listing(site, asked_since)
            asked.append(listing.asked_at)
            jobs = dict(listing.by_name.get(start.tag, {}))
            forgotten = [
                job.id
                for job in start.live_jobs
                if job.site == site
                and job.submitted <= listing.asked_at
                and not (job.id in jobs or job.dismissed)
            ]
            if forgotten:
                history = await queue.history(forgotten, site)
                jobs |= {job.id: job for job in history if _PHASES.get(job.state) == "ended"}
            sightings |= {i: _sighting(job, site, listing.asked_at) for i, job in jobs.items()}
        return min(asked), sightings

    async def cancel(self, jobs: Sequence[JobRecord]) -> None:
        queue, tag = self._context.queue, self._start.tag
        for site in {job.site for job in jobs}:
            if self._record.state == "stopping":
                await queue.cancel_all(tag, site)  # by tag, an array is one request to Slurm
            else:
                ids = [job.id for job in jobs if job.site == site]
                await queue.cancel(tag, ids, site, max(job.submitted for job in jobs))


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


class LocalBackend(Backend):
    """Runs each job as a process on this machine. The job's id is the pid."""

    steady_interval = 1.0

    async def _submit(self, count: int, pool: str) -> list[NewJob]:
        identity = await asyncio.to_thread(self._spawn, pool)
        return [NewJob(str(identity.pid), process=identity)]

    def _spawn(self, pool: str) -> ProcessId:
        log = logs.path_of(self._start.logs, "new")
        identity = start_folder.run(self._context, self._record, "job", log, pool)
        log.replace(logs.path_of(self._start.logs, str(identity.pid)))
        return identity

    def _processes(self, jobs: Sequence[JobRecord]) -> list[ProcessId]:
        """The processes of those jobs that are on this host.

        The others end with their scheduler.
        """
        here = self._start.host == self._context.name
        return [job.process for job in jobs if job.process and here]

    async def look(self, asked_since: float) -> tuple[float, dict[str, Sighting]]:
        now, identities = time.time(), self._processes(self._start.live_jobs)
        return now, await asyncio.to_thread(lambda: {str(p.pid): self._see(p) for p in identities})

    def _see(self, identity: ProcessId) -> Sighting:
        if process.is_alive(identity):
            return Sighting("running", node=self._context.name)
        code = process.reap(identity)
        if code is None:
            return Sighting("ended")
        reason = {0: "COMPLETED", WALLTIME_EXIT_CODE: "TIMEOUT"}.get(code, "FAILED")
        return Sighting("ended", reason, exit_code=max(code, 0), signal=max(-code, 0))

    async def cancel(self, jobs: Sequence[JobRecord]) -> None:
        await asyncio.to_thread(process.end, self._processes(jobs))


def backend_for(context: ServerContext, record: Record) -> Backend:
    return (LocalBackend if record.resolved.kind == "local" else SlurmBackend)(context, record)
