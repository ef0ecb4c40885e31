"""What a folder has to say of its batch system, for `connection.py` to do the rest."""

import re
from abc import abstractmethod
from collections.abc import Mapping, Sequence

from ...model.errors import Problem
from ...model.settings import Settings
from ...model.spec import Kind, Resolved
from ...model.status import Attention
from ...model.systems import SYSTEMS
from ..commands import Commands
from ..host import Host
from ..jobs import Cause, Explanation, KnownJob
from ..site import Directives, DryRun, OwnJob
from ..system import BatchConnection, BatchSystem
from . import job_start, states
from .connection import QueueConnection
from .options import Grammar, whole
from .site import Offer
from .states import Listed


def patterns(*alternatives: str) -> re.Pattern[str]:
    return re.compile("|".join(alternatives), re.IGNORECASE)


class QueueSystem(BatchSystem):
    """A system that has named queues, and takes a script with a header on standard input."""

    kind: Kind
    grammar: Grammar

    # Inside a job:
    job_id: str  # shell text for its number
    cores_variable: str
    #: For `job_start.submitted`. None where the system has no plain way to reach other nodes.
    other_nodes: tuple[str, str] | None = None

    # Its commands, and what they print:
    cancels: str
    releases: str  # a held job
    verifies: Sequence[str] = ()  # the options by which a job is checked and not submitted
    submitted: re.Pattern[str]  # its group is the job's number
    out_of_reach: re.Pattern[str]
    gone: re.Pattern[str]  # of a job that has ended, or is sure to
    submit_limit: re.Pattern[str]
    #: By a pattern that is found in a refusal: the field at fault, and any advice.
    refusals: Mapping[str, tuple[str, str]]
    #: By a pattern that is found in the reason for a wait: who has to act, and a sentence.
    waits: Mapping[str, tuple[Attention, str]]

    listing_lag = 0  # for how many seconds a listing may lack a new job
    moves_jobs = False  # to other servers, after which only `history` has them

    out_of_time, may_only_count_gpus = states.WALLTIME, True
    id_forms = (f"${job_start.JOB_VARIABLE}",)
    inherited_from = "a variable in Jupyter's environment"

    def __init__(self) -> None:
        self.name, self.mends = SYSTEMS[self.kind].name, {}
        self.node_number_variable = self.other_nodes and job_start.NODE_VARIABLE
        self.mend_absence = (
            f"If there is {self.name} here, start the server where {self.grammar.command} is on "
            "PATH, or set c.DaskOffload.commands. If it is on another host, set "
            "c.DaskOffload.submit_host."
        )

    @abstractmethod
    def submit_words(self, tag: str) -> Sequence[str]:
        """A command and the options that no header may override."""

    @abstractmethod
    def cancel_all_words(self, commands: Commands, tag: str) -> list[str]:
        """A command line that ends this user's jobs of that name."""

    def scope(self, tag: str) -> str:
        """What `list_jobs` is given. Clusters whose scope is the same share each listing."""
        return ""

    @abstractmethod
    async def list_jobs(self, commands: Commands, scope: str) -> list[Listed]:
        """Raises BatchError, also for an answer that is cut short."""

    async def list_own_job(self, commands: Commands, job_id: str) -> list[Listed]:
        """A listing that has the job in which Jupyter runs."""
        return await self.list_jobs(commands, "")

    async def history(self, commands: Commands, tag: str, ids: Sequence[str]) -> list[Listed]:
        """How jobs ended that a listing no longer has."""
        return []

    @abstractmethod
    async def read_site(self, commands: Commands, settings: Settings) -> Offer: ...

    def verdict(self, refusal: str) -> DryRun:
        return DryRun(problems=[self.explain_refusal(refusal)])

    def connect(self, settings: Settings, host: Host) -> BatchConnection:
        return QueueConnection(self, settings, host)

    def header(self, job: Resolved, settings: Settings) -> list[str]:
        return [f"{self.grammar.prefix} {each}" for each in self.grammar.options(job, settings)]

    def setup(self, settings: Settings) -> list[str]:
        return []

    def read_directives(
        self, lines: Sequence[str], settings: Settings, last_wins: bool = False
    ) -> Directives:
        return self.grammar.read(lines, settings, last_wins)

    def inherited_fields(self, variables: Mapping[str, str]) -> dict[str, str]:
        return {}

    def own_job(self, variables: Mapping[str, str]) -> OwnJob:
        number = variables.get(self.variables.job_id, "").partition(".")[0]
        cores = self.own_cores(variables.get(self.cores_variable, "")) if number else None
        return OwnJob(number or None, cores, None)

    def own_cores(self, text: str) -> int | None:
        """From the value of `cores_variable`."""
        return whole(text)

    def explain_pending(self, reason: str, job: Resolved) -> Explanation:
        if reason == states.HELD:
            advice = f"Let it go with {self.releases}, or ask the site's staff why."
            return Explanation(f"It is on hold. {advice}", "user")
        said = reason.removeprefix(states.ERROR).rstrip(".; ")
        if reason.startswith(states.ERROR):
            return Explanation(f"{self.name} could not start it, and holds it: {said}.", "user")
        if not said:
            return Explanation("It waits in the queue.", "wait")
        found = (entry for sign, entry in self.waits.items() if re.search(sign, said, re.I))
        attention, text = next(found, ("wait", "It waits."))
        return Explanation(f"{text} {self.name} says: {said}.", attention)

    def explain_running(self, reason: str | None) -> Explanation | None:
        text = f"{self.name} has suspended it. Its work goes on when it is resumed."
        return Explanation(text, "site") if self.is_suspended(reason) else None

    def is_held(self, reason: str) -> bool:
        return reason == states.HELD or reason.startswith(states.ERROR)

    def is_suspended(self, reason: str | None) -> bool:
        return reason == states.SUSPENDED

    def cause_of_end(self, job: KnownJob) -> Cause:
        return states.CAUSES.get(job.reason, "other")

    def explain_end(self, job: KnownJob, asked: Resolved) -> Explanation:
        return states.explain_end(job, asked)

    def is_submit_limit(self, refusal: str) -> bool:
        return bool(self.submit_limit.search(refusal))

    def explain_refusal(self, refusal: str) -> Problem:
        noise = r"(?m)^(qsub: |Unable to run job: (job rejected: )?|Exiting\.$)|Job not submitted\."
        lines = [line.strip() for line in re.sub(noise, "", refusal).splitlines() if line.strip()]
        said = " ".join(line if line[-1] in ".!?:" else f"{line}." for line in lines)[-2000:]
        found = (entry for sign, entry in self.refusals.items() if re.search(sign, said, re.I))
        field, advice = next(found, (None, ""))
        message = f"{self.name} refused the job: {said or 'it gave no reason.'} {advice}"
        return Problem(field, message.strip())
