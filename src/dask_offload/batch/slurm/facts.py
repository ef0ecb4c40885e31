"""What Slurm has told us about the site, and who may use what. A limit of None is no limit."""

from collections.abc import Iterable
from dataclasses import dataclass, field

from ...model.site import SitePart
from .values import Gpus, Tres


@dataclass(frozen=True)
class Memory:
    """A default or a limit for memory, in bytes per node or per core."""

    per_node: int | None = None
    per_core: int | None = None

    def __bool__(self) -> bool:
        return bool(self.per_node or self.per_core)

    def for_cores(self, cores: int) -> int | None:
        """The bytes that this comes to for a job of so many cores."""
        return self.per_core * cores if self.per_core else self.per_node


@dataclass(frozen=True)
class Config:
    """The parts of `scontrol show config` that affect a job."""

    cluster: str | None = None
    version: tuple[int, ...] = ()
    enforced: frozenset[str] = frozenset()  # of associations, qos and limits
    rewrites_jobs: bool = False  # a site plugin may pick another partition, QoS or account
    default_memory: Memory = Memory()
    max_memory: Memory = Memory()
    job_defaults: Tres = field(default_factory=dict)


@dataclass(frozen=True)
class Gate:
    """A partition's Allow and Deny lists. `allow` is None for all."""

    allow: tuple[str, ...] | None = None
    deny: tuple[str, ...] = ()

    def admits(self, *names: str) -> bool:
        """Whether the lists let these names in: one is allowed, or else none is denied."""
        listed = {name.lower() for name in (self.deny if self.allow is None else self.allow)}
        return any(name.lower() in listed for name in names) != (self.allow is None)


@dataclass(frozen=True)
class PartitionFacts:
    """One partition as `scontrol` describes it."""

    name: str
    default: bool = False
    state: str = "UP"
    hidden: bool = False
    listed: bool = True  # Slurm lists it for this user: it is not hidden, and open to their groups
    root_only: bool = False
    needs_reservation: bool = False
    min_nodes: int = 0
    max_nodes: int | None = None
    total_nodes: int = 0
    max_walltime: int | None = None
    max_cores: int | None = None
    default_memory: Memory = Memory()
    max_memory: Memory = Memory()
    job_defaults: Tres = field(default_factory=dict)  # DefCpuPerGPU, DefMemPerGPU
    accounts: Gate = Gate()
    qos: Gate = Gate()
    own_qos: str | None = None  # limits set on the partition, not a value for --qos


@dataclass
class Nodes:
    """The nodes of one shape in one partition."""

    cores: int
    memory: int
    gpus: Gpus
    features: tuple[str, ...]
    count: int = 0
    free_gpus: Gpus = field(default_factory=dict)
    takes_jobs: dict[str, bool] = field(default_factory=dict, compare=False)  # by node's name

    def gpus_of(self, gpu_type: str | None) -> int:
        """How many GPUs of this type each node has. None counts all types."""
        return self.gpus.get(gpu_type, 0) if gpu_type else sum(self.gpus.values())


@dataclass(frozen=True)
class Limits:
    """The limits of one QoS or association."""

    owner: str  # for sentences: "QoS lion"
    walltime: int | None = None
    jobs: int | None = None
    submitted_jobs: int | None = None
    per_job: Tres = field(default_factory=dict)
    per_node: Tres = field(default_factory=dict)
    per_user: Tres = field(default_factory=dict)
    per_account: Tres = field(default_factory=dict)
    shared: Tres = field(default_factory=dict)
    minimum: Tres = field(default_factory=dict)
    flags: frozenset[str] = frozenset()


@dataclass(frozen=True)
class Association:
    """Slurm's permission for this user to run under one account.

    `partition` is None where it holds for all partitions.
    """

    account: str
    partition: str | None
    qos: tuple[str, ...]
    default_qos: str | None
    limits: Limits


def unique(items: Iterable[str]) -> list[str]:
    return list(dict.fromkeys(items))


@dataclass(frozen=True)
class Facts:
    """All that is known about the site. An empty `Facts()` rules out no job."""

    config: Config = Config()
    partitions: dict[str, PartitionFacts] = field(default_factory=dict)
    nodes: dict[str, list[Nodes]] = field(default_factory=dict)  # by partition
    associations: list[Association] = field(default_factory=list)
    default_account: str | None = None
    parents: dict[str, str] = field(default_factory=dict)  # of accounts
    qos: dict[str, Limits] = field(default_factory=dict)
    is_root: bool = False
    submit_host: str | None = None
    unknown: dict[SitePart, str] = field(default_factory=dict)
    absent: str | None = None  # why this machine has no Slurm
    out_of_reach: str | None = None  # why it does not answer

    @property
    def accounts(self) -> list[str]:
        return unique(association.account for association in self.associations)

    @property
    def usable_qos(self) -> list[str]:
        if "qos" not in self.config.enforced and self.qos:
            return list(self.qos)
        return unique(name for association in self.associations for name in association.qos)

    def enforces(self, policy: str) -> bool:
        """Whether Slurm enforces "associations", "qos" or "limits"."""
        return policy in self.config.enforced

    def sees_all_nodes(self, partition: PartitionFacts) -> bool:
        """Whether sinfo listed every node of the partition.

        Older releases hide cloud nodes that are powered down.
        """
        seen = sum(nodes.count for nodes in self.nodes.get(partition.name, []))
        return seen >= max(1, partition.total_nodes)

    def association(self, account: str | None, partition: str | None) -> Association | None:
        """The user's association for this account and partition, or else for any partition."""
        mine = {a.partition: a for a in self.associations if a.account == account}
        return mine.get(partition) or mine.get(None)

    def _lineage(self, account: str) -> list[str]:
        lineage = [account]
        while (parent := self.parents.get(lineage[-1])) and parent not in lineage:
            lineage.append(parent)
        return lineage

    def admits_account(self, partition: PartitionFacts, account: str) -> bool:
        if account in self.accounts and not self.association(account, partition.name):
            return not self.enforces("associations")
        if self.config.version and self.config.version < (23, 2):
            return partition.accounts.admits(account)
        # Since 23.02 a list covers sub-accounts, so absence proves nothing without the parents.
        lineage = self._lineage(account)
        unproven = partition.accounts.allow is not None and lineage[-1] != "root"
        return unproven or partition.accounts.admits(*lineage)

    def accounts_in(self, partition: PartitionFacts) -> list[str]:
        return [account for account in self.accounts if self.admits_account(partition, account)]

    def qos_in(self, partition: PartitionFacts, account: str | None = None) -> list[str]:
        """The user's QoS that the partition accepts, under one account or any."""
        names = self.usable_qos
        if self.enforces("qos"):
            accounts = [account] if account else self.accounts_in(partition)
            found = (self.association(name, partition.name) for name in accounts)
            names = unique(qos for each in found if each for qos in each.qos)
        return [name for name in names if partition.qos.admits(name)]

    def closed(self, partition: PartitionFacts) -> str | None:
        """Why no job of this user can run in the partition, such as "is down". None if one can."""
        # Some sites keep their default partition closed, and route its jobs with a plugin.
        if partition.state != "UP" and not (partition.default and self.config.rewrites_jobs):
            return "is down" if partition.state == "DOWN" else "takes no new jobs"
        if not partition.listed and not partition.hidden:
            return "is only for Unix groups that you are not in"
        if partition.root_only and not self.is_root:
            return "is only for the site's staff"
        if self.accounts and not self.accounts_in(partition):
            return "accepts none of your accounts"
        if self.usable_qos and not self.qos_in(partition):
            return "accepts none of your QoS"
        return None

    @property
    def open_partitions(self) -> list[PartitionFacts]:
        return [p for p in self.partitions.values() if p.listed and not self.closed(p)]

    @property
    def default_partition(self) -> PartitionFacts | None:
        return next((p for p in self.partitions.values() if p.default), None)

    def limits(
        self, partition: PartitionFacts, qos: str | None, account: str | None
    ) -> list[Limits]:
        """The sets of limits that apply to a job, in Slurm's order.

        Of each limit the first that is set counts, not the smallest.
        """
        if not self.enforces("limits"):
            return []
        chain = [self.qos.get(partition.own_qos or ""), self.qos.get(qos or "")]
        if chain[1] and "overpartqos" in chain[1].flags:
            chain.reverse()
        association = self.association(account, partition.name)
        return [each for each in (*chain, association and association.limits) if each]
