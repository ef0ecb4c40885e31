"""What a place where jobs run must offer. A `System` knows, and its `Connection` acts."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence

from ..model.errors import Problem
from ..model.settings import Settings
from ..model.spec import Resolved
from .environment import Variables
from .host import Host
from .jobs import Cause, Explanation, Group, KnownJob, NewJob, Sighting, Submission
from .site import Allowance, Directives, DryRun, OwnJob, SiteFacts


class Connection(ABC):
    """Serves all of a server's clusters of one kind. A call may raise BatchError or OSError."""

    #: How old a listing may get while nothing happens, in seconds.
    steady_interval: float

    @abstractmethod
    async def submit(self, submission: Submission, count: int) -> list[NewJob]:
        """Submit at least one job, and as many of `count` as a single call can make."""

    @abstractmethod
    async def look(self, group: Group, asked_since: float) -> tuple[float, dict[str, Sighting]]:
        """When a listing was made, no earlier than `asked_since`, and the group's jobs by id."""

    @abstractmethod
    async def cancel(self, group: Group, jobs: Sequence[KnownJob]) -> None: ...

    def cancel_command(self, tag: str) -> tuple[list[str] | None, str]:
        """A command line and its input, by which a scheduler ends all jobs of that name."""
        return None, ""


class BatchConnection(Connection):
    """A connection that can also be asked about the site. These calls report failures."""

    @abstractmethod
    async def discover(self) -> SiteFacts: ...

    @abstractmethod
    async def dry_run(self, job: Resolved, allowance: Allowance | None) -> DryRun: ...

    @abstractmethod
    async def end_of_own_job(self) -> float | None:
        """When the job that Jupyter runs in ends, in seconds since the epoch."""


class System(ABC):
    """How a job is asked for, and what the words in its `reason` mean. It has no state."""

    name: str  # for sentences
    out_of_time: str  # the `reason` of a job that has reached its walltime

    # How a launcher learns about its job from the environment. `runtime.launch` describes these.
    id_forms: Sequence[str]
    end_variable: str | None = None
    memory_variables: Mapping[str, str] = {}
    may_only_count_gpus = False
    #: Has a launcher's node, counted from 0, once its job has started one on each. A system
    #: that cannot do so leaves it None, and a spec with several `nodes` is then refused.
    node_number_variable: str | None = None

    @abstractmethod
    def connect(self, settings: Settings, host: Host) -> Connection: ...

    @abstractmethod
    def environment(self, variables: Mapping[str, str], settings: Settings) -> dict[str, str]:
        """Which of Jupyter's variables a cluster's scheduler and jobs get."""

    def header(self, job: Resolved, settings: Settings) -> list[str]:
        """The lines of a job's script that ask for its resources."""
        return []

    @abstractmethod
    def setup(self, settings: Settings) -> list[str]:
        """The shell lines that a job runs before the user's."""

    def launch_words(self, job: Resolved, prefix: Sequence[str]) -> list[str]:
        """The words before the launcher's Python. `prefix` is the setting `launch_prefix`.

        For several nodes, they start it once on each, with the script's variables and its log.
        When one launcher ends, the others must be left some seconds to end by themselves.
        """
        return list(prefix)

    def explain_pending(self, reason: str, job: Resolved) -> Explanation | None:
        """Why a job waits. None where jobs never queue."""
        return None

    def explain_running(self, reason: str | None) -> Explanation | None:
        """Why a job that holds a node is not at work, if it is not."""
        return None

    def is_held(self, reason: str) -> bool:
        """Whether a queued job stays where it is until somebody releases it."""
        return False

    def is_suspended(self, reason: str | None) -> bool:
        return False

    @abstractmethod
    def cause_of_end(self, job: KnownJob) -> Cause: ...

    @abstractmethod
    def explain_end(self, job: KnownJob, asked: Resolved) -> Explanation: ...

    def is_submit_limit(self, refusal: str) -> bool:
        """Whether a refusal is a cap on submitted jobs, which clears as jobs end."""
        return False

    def explain_refusal(self, refusal: str) -> Problem:
        return Problem(None, f"{self.name} refused the job: {refusal}")


class BatchSystem(System):
    """A system with a queue, a site and options of its own."""

    variables: Variables
    #: The variable that names a job's node, also to a Local job inside it.
    node_variable: str | None = None
    #: For sentences: where `inherited_fields` come from.
    inherited_from: str

    # Advice for `doctor`. `mends` is by a pattern that the text of a failure matches.
    mend_absence: str
    mend_silence: str
    mends: Mapping[str, str]

    @abstractmethod
    def connect(self, settings: Settings, host: Host) -> BatchConnection: ...

    @abstractmethod
    def read_directives(
        self, lines: Sequence[str], settings: Settings, last_wins: bool = False
    ) -> Directives:
        """With `last_wins`, an option replaces an earlier one, and is no conflict with it."""

    def environment(self, variables: Mapping[str, str], settings: Settings) -> dict[str, str]:
        return self.variables.for_jobs(variables, settings)

    @abstractmethod
    def inherited_fields(self, variables: Mapping[str, str]) -> dict[str, str]:
        """The spec fields that Jupyter's environment gives a default."""

    @abstractmethod
    def own_job(self, variables: Mapping[str, str]) -> OwnJob: ...
