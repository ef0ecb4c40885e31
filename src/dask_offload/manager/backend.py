"""Hand one cluster's jobs to the system of its kind, and look after their logs.

Runs in the Jupyter server.
"""

import asyncio
from collections.abc import Sequence

from ..batch.jobs import Group, NewJob, Sighting, Submission
from . import logs, start_folder
from .context import ServerContext
from .record import JobRecord, Record


class Backend:
    """What the reconciler acts through. Each call may raise BatchError or OSError."""

    def __init__(self, context: ServerContext, record: Record) -> None:
        self._context, self._record, self._start = context, record, record.start
        self._connection = context.connections.to(record.resolved.kind)
        self._pruning: asyncio.Task[None] | None = None
        self.steady_interval = self._connection.steady_interval

    async def submit(self, count: int, pool: str) -> list[NewJob]:
        """Submit at least one job of a pool, and as many of `count` as a single call can make."""
        if self._pruning:
            await asyncio.wait([self._pruning])
        jobs = await self._connection.submit(self._submission(pool), count)
        new, known = [job.id for job in jobs], {job.id for job in self._start.jobs}
        # Nothing waits for it now, since the record must have the new jobs at once.
        pruning = asyncio.to_thread(logs.prune, self._start.logs, new, known)
        self._pruning = asyncio.create_task(pruning)
        return jobs

    async def look(self, asked_since: float) -> tuple[float, dict[str, Sighting]]:
        """List the jobs of this start. Returns when the listing was made, and the jobs by id."""
        return await self._connection.look(self._group(), asked_since)

    async def cancel(self, jobs: Sequence[JobRecord]) -> None:
        await self._connection.cancel(self._group(), jobs)

    async def log_tail(self, job: JobRecord) -> str | None:
        return await asyncio.to_thread(logs.tail, logs.path_of(self._start.logs, job.id))

    def _submission(self, pool: str) -> Submission:
        context, record = self._context, self._record
        return Submission(
            tag=self._start.tag,
            script=context.store.start_folder(record) / start_folder.job_script_name(pool),
            working_directory=context.working_directory,
            logs=self._start.logs,
            start_here=lambda log: start_folder.run(context, record, "job", log, pool),
        )

    def _group(self) -> Group:
        start, is_stopping = self._start, self._record.state == "stopping"
        return Group(start.tag, start.host, start.jobs, bool(start.retry.unsure_since), is_stopping)
