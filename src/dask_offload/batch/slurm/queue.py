"""Submit, list and cancel jobs. One `Queue` serves every cluster, so they share each squeue."""

import asyncio
import contextlib
import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

from ...model.units import parse_slurm_time
from ..errors import BatchError, BatchRefused, BatchUnreachable
from ..jobs import JOB_ID
from ..listings import Listings
from .commands import Slurm
from .environment import VARIABLES

_FIELDS = "JobArrayID:|,Name:|,State:|,TimeLeft:|,StartTime:|,NodeList:|,exit_code:|,Reason:"

_SUBMITTED = re.compile(
    r"(?:Submitted batch job )?([0-9]+)(?:(?:;| on cluster )([\w.-]+))?", re.ASCII
)
_ALREADY_GONE = re.compile(r"invalid job id|already complet|no active jobs", re.IGNORECASE)


@dataclass(frozen=True)
class QueuedJob:
    """One job as squeue or sacct describes it."""

    id: str
    name: str
    state: str
    seconds_left: int | None = None
    start: float | None = None  # an estimate while it is pending
    node: str | None = None
    exit_code: int | None = None
    signal: int | None = None
    reason: str | None = None
    unlimited: bool = False  # it has no time limit


@dataclass(frozen=True)
class Listing:
    """The user's jobs from one call of squeue, and when that call was made."""

    asked_at: float
    by_name: Mapping[str, Mapping[str, QueuedJob]]  # and then by id


def parse_submission(stdout: str) -> tuple[str, str | None] | None:
    """The job's id and its Slurm cluster. A site's wrapper may print other numbers first."""
    matches = (_SUBMITTED.fullmatch(line.strip()) for line in reversed(stdout.splitlines()))
    return next(((match[1], match[2]) for match in matches if match), None)


def _parse_exit(text: str) -> tuple[int | None, int | None]:
    """`code:signal`, or before Slurm 23 the raw status from wait(2)."""
    match = re.fullmatch(r"([0-9]{1,10})(?::([0-9]{1,3}))?", text.strip())
    if not match:
        return None, None
    if match[2]:
        return int(match[1]), int(match[2])
    return (int(match[1]) >> 8, int(match[1]) & 0x7F) if int(match[1]) < 2**16 else (None, None)


def parse_queue(stdout: str) -> list[QueuedJob]:
    jobs = []
    for line in stdout.split("\n"):
        fields = [field.strip() for field in line.split("|", 7)]
        if len(fields) != 8 or not JOB_ID.fullmatch(fields[0]):
            continue  # a "CLUSTER:" heading, or part of another job's odd name
        job_id, name, state, left, start, node, status, reason = fields
        jobs.append(
            QueuedJob(
                job_id,
                name,
                state,
                parse_slurm_time(left),
                float(start) if re.fullmatch(r"[0-9]{1,11}", start) else None,
                None if node in ("", "n/a", "(null)") else node,
                *_parse_exit(status),
                reason or None,
                left == "UNLIMITED",
            )
        )
    return jobs


def _on(site: str | None) -> list[str]:
    return [f"--clusters={site}"] if site else []


class Queue:
    """Submits, lists and cancels this user's Slurm jobs.

    In each method, `site` is the Slurm cluster that sbatch named, or None for the default one.
    """

    def __init__(self, slurm: Slurm) -> None:
        self._slurm = slurm
        self._listings = Listings(self._ask)

    async def submit(self, script: str, options: Sequence[str]) -> tuple[str, str | None]:
        """Run sbatch. Returns the job's id and its `site`."""
        try:
            output = await self._slurm.run("sbatch", "--parsable", *options, stdin=script)
        except BatchUnreachable as error:
            self._listings.not_before(error.runs_until)
            raise
        submitted = parse_submission(output.stdout)
        if submitted is None:
            raise BatchUnreachable(f"sbatch named no job. It said: {output.stdout.strip()[-300:]}")
        return submitted

    def cancel_all_command(self, name: str) -> tuple[list[str], str]:
        """`cancel_all` for another process to do: a command line, and its input."""
        words = [self._slurm.path("scancel"), f"--name={name}"]
        return self._slurm.host.for_another_process(words, VARIABLES, uid_option="--user=")

    async def cancel_all(self, name: str, site: str | None) -> None:
        user = await self._slurm.host.user()
        await self._scancel(f"--user={user.uid}", f"--name={name}", *_on(site))

    async def cancel(self, name: str, ids: Collection[str], site: str | None, since: float) -> None:
        """Cancel jobs by id.

        Only those of that name, submitted before `since`, are cancelled, so a wrong id cannot hit
        another job.
        """
        # Checked here and not with --name: given a filter, scancel ends an element's whole array.
        ours = (await self.listing(site, since)).by_name.get(name, {})
        if confirmed := [job_id for job_id in ids if job_id in ours]:
            await self._scancel(*_on(site), *confirmed)

    async def _scancel(self, *arguments: str) -> None:
        try:
            await self._slurm.run("scancel", *arguments)
        except BatchRefused as error:
            lines = str(error).splitlines()
            errors = [line for line in lines if "error" in line.lower()]  # the rest is a banner
            if not all(map(_ALREADY_GONE.search, errors or lines)):
                raise

    async def listing(self, site: str | None, asked_since: float) -> Listing:
        """This user's jobs, from a call of squeue made no earlier than `asked_since`.

        Raises BatchError. After a failure, the same error is raised until a pause has passed.
        """
        return Listing(*await self._listings.since(site, asked_since))

    async def _ask(self, site: str | None) -> dict[str, dict[str, QueuedJob]]:
        options = ("--me", "--all", "--array", "--noheader", "--states=all", f"--Format={_FIELDS}")
        output = await self._slurm.run("squeue", *options, *_on(site))
        by_name: dict[str, dict[str, QueuedJob]] = {}
        for job in await asyncio.to_thread(parse_queue, output.stdout):
            by_name.setdefault(job.name, {})[job.id] = job
        return by_name

    async def history(self, ids: Collection[str], site: str | None) -> list[QueuedJob]:
        """How jobs ended that squeue has forgotten. Empty at a site without accounting."""
        jobs = []
        with contextlib.suppress(BatchError):
            options = ("-nPX", f"--jobs={','.join(ids)}", "--format=JobID,State,ExitCode")
            output = await self._slurm.run("sacct", *options, *_on(site))
            for line in output.stdout.splitlines():
                if len(fields := line.split("|")) == 3:
                    code, signal = _parse_exit(fields[2])
                    state = fields[1].partition(" ")[0]
                    jobs.append(QueuedJob(fields[0], "", state, exit_code=code, signal=signal))
        return jobs
