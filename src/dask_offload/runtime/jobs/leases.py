"""Find each lease its place, and grant it once that is free. Runs in the scheduler."""

from __future__ import annotations

import functools
import itertools
import time
from collections.abc import Callable, Sequence

from distributed.scheduler import WorkerState

from ..compat.dashboard import draw_on_task_stream
from ..compat.scheduler import awaited_by
from . import seats
from .base import JobScheduler
from .job import Job
from .lease import Amount, Lease
from .shares import device_ids, supply_of
from .state import State
from .withholding import Withholding

_TASKS_SAMPLED = 1000

#: Called once: with None as the lease is granted, or with why it never will be.
OnAnswer = Callable[[str | None], object]


class Leases:
    """The oldest comes first. One that waits has a place too, which keeps younger runs from it.

    One of several ranks takes nothing until all its shares fit, so no two wait for each other. No
    younger lease gets in its way meanwhile, so its turn comes.
    """

    def __init__(self, scheduler: JobScheduler) -> None:
        self._scheduler = scheduler
        self._waiting: dict[Lease, OnAnswer] = {}
        self._drawn: dict[Lease, float] = {}  # each granted one, and until when it is on the plot
        self._clients: dict[Lease, Sequence[str]] = {}
        self._withholding = Withholding(scheduler, self.grant)

    def ask(self, lease: Lease, on_answer: OnAnswer) -> None:
        """Its owner must `end` it, whatever the answer."""
        self._waiting[lease] = on_answer
        self._scheduler.demand.leases.add(lease)
        if (job := self._job_of(lease)) and lease.width and not lease.ranks:
            self._seat(lease, job, self._choose_seats(lease, job, first=lease.shares[0])[1])
        elif job:
            job.leases.append(lease)
        self.grant()

    def end(self, lease: Lease) -> None:
        self._waiting.pop(lease, None)
        self._clients.pop(lease, None)
        if since := self._drawn.pop(lease, None):
            self._draw(lease, since)
        self._scheduler.demand.note_end(lease)
        self._take_off_job(lease)
        self.grant()

    def lend(self, lease: Lease, clients: Sequence[str]) -> None:
        """Its owner submits tasks through these clients, and may wait for them.

        So Dask gets its core, and also its resources once one of those tasks waits for them.
        """
        self._clients[lease] = clients
        if lease.cores and (job := self._job_of(lease)):
            lease.cores = 0
            self._withholding.update(job, lease.shares)

    def _lend_resources(self) -> None:
        scheduler = self._scheduler
        for lease, clients in self._clients.items() if scheduler.unrunnable else ():
            if lease.needs and not lease.is_lent and (job := self._job_of(lease)):
                tasks = itertools.islice(awaited_by(scheduler, clients), _TASKS_SAMPLED)
                needs = (t.resource_restrictions or {} for t in tasks if t.state == "no-worker")
                if any(each.keys() & lease.needs for each in needs):
                    lease.is_lent = True
                    self._withholding.update(job, lease.shares)

    def look(self) -> None:
        """Call it often, since jobs and tasks come and go."""
        self.grant()
        self._withholding.look()
        self._lend_resources()
        for lease, since in self._drawn.items():
            # In ever longer pieces, so that a night's run takes about a hundred.
            if time.time() - since > max(1, (since - (lease.granted or 0)) / 10):
                self._drawn[lease] = self._draw(lease, since)

    def grant(self) -> None:
        for lease in list(self._waiting):
            if lease in self._waiting and not self._scheduler.stopping:
                self._try(lease)

    def _try(self, lease: Lease) -> None:
        if not lease.is_pinned:
            (self._place_ranks if lease.width else self._place)(lease)
        if (job := self._job_of(lease)) is None:
            if why := self._why_in_vain(lease.pool):
                self._waiting.pop(lease)(why)
            return
        if job.silent or job.state not in (State.SERVING, State.LAST_CELLS):
            return
        if not lease.is_taken and all(self._fits(lease, job, each) for each in lease.shares):
            lease.is_taken = True
            self._withholding.update(job, lease.shares)
        if lease.is_taken and self._withholding.is_done(job, lease.shares):
            lease.granted = self._drawn[lease] = time.time()
            self._waiting.pop(lease)(None)

    def _job_of(self, lease: Lease) -> Job | None:
        return self._scheduler.jobs.get(lease.job or "")

    def _why_in_vain(self, pool: str) -> str | None:
        has_job = any(job.launch.pool == pool for job in self._scheduler.live_jobs())
        return None if has_job else self._scheduler.pools.why_closed([pool])

    def _fits(
        self, lease: Lease, job: Job, share: int, worker: WorkerState | None = None, cores: int = 0
    ) -> bool:
        """Beside the other leases there. Given the share's worker, also beside its tasks."""
        supply = supply_of(job.launch, share)
        others = (each for each in job.leases_on(share) if self._is_ahead(each, of=lease))
        tasks = itertools.islice(worker.processing if worker else (), supply.cores)
        taken = Amount.of(others, share, (task.resource_restrictions or {} for task in tasks))
        return supply.has_room(taken, lease.needs, cores or lease.cores_on(share))

    def _is_ahead(self, other: Lease, of: Lease) -> bool:
        if other is of or other.is_taken:
            return other is not of
        is_wide = other.width > 1 and not of.is_taken
        return is_wide and next(each for each in self._waiting if each in (other, of)) is other

    def _choose_seats(
        self, lease: Lease, job: Job, first: int | None = None
    ) -> tuple[seats.Cost, list[seats.Seat]]:
        scheduler, own = self._scheduler, lease.cores_by_share if lease.job == job.id else {}

        @functools.cache
        def cost(seat: seats.Seat) -> seats.Cost:
            def fits(share: int, worker: WorkerState | None = None) -> bool:
                cores = min(seat.cores, supply_of(job.launch, share).cores)
                return self._fits(lease, job, share, worker, cores)

            share = seat.shares[0]
            others = sum(each is not lease for each in job.leases_on(share))
            return (
                not all(map(fits, seat.shares)),
                not all(fits(each, scheduler.worker_of(job, each)) for each in seat.shares),
                own.get(share, 0) < seat.cores,
                others + scheduler.kernels.count_on(job, share),
            )

        chosen = seats.choose(job.launch, lease.width, cost, first)
        return seats.total(map(cost, chosen)), chosen

    def _place_ranks(self, lease: Lease) -> None:
        """As `_place` does."""
        jobs = self._scheduler.open_jobs(lease.pool)
        offers = ((job, *self._choose_seats(lease, job)) for job in jobs)
        best = min(offers, key=lambda offer: (offer[1], -(offer[0].deadline or 0)), default=None)
        if best is None:
            self._take_off_job(lease)
            return
        job, _, chosen = best
        if (job.id, seats.cores_taken(job.launch, chosen)) != (lease.job, lease.cores_by_share):
            self._take_off_job(lease)
            self._seat(lease, job, chosen)

    def _seat(self, lease: Lease, job: Job, chosen: list[seats.Seat]) -> None:
        lease.job, lease.cores_by_share = job.id, seats.cores_taken(job.launch, chosen)
        lease.shares, lease.ranks = list(lease.cores_by_share), seats.ranks_of(job.launch, chosen)
        lease.devices = lease.ranks[0].devices
        job.leases.append(lease)

    def _place(self, lease: Lease) -> None:
        """Where it can begin soonest. Among equals it stays, or else avoids others."""

        def cost(place: tuple[Job, int, WorkerState]) -> tuple[float, ...]:
            job, share, worker = place
            return (
                not self._fits(lease, job, share),
                not self._fits(lease, job, share, worker),
                (job.id, [share]) != (lease.job, lease.shares),
                len(job.leases_on(share)) + self._scheduler.kernels.count_on(job, share),
                -(job.deadline or 0),
            )

        best = min(self._scheduler.open_shares(lease.pool), key=cost, default=None)
        if best is None or (best[0].id, [best[1]]) != (lease.job, lease.shares):
            self._take_off_job(lease)
            if best:
                job, share, _ = best
                lease.job, lease.shares = job.id, [share]
                lease.devices = device_ids(job.launch, share)
                job.leases.append(lease)

    def _take_off_job(self, lease: Lease) -> None:
        if (job := self._job_of(lease)) and lease in job.leases:
            job.leases.remove(lease)
            if lease.is_taken:
                self._withholding.update(job, lease.shares)
        lease.job, lease.is_taken = None, False

    def _draw(self, lease: Lease, since: float) -> float:
        now = time.time()
        for share in lease.shares:
            draw_on_task_stream(self._scheduler, lease.name, f"{lease.job}-{share}", since, now)
        return now
