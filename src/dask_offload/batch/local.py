"""This machine as a place where jobs run. A job is a process, and its id is the pid."""

import asyncio
import time
from collections.abc import Mapping, Sequence
from pathlib import Path

from ..model.settings import Settings
from ..model.spec import Resolved
from ..runtime.launch import WALLTIME_EXIT_CODE
from . import process
from .environment import PRIVATE, without
from .host import Host
from .jobs import (
    FINISHED,
    UNKNOWN_END,
    Cause,
    Explanation,
    Group,
    KnownJob,
    NewJob,
    Sighting,
    Submission,
    explain_exit,
    explain_walltime,
)
from .kinds import batch_systems
from .process import ProcessId
from .system import Connection, System

_CAUSES: dict[str | None, Cause] = {"COMPLETED": "exit", "FAILED": "exit", "TIMEOUT": "walltime"}


def _spawn(submission: Submission) -> NewJob:
    log = Path(submission.logs, "new.log")
    identity = submission.start_here(log)
    log.replace(log.with_stem(str(identity.pid)))
    return NewJob(str(identity.pid), process=identity)


class LocalConnection(Connection):
    """Starts, watches and ends the processes."""

    steady_interval = 1.0

    def __init__(self, host: str) -> None:
        self._host = host

    async def submit(self, submission: Submission, count: int) -> list[NewJob]:
        return [await asyncio.to_thread(_spawn, submission)]

    def _processes(self, group: Group, jobs: Sequence[KnownJob]) -> list[ProcessId]:
        """Those on another host are out of reach, and end with their scheduler."""
        return [job.process for job in jobs if job.process and group.host == self._host]

    async def look(self, group: Group, asked_since: float) -> tuple[float, dict[str, Sighting]]:
        now, identities = time.time(), self._processes(group, group.live)
        return now, await asyncio.to_thread(lambda: {str(p.pid): self._see(p) for p in identities})

    def _see(self, identity: ProcessId) -> Sighting:
        if process.is_alive(identity):
            return Sighting("running", node=self._host)
        code = process.reap(identity)
        if code is None:
            return Sighting("ended")
        reason = {0: "COMPLETED", WALLTIME_EXIT_CODE: "TIMEOUT"}.get(code, "FAILED")
        return Sighting("ended", reason, exit_code=max(code, 0), signal=max(-code, 0))

    async def cancel(self, group: Group, jobs: Sequence[KnownJob]) -> None:
        await asyncio.to_thread(process.end, self._processes(group, jobs))


class LocalSystem(System):
    """It has no queue, so a job never waits and is never refused."""

    name = "Local"
    out_of_time = "TIMEOUT"
    id_forms = ("$DASK_OFFLOAD_JOB",)

    def connect(self, settings: Settings, host: Host) -> Connection:
        return LocalConnection(host.here)

    def environment(self, variables: Mapping[str, str], settings: Settings) -> dict[str, str]:
        """The processes stay inside any job that Jupyter runs in, and keep its variables."""
        finding = [name for system in batch_systems() for name in system.variables.finding]
        return without(variables, PRIVATE, finding, settings)

    def setup(self, settings: Settings) -> list[str]:
        return ["export DASK_OFFLOAD_JOB=$$"]

    def launch_words(self, job: Resolved, prefix: Sequence[str]) -> list[str]:
        return []

    def cause_of_end(self, job: KnownJob) -> Cause:
        return _CAUSES.get(job.reason, "other")

    def explain_end(self, job: KnownJob, asked: Resolved) -> Explanation:
        if job.reason == "TIMEOUT":
            return explain_walltime(asked)
        if job.reason == "FAILED":
            return explain_exit(job.exit_code, job.signal)
        return FINISHED if job.reason else UNKNOWN_END


SYSTEM = LocalSystem()
