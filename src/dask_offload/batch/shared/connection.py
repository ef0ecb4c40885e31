"""Submit, list and cancel the jobs of a `QueueSystem`."""

import asyncio
import contextlib
import os
import time
from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from ...files import write_atomically
from ...model.settings import Settings
from ...model.spec import Resolved
from ...runtime import umask
from ..commands import Commands
from ..dry_runs import DryRuns
from ..errors import BatchError, BatchRefused, BatchUnreachable
from ..host import Host
from ..jobs import Group, KnownJob, NewJob, Sighting, Submission
from ..listings import Listings
from ..site import Allowance, DryRun, SiteFacts
from ..system import BatchConnection
from . import job_start, states
from .site import QueueFacts
from .states import Listed

if TYPE_CHECKING:
    from .system import QueueSystem

_END_SLACK = 20  # a job's clock starts a little after its system's
_MOST_AT_ONCE = 200  # ids in one command


def _as_known(job: KnownJob | None) -> Sighting:
    return Sighting(job.phase, job.reason) if job else Sighting("pending")


def _at_its_end(job: KnownJob, seen: Sighting | None, now: float) -> Sighting | None:
    """A job that has gone as its time ran out has reached its walltime, unless told otherwise."""
    is_vague = not seen or seen.reason in (None, states.KILLED, states.OVER_LIMIT)
    if is_vague and job.deadline and now >= job.deadline - _END_SLACK:
        return Sighting("ended", states.WALLTIME)
    return seen


class QueueConnection(BatchConnection):
    """All clusters of its kind share it."""

    steady_interval = 30.0

    def __init__(self, system: "QueueSystem", settings: Settings, host: Host) -> None:
        self._system, self._settings = system, settings
        self._commands = Commands(settings, host, system.variables, system.out_of_reach)
        # Not in the zone that answers are read in, since a directive may hold a time of day.
        as_given = replace(system.variables, fixed=system.variables.submitting)
        self._submitter = Commands(settings, host, as_given, system.out_of_reach)
        self._listings: Listings[str, list[Listed]] = Listings(
            lambda scope: system.list_jobs(self._commands, scope)
        )
        self._dry_runs = DryRuns(self._try)

    def _prepare(self, submission: Submission) -> str:
        system, start = self._system, job_start.path_of(submission)
        if not start.exists():
            variables = system.environment(os.environ, self._settings)
            text = job_start.on_a_node(submission, variables, umask.read(), self._settings.shell)
            write_atomically(start, text)
        header = job_start.header_of(submission.script.read_text("utf-8"), system.grammar.prefix)
        others = system.other_nodes if submission.nodes > 1 else None
        return job_start.submitted(
            header, start, system.job_id, others, system.variables.submitting
        )

    async def submit(self, submission: Submission, count: int) -> list[NewJob]:
        script = await asyncio.to_thread(self._prepare, submission)
        command, *arguments = self._system.submit_words(submission.tag)
        try:
            output = await self._submitter.run(command, *arguments, stdin=script)
        except BatchUnreachable as error:
            self._listings.not_before(error.runs_until)
            raise
        if not (ids := self._system.submitted.findall(output.stdout)):  # a wrapper may speak first
            said = (output.stdout + output.stderr).strip()[-300:]
            raise BatchUnreachable(f"{command} named no job. It said: {said}")
        return [NewJob(ids[-1])]

    async def _listed(self, group: Group, since: float) -> tuple[float, dict[str, Sighting | None]]:
        """The jobs of the group's name, and those of its own that are too new to be shown."""
        asked_at, listed = await self._listings.since(self._system.scope(group.tag), since)
        new = (j for j in group.live if 0 <= asked_at - j.submitted < self._system.listing_lag)
        shown = {job.id for job in listed}
        unseen = dict.fromkeys(job.id for job in new if job.id not in shown)
        return asked_at, unseen | {job.id: job.seen for job in listed if job.name == group.tag}

    async def _history(self, tag: str, ids: Sequence[str]) -> dict[str, Sighting]:
        with contextlib.suppress(BatchError):  # many sites keep no history, or keep it private
            history = await self._system.history(self._commands, tag, ids[:_MOST_AT_ONCE])
            return {job.id: job.seen for job in history if job.seen and job.name == tag}
        return {}

    async def look(self, group: Group, asked_since: float) -> tuple[float, dict[str, Sighting]]:
        asked_at, listed = await self._listed(group, asked_since)
        live = {job.id: job for job in group.live}
        sightings = {i: seen or _as_known(live.get(i)) for i, seen in listed.items()}
        missing = (job for job in group.live if not (job.id in listed or job.dismissed))
        if gone := [job for job in missing if job.submitted <= asked_at]:
            told = await self._history(group.tag, [job.id for job in gone])
            ends = {job.id: _at_its_end(job, told.get(job.id), asked_at) for job in gone}
            sightings |= {job_id: seen for job_id, seen in ends.items() if seen}
        return asked_at, sightings

    async def _not_over(self, group: Group, ids: Sequence[str], since: float) -> list[str]:
        """Those of `ids` that are known to be the group's, and have not begun to end."""
        _, listed = await self._listed(group, since)
        if self._system.moves_jobs and (missing := [i for i in ids if i not in listed]):
            listed |= await self._history(group.tag, missing)
        over = {i for i, seen in listed.items() if seen and seen.phase in ("closing", "ended")}
        return [i for i in ids if i in listed and i not in over]

    async def cancel(self, group: Group, jobs: Sequence[KnownJob]) -> None:
        """No other job can be hit, even where its system has given an old id out again."""
        newest = max((job.submitted for job in jobs), default=0)
        ids = await self._not_over(group, [job.id for job in jobs], newest)
        refusal = None
        for first in range(0, len(ids), _MOST_AT_ONCE):
            try:
                await self._commands.run(self._system.cancels, *ids[first : first + _MOST_AT_ONCE])
            except BatchRefused as error:
                # It has a line for each job. What any other line means, only a listing can tell.
                if not all(map(self._system.gone.search, str(error).splitlines())):
                    refusal = error
        if refusal and await self._not_over(group, ids, time.time()):
            raise refusal

    def cancel_command(self, tag: str) -> tuple[list[str], str]:
        words = self._system.cancel_all_words(self._commands, tag)
        return self._commands.host.for_another_process(words, self._system.variables)

    async def discover(self) -> SiteFacts:
        system, commands = self._system, self._commands
        facts = QueueFacts(None, None, system.grammar, commands.submit_host)
        try:
            if absent := await commands.why_absent(system.kind):
                return replace(facts, absent=absent)
            return replace(facts, offer=await system.read_site(commands, self._settings))
        except BatchUnreachable as error:
            return replace(facts, out_of_reach=self._silence(error))
        except BatchError as error:  # what it does not tell is left to its submit command
            offer = replace(facts.offer, unknown={"partitions": " ".join(str(error).split())[:500]})
            return replace(facts, offer=offer)

    def _silence(self, error: BatchError) -> str:
        return f"{self._system.name} does not answer: {' '.join(str(error).split())[:500]}"

    async def dry_run(self, job: Resolved, allowance: Allowance | None) -> DryRun:
        if not self._system.verifies:
            return DryRun()
        # Grid Engine tries it on an empty cluster, in which no memory is known to be free.
        return await self._dry_runs.ask(
            self._system.header(job.model_copy(update={"memory": None}), self._settings)
        )

    async def _try(self, script: str) -> DryRun:
        command, *arguments = self._system.submit_words("dask-offload-check")
        try:
            await self._commands.run(command, *arguments, *self._system.verifies, stdin=script)
        except BatchUnreachable as error:
            return DryRun(out_of_reach=self._silence(error))
        except BatchRefused as error:
            return self._system.verdict(str(error))
        except BatchError as error:
            return DryRun(problems=[self._system.explain_refusal(str(error))])
        return DryRun()

    async def end_of_own_job(self) -> float | None:
        if not (own := self._system.own_job(os.environ).id):
            return None
        with contextlib.suppress(BatchError):
            listed = await self._system.list_own_job(self._commands, own)
            return next((job.seen.deadline for job in listed if job.id == own and job.seen), None)
        return None
