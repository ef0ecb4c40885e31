"""What the catalog and a batch system tell each other about a site and a spec."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import datetime
from typing import Literal

from ..model.errors import Problem
from ..model.settings import Settings
from ..model.site import SlurmSite
from ..model.spec import Options, Resolved

Per = Literal["job", "core", "gpu"]


@dataclass(frozen=True)
class Share:
    """A directive that gives `field` as so much for the job, or for each core or GPU."""

    text: str
    field: Literal["cores", "memory"]
    per: Per
    amount: int  # cores or bytes; 0 for all the memory of the node


@dataclass(frozen=True)
class Directives:
    """A spec's `directives`, sorted by what each of them means."""

    fields: dict[str, object]  # the spec's fields that they stand for
    shares: list[Share]
    rest: list[str]  # to be passed on
    refusals: list[str]


@dataclass(frozen=True)
class OwnJob:
    """The job that Jupyter itself runs in, as far as its environment tells."""

    id: str | None
    cores: int | None
    memory: int | None


@dataclass(frozen=True)
class Request:
    """One pool's options, for which a partition is wanted."""

    options: Options
    partition_is_chosen: bool  # by the user, and not just a default
    #: From options, and the partition's usual cores for a GPU and its longest walltime.
    resolve: Callable[[Options, int | None, int | None], Resolved]
    settings: Settings


@dataclass(frozen=True)
class Limit:
    """One limit, and who sets it."""

    value: int
    owner: str  # "QoS lion", "account lab" or "partition cpu"

    @property
    def field(self) -> str:
        """The spec field to change to get out of this limit: qos, account or partition."""
        return self.owner.split()[0].lower()


@dataclass(frozen=True)
class Allowance:
    """What a site grants the jobs of one shape in one partition."""

    default_memory: int | None = None  # of a job that asks for none
    submit_limit: Limit | None = None  # on jobs that are queued or running
    concurrent_limit: Limit | None = None  # on jobs that run at once
    tallies: frozenset[str] = frozenset()  # the site's counts of jobs that include these
    submit_tally: str | None = None  # the one that limits submissions; None for all jobs
    waits_for_repair: bool = False  # nodes fit, but all of them are out of service
    warnings: list[Problem] = field(default_factory=list)


@dataclass(frozen=True)
class Placed:
    """A spec resolved for the chosen partition, with its problems and warnings there."""

    resolved: Resolved
    allowance: Allowance | None = None  # None where the partition is not known
    problems: list[Problem] = field(default_factory=list)
    warnings: list[Problem] = field(default_factory=list)


@dataclass(frozen=True)
class DryRun:
    """What the system says of a job that it is shown but not given."""

    start: datetime | None = None
    out_of_reach: str | None = None
    problems: list[Problem] = field(default_factory=list)
    warnings: list[Problem] = field(default_factory=list)


def unavailable(absent: str | None, out_of_reach: str | None) -> SlurmSite:
    """The part of `GET site` for a system that cannot be used."""
    if absent:
        return SlurmSite(available=False, reason=absent, reason_code="not_installed")
    return SlurmSite(available=False, reason=out_of_reach, reason_code="not_answering")


@dataclass(frozen=True)
class SiteFacts(ABC):
    """What a batch system has told of its site at one time. The methods ask it nothing more."""

    absent: str | None  # why it is not installed
    out_of_reach: str | None  # why it does not answer

    @abstractmethod
    def view(self) -> SlurmSite:
        """Its part of `GET site`."""

    @abstractmethod
    def place(self, request: Request) -> Placed:
        """Resolve a request for the partition with the fewest objections. Raises Invalid."""

    @abstractmethod
    def allowance(self, job: Resolved, settings: Settings) -> Allowance | None:
        """For a job that has been placed already."""
