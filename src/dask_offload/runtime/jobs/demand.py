"""How many jobs the work needs, and whether there is any work at all. Runs in the scheduler."""

from __future__ import annotations

import contextlib
import itertools
import math
import numbers
import time
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from distributed import Scheduler, SchedulerPlugin
from distributed.scheduler import TaskState, WorkerState

from ..pools import MAIN
from .lease import Lease
from .pools import Pools
from .seats import part_of_a_job

_UNFINISHED = ("waiting", "queued", "no-worker", "processing")
_TASKS_SAMPLED = 10_000

#: What tasks have in common that count alike: the pools that could run them, and their resources.
_Kind = tuple[tuple[str, ...], tuple[tuple[str, float], ...]]


class Demand(SchedulerPlugin):
    """Measures the tasks, leases, runs and waiting calls in jobs of each pool, to scale by."""

    name = "offload-demand"

    def __init__(self, pools: Pools) -> None:
        self._pools = pools
        self._asked_for: set[Any] = set()  # keys that a client wants and has never had
        # Calls that need workers but make no task: how many, and of which pools.
        self._waits: list[tuple[int, list[str]]] = []
        self._last_needed: dict[str, dict[int, float]] = {name: {} for name in pools.shapes}
        self.by_pool = dict.fromkeys(pools.shapes, 0)
        self.tasks = 0
        self.staged: dict[str, float] = {}  # the jobs that runs would fill which have no lease yet
        self.leases: set[Lease] = set()  # granted or not
        self.lease_seconds = 0.0  # how long one has lately lasted
        self.unmet: set[str] = set()  # needs that no worker of this cluster can meet
        self.last_work = time.time()

    @property
    def jobs(self) -> int:
        return sum(self.by_pool.values())

    def update_graph(self, scheduler: Scheduler, *, keys: set[Any], **kwargs: Any) -> None:
        self.note_request(keys)

    def note_request(self, keys: Iterable[Any] = ()) -> None:
        """Note that a client has just asked for work, and for these results."""
        self._asked_for.update(keys)
        self.last_work = time.time()
        if not self._pools.are_several and (self.jobs or not self.unmet):
            self.note_use(MAIN)

    def note_use(self, pool: str) -> None:
        """Count work for that pool which may be done before the next measure."""
        self._last_needed[pool][1] = time.time()

    def note_end(self, lease: Lease) -> None:
        """It may have come and gone between two measures."""
        if lease in self.leases:
            self.leases.remove(lease)
            self.note_use(lease.pool)
            self.last_work = now = time.time()
            if lease.granted:
                self.lease_seconds = (self.lease_seconds + now - lease.granted) / 2

    def note_losing(self, worker: WorkerState) -> None:
        """Count a leaving worker's results as delivered: computing them again is not work."""
        self._asked_for.difference_update(task.key for task in worker.has_what)

    @contextlib.contextmanager
    def waiting_for(self, workers: int, pools: list[str]) -> Iterator[None]:
        """Within this context, that many workers of those pools count as needed."""
        self._waits.append((workers, pools))
        try:
            yield
        finally:
            self._waits.remove((workers, pools))
            self.note_request()
            for pool in self._jobs_for_workers(workers, pools):
                self.note_use(pool)

    def forget_past(self) -> None:
        """The user has said that no job needs keeping for what they ran before."""
        for past in self._last_needed.values():
            past.clear()

    def peak(self, pool: str, seconds: float) -> int:
        """The most jobs of that pool that were needed at once, that recently."""
        since, past = time.time() - seconds, self._last_needed[pool]
        return max([self.by_pool[pool], *(jobs for jobs, at in past.items() if at > since)])

    def measure(self, scheduler: Scheduler, *, can_get_jobs: bool) -> bool:
        """Update the counts. Returns whether there is work, apart from computing lost results."""
        running = [worker.processing for worker in scheduler.workers.values()]
        groups: list[Any] = [*running, *self._pools.waiting(scheduler)]
        self.tasks, self.unmet = sum(map(len, groups)) + len(self.leases), set()
        load = self._load(self._sample(groups))
        for workers, pools in self._waits:
            for pool, jobs in self._jobs_for_workers(workers, pools).items():
                load[pool] = max(load[pool], jobs)

        now = time.time()
        for pool, past in self._last_needed.items():
            self.by_pool[pool] = math.ceil(round(load[pool], 6))
            past[min(self.by_pool[pool], 1024)] = now  # capped, so that the table stays small
        wanted = self._client_waits(scheduler) or any(
            [self._waits, self.leases, *self.staged.values()]
        )
        is_running = any(running) or any(lease.granted for lease in self.leases)
        can_get_jobs &= any(self._pools.is_open(pool) for pool, n in self.by_pool.items() if n)
        working = wanted and self.jobs > 0 and (can_get_jobs or is_running)
        if working:
            self.last_work = now
        return working

    def _client_waits(self, scheduler: Scheduler) -> bool:
        while self._asked_for:
            task = scheduler.tasks.get(self._asked_for.pop())
            if task is not None and task.state in _UNFINISHED:
                self._asked_for.add(task.key)
                return True
        return False

    def _sample(self, groups: list[Any]) -> dict[_Kind, float]:
        """Roughly how many tasks are ready, of each kind. No long group hides another."""
        kinds: defaultdict[_Kind, float] = defaultdict(float)
        most = max(1, _TASKS_SAMPLED // max(1, sum(map(bool, groups))))
        for group in filter(None, groups):
            sample = list(itertools.islice(group, most))
            for kind, count in Counter(map(self._kind_of, sample)).items():
                if kind:
                    kinds[kind] += count * len(group) / len(sample)
        return kinds

    def _kind_of(self, task: TaskState) -> _Kind | None:
        """None for a task that no job would help."""
        strict = task.state == "no-worker" and not task.loose_restrictions
        if strict and (named := task.worker_restrictions or task.host_restrictions):
            # A new job would bring other names, and most likely another host.
            self.unmet.add(f"the name or host {min(named)}")
            return None
        needs = task.resource_restrictions
        if not needs:
            return tuple(self._pools.for_task(task)), ()
        for name, need in needs.items():
            if not isinstance(need, numbers.Real):
                self.unmet.add(f"{name}={need!r} (not a number)")
                return None
        if strict and not self._pools.for_needs(needs):
            self.unmet.add(self._what_is_lacking(needs))
            return None
        pools = self._pools.for_task(task)
        if not pools and task.processing_on:  # a plugin has given its worker more
            pools = [self._pools.of_worker(task.processing_on)]
        return (tuple(pools), tuple(needs.items())) if pools else None

    def _what_is_lacking(self, needs: Mapping[str, float]) -> str:
        each = {
            f"{name}={need:g}": self._pools.for_needs({name: need}) for name, need in needs.items()
        }
        return next((text for text, pools in each.items() if not pools), " with ".join(each))

    def _load(self, kinds: Mapping[_Kind, float]) -> defaultdict[str, float]:
        """Tasks that have a choice fill the jobs that run, and then ask the first open pool."""
        load = defaultdict(float, self.staged)
        for lease in self.leases:
            load[lease.pool] += self.share_of(lease.needs, lease.pool, lease.width)
        for (pools, needs), tasks in sorted(kinds.items(), key=lambda kind: len(kind[0][0])):
            shares = {pool: self.share_of(dict(needs), pool) for pool in pools}
            for pool in pools if len(pools) > 1 else ():
                jobs = len(self._pools.running_in(pool)) / self._pools.shapes[pool].workers
                taken = min(tasks, max(0, jobs - load[pool]) / shares[pool])
                load[pool], tasks = load[pool] + taken * shares[pool], tasks - taken
            first = next(filter(self._pools.is_open, pools), pools[0])
            load[first] += tasks * shares[first]
        return load

    def _jobs_for_workers(self, workers: int, pools: list[str]) -> dict[str, float]:
        """Workers that run count first. Then each pool is filled before the next is asked."""
        counts: Counter[str] = Counter()
        for pool in pools:
            counts[pool] = min(len(self._pools.running_in(pool)), workers - counts.total())
        for pool in filter(self._pools.is_open, pools):
            orders, each = self._pools.orders.get(pool), self._pools.shapes[pool].workers
            room = max(0, orders.maximum * each - counts[pool]) if orders else workers
            counts[pool] += min(room, workers - counts.total())
        counts[pools[0]] += workers - counts.total()
        return {pool: n / self._pools.shapes[pool].workers for pool, n in counts.items() if n}

    def share_of(self, needs: Mapping[str, float], pool: str, ranks: int = 0) -> float:
        """How much of a job of that pool one task takes that has these needs, or so many ranks."""
        launch = self._pools.shapes[pool]
        share = max(1 / launch.slots, part_of_a_job(launch, ranks) if ranks else 0)
        for name, need in needs.items():
            supply = launch.resources.get(name, 0)
            if 0 < need <= supply:
                share = max(share, 1 / (int(supply / need + 1e-9) * launch.workers))
        return share
