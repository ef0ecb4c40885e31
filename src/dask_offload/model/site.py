"""The answer to `GET site`: the batch systems' resources, this machine, kernels and profiles.

A limit of None means that there is none, or that it is not known.
"""

from typing import Annotated, Literal, get_args

from pydantic import BaseModel, Field, field_validator

from .errors import Problem
from .spec import Kind, Options
from .systems import SYSTEMS
from .validation import OPEN_ENDED, Answer


class Gpu(BaseModel):
    """The GPUs of one type in a partition."""

    type: str | None  # as the site spells it; None where the site gives its GPUs no type
    total: int
    free: int
    per_node: int  # the most that one job can get
    mig: bool = False
    features: list[str] = []  # of the nodes that hold it: what `constraint` can choose between


class NodeSize(BaseModel):
    """The nodes of a partition that have the same cores, memory, GPUs and features."""

    count: int
    cores: int
    memory_bytes: int
    gpus: dict[str, int] = {}  # by type; "" where they have none
    features: list[str] = []


class Partition(BaseModel):
    """A partition or queue, and whether this user may submit to it."""

    name: str
    default: bool = False
    usable: bool = True
    reason: str | None = None  # why it is not usable
    max_walltime_seconds: int | None = None
    qos: list[str] = []  # those of the user's that it accepts
    accounts: list[str] = []  # likewise
    gpus: list[Gpu] = []
    nodes: list[NodeSize] = []


class Qos(BaseModel):
    """A Slurm quality of service that the user may ask for, with its limits."""

    name: str
    default: bool = False
    max_walltime_seconds: int | None = None
    max_jobs: int | None = None  # running at once, for one user
    max_submitted_jobs: int | None = None
    max_gpus: int | None = None  # for one user, and so for one job
    max_cores: int | None = None
    max_memory_bytes: int | None = None


class Account(BaseModel):
    """An account, or project, that the user may charge."""

    name: str
    default: bool = False
    qos: list[str] = []


SitePart = Literal["config", "partitions", "nodes", "accounts", "qos"]
UnavailableCode = Literal["not_installed", "not_answering"]


class SlurmSite(BaseModel):
    """What Slurm, or another batch system, has for this user, or why it cannot be used."""

    available: bool
    reason: str | None = None  # why it is not available
    reason_code: Annotated[UnavailableCode | None, OPEN_ENDED] = None  # the same, for programs
    submit_host: str | None = None  # where its commands run, if not on the server's host
    partitions: list[Partition] = []
    qos: list[Qos] = []  # those the user may ask for
    accounts: list[Account] = []
    unknown: dict[SitePart, str] = {}  # each part that could not be read, and why

    @field_validator("unknown", mode="before")
    @classmethod
    def _drop_parts_of_later_releases(cls, parts: object) -> object:
        if not isinstance(parts, dict):
            return parts
        return {part: why for part, why in parts.items() if part in get_args(SitePart)}


class LocalGpu(BaseModel):
    """One GPU of this machine.

    A Local spec asks for GPUs by number alone (`gpus`), and gets them in this order.
    """

    name: str  # the model, such as "NVIDIA A100-SXM4-40GB"
    memory_bytes: int | None = None


class Machine(BaseModel):
    """What Local can use: this machine, or Jupyter's share of it."""

    cores: int
    memory_bytes: int
    gpus: int = 0
    gpu_devices: list[LocalGpu] = []  # those of them that a driver describes
    interfaces: list[str] = []  # network interfaces that have an address


class Kernel(BaseModel):
    """A Jupyter kernel, and whether a cluster can run in its environment."""

    name: str
    display_name: str
    usable: bool = True
    reason: str | None = None


class Profile(Answer):
    """A named, partial spec that a cluster can start from."""

    name: str
    source: Literal["site", "user"]
    spec: Options


class KeptProfile(Answer):
    """The values of a deleted profile, which only the clusters that named it can still use."""

    name: str
    spec: Options
    clusters: list[str]


class Limits(BaseModel):
    """The site's caps on the jobs of one cluster, and on the clusters that a user runs."""

    max_jobs: int
    max_clusters: int


class Site(Answer):
    """Everything that a spec can ask for on this server."""

    slurm: SlurmSite
    # Each of these is None unless its commands are found.
    pbs: SlurmSite | None = None
    lsf: SlurmSite | None = None
    sge: SlurmSite | None = None
    local: Machine
    kernels: list[Kernel]
    profiles: list[Profile]
    kept_profiles: list[KeptProfile] = Field([])
    limits: Limits
    problems: list[Problem] = Field([])  # broken settings, each named in `field`

    @property
    def systems(self) -> dict[Kind, SlurmSite]:
        """The batch systems that are installed, or else Slurm with the reason why it is not."""
        parts: dict[Kind, SlurmSite | None] = {kind: getattr(self, kind) for kind in SYSTEMS}
        found = {
            k: part for k, part in parts.items() if part and part.reason_code != "not_installed"
        }
        return found or {"slurm": self.slurm}
