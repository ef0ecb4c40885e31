"""A claim on some of a job's cores, resources and GPUs. Pure. Runs in the scheduler."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace

from ..pools import lacking
from ..protocol.jobs import Rank


@dataclass(eq=False)
class Lease:
    """A cell or a run has one for as long as it runs, and Dask's tasks get what is left.

    A job is dealt into shares, one for each worker. A lease takes `cores` and `needs` of each of
    its shares. One with a `width` is for that many ranks. It has all of their shares or none, and
    `Leases` fills in the fields that say which.
    """

    name: str  # for the dashboard
    pool: str
    needs: Mapping[str, float]
    job: str | None = None
    shares: Sequence[int] = ()
    devices: Sequence[int] = ()  # counted within the node of its first share
    is_pinned: bool = False  # to that job and those shares. Any other goes where there is room
    cores: int = 1
    is_lent: bool = False  # whole, to Dask. Other leases still wait for it
    is_taken: bool = False  # from Dask, whose running tasks may still have to end
    granted: float | None = None  # when
    width: int = 0  # pinned, and with no `ranks` yet, it has its one share for rank 0
    ranks: Sequence[Rank] = ()
    cores_by_share: Mapping[int, int] = field(default_factory=dict)  # those of its ranks

    def cores_on(self, share: int) -> int:
        return self.cores and self.cores_by_share.get(share, self.cores)

    def again(self) -> Lease:
        """A new lease on the same place, given one that has it."""
        return replace(self, is_pinned=True, cores=1, is_lent=False, is_taken=False, granted=None)


@dataclass(frozen=True)
class Amount:
    """Of one share: what it has, or what is claimed of it."""

    cores: int
    resources: Mapping[str, float]

    @classmethod
    def of(
        cls, leases: Iterable[Lease], share: int, tasks: Iterable[Mapping[str, float]] = ()
    ) -> Amount:
        """What these leases take of that share, together with tasks that have those needs."""
        claims = [(each.cores_on(share), each.needs) for each in leases]
        claims += [(1, each) for each in tasks]
        resources: Counter[str] = Counter()
        for _, needs in claims:
            resources.update(needs)
        return cls(sum(cores for cores, _ in claims), dict(resources))

    def has_room(self, taken: Amount, needs: Mapping[str, float], cores: int = 1) -> bool:
        """Whether those cores and those resources are left beside what is taken."""
        contested = {name: need for name, need in needs.items() if name in taken.resources}
        has_cores = taken.cores + cores <= self.cores
        return has_cores and not lacking(self.resources, taken.resources, contested)
