"""Check a spec by our own rules: each pool against the site, and then all of them together.

No batch system is asked here.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime
from functools import partial

from ..batch.site import Allowance, Placed, Request, SiteFacts
from ..model.errors import Invalid, Problem
from ..model.interpreter import Interpreter
from ..model.pools import in_pool
from ..model.settings import Settings
from ..model.site import Machine
from ..model.spec import MAIN, POOL_FIELDS, Kind, Options, Resolved, ResolvedPool, Spec
from ..model.status import Totals
from . import cluster_checks
from .layers import Merged
from .resolve import fixed_release_after, resolve_batch, resolve_local


@dataclass(frozen=True)
class Terms:
    """How the jobs of one pool may be submitted and kept."""

    is_auto_release: bool = False  # so `resolved` has only the duration to begin with
    submit_limit: int | None = None  # the most jobs that the user may have queued and running
    concurrent_limit: int | None = None  # the most jobs of this shape that may run at once
    queues_with: list[str] = field(default_factory=list)  # the other pools that a limit counts


@dataclass(frozen=True)
class Approved:
    """A spec that passed the check, with what the manager needs."""

    resolved: Resolved
    warnings: list[Problem]
    interpreter: Interpreter | None  # None from `approve_live`
    terms: dict[str, Terms]  # by pool


@dataclass
class PoolReview:
    """One pool. `resolved` is the cluster as if it had no other."""

    resolved: Resolved
    merged: Merged
    allowance: Allowance | None
    start: datetime | None = None

    @property
    def totals(self) -> Totals:
        usual_memory = self.allowance.default_memory if self.allowance else None
        return cluster_checks.totals(self.resolved, usual_memory)


@dataclass
class Review:
    """A spec, resolved, with all that speaks against it."""

    pools: dict[str, PoolReview] = field(default_factory=dict)  # the main one first
    problems: list[Problem] = field(default_factory=list)
    warnings: list[Problem] = field(default_factory=list)
    interpreter: Interpreter | None = None
    out_of_reach: str | None = None

    @property
    def resolved(self) -> Resolved:
        others = {
            name: ResolvedPool(**{field: getattr(pool.resolved, field) for field in POOL_FIELDS})
            for name, pool in self.pools.items()
            if name != MAIN
        }
        return self.pools[MAIN].resolved.model_copy(update={"pools": others})

    def refuse(self, pool: str, *problems: Problem) -> None:
        _add_new(self.problems, pool, self.pools[pool].merged.traced(problems))

    def warn(self, pool: str, *warnings: Problem) -> None:
        _add_new(self.warnings, pool, list(warnings))

    def approved(self) -> Approved:
        terms = {name: self._terms(name) for name in self.pools}
        return Approved(self.resolved, self.warnings, self.interpreter, terms)

    def _terms(self, name: str) -> Terms:
        pool = self.pools[name]
        job, allowance = pool.resolved, pool.allowance
        limits = (allowance.submit_limit, allowance.concurrent_limit) if allowance else (None, None)
        submit_limit, concurrent_limit = (each.value if each else None for each in limits)
        counted = (n for n, other in self.pools.items() if _is_counted(other.allowance, allowance))
        is_auto = fixed_release_after(pool.merged.options, job.kind, job.gpus) is None
        return Terms(is_auto, submit_limit, concurrent_limit, [n for n in counted if n != name])


def _add_new(known: list[Problem], pool: str, found: list[Problem]) -> None:
    """Each pool finds the same fault in a field that they share."""
    known += [each for each in (in_pool(pool, problem) for problem in found) if each not in known]


def _is_counted(job: Allowance | None, by: Allowance | None) -> bool:
    """Whether a job counts against another's submit limit."""
    return not (job and by and by.submit_tally) or by.submit_tally in job.tallies


def _request(spec: Spec, kind: Kind, merged: Merged, settings: Settings) -> Request:
    origin = merged.origins.get("partition")
    resolve = partial(resolve_batch, spec, kind, merged.shares)
    return Request(merged.options, bool(origin and origin.chosen), resolve, settings)


def judge(
    spec: Spec,
    kind: Kind,
    pools: Mapping[str, Merged],
    facts: SiteFacts | None,
    settings: Settings,
    machine: Machine,
) -> Review:
    """`facts` is None for Local. Raises Invalid where the spec cannot even be resolved."""
    review = Review()
    for name, merged in pools.items():
        try:
            if facts:
                placed = facts.place(_request(spec, kind, merged, settings))
            else:
                placed = Placed(resolve_local(spec, merged.options, machine))
        except Invalid as error:
            raise Invalid.of(*(in_pool(name, problem) for problem in error.problems)) from None
        pool = review.pools[name] = PoolReview(placed.resolved, merged, placed.allowance)
        review.refuse(name, *placed.problems)
        review.warn(name, *placed.warnings, *merged.unused)
        review.warn(name, *_on_one_pool(pool, merged.options))
    resolved = review.resolved
    review.refuse(MAIN, *cluster_checks.over_cap(resolved, settings))
    review.refuse(MAIN, *cluster_checks.missing_interfaces(resolved, machine))
    if facts is None:
        review.warn(MAIN, *cluster_checks.beyond_machine(resolved, machine))
    elif facts.absent:
        absent = Problem("kind", f'{facts.absent} Use kind "local".')
        review.problems[:0] = pools[MAIN].traced([absent])
    else:
        review.out_of_reach = facts.out_of_reach
    return review


def _on_one_pool(pool: PoolReview, options: Options) -> list[Problem]:
    warnings = list(cluster_checks.cramped_workers(pool.resolved, options, pool.totals))
    if pool.resolved.kind == "local":
        warnings += cluster_checks.ignored_on_local(options)
    if pool.allowance:
        warnings += cluster_checks.beyond_limits(pool.resolved, pool.allowance)
        warnings += pool.allowance.warnings
    return warnings
