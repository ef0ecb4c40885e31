"""A claim on some of a job's cores, resources and GPUs. Pure. Runs in the scheduler."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from ..pools import lacking


@dataclass(eq=False)
class Lease:
    """A cell or a run has one for as long as it runs, and Dask's tasks get what is left.

    A job is dealt into shares, one for each worker. A lease takes `cores` and `needs` of each of
    its shares.
    """

    name: str  # for the dashboard
    pool: str
    needs: Mapping[str, float]
    job: str | None = None
    shares: Sequence[int] = ()
    devices: Sequence[int] = ()  # counted within the job
    is_pinned: bool = False  # to that job and those shares. Any other goes where there is room
    cores: int = 1
    is_lent: bool = False  # whole, to Dask. Other leases still wait for it
    is_taken: bool = False  # from Dask, whose running tasks may still have to end
    granted: float | None = None  # when


@dataclass(frozen=True)
class Amount:
    """Of one share: what it has, or what is claimed of it."""

    cores: int
    resources: Mapping[str, float]

    @classmethod
    def of(cls, leases: Iterable[Lease], tasks: Iterable[Mapping[str, float]] = ()) -> Amount:
        """What these leases take, together with tasks that have those needs."""
        claims = [*((each.cores, each.needs) for each in leases), *((1, each) for each in tasks)]
        resources: Counter[str] = Counter()
        for _, needs in claims:
            resources.update(needs)
        return cls(sum(cores for cores, _ in claims), dict(resources))

    def has_room(self, taken: Amount, needs: Mapping[str, float]) -> bool:
        """Whether a core and those resources are left beside what is taken."""
        contested = {name: need for name, need in needs.items() if name in taken.resources}
        return taken.cores < self.cores and not lacking(self.resources, taken.resources, contested)
