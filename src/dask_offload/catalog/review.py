"""Check a spec by our own rules: each pool against the site, and then all of them together.

No batch system is asked here.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from functools import partial

from ..batch.kinds import batch_system_of, system_of
from ..batch.site import Allowance, Placed, Request, SiteFacts
from ..model.errors import Invalid, Problem
from ..model.interpreter import Interpreter
from ..model.pools import field_of, in_pool
from ..model.settings import Settings
from ..model.site import Machine
from ..model.spec import BATCH_ONLY, MAIN, POOL_FIELDS, Kind, Options, Resolved, ResolvedPool, Spec
from ..model.status import Totals
from ..model.units import GIB, MIB, count, describe_bytes, describe_duration, listing
from .layers import Merged
from .resolve import fixed_release_after, resolve_batch, resolve_local

_ROOMY_WORKER = 2 * GIB
_AT_FULL_SCALE = "At full scale"
_TINY_WORKER = 512 * MIB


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
        return totals(self.resolved, usual_memory)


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
        review.refuse(name, *_on_several_nodes(kind, merged.options), *placed.problems)
        review.warn(name, *placed.warnings, *merged.unused)
        review.warn(name, *_on_one_pool(pool, merged.options))
    resolved = review.resolved
    review.refuse(MAIN, *over_cap(resolved, settings))
    review.refuse(MAIN, *missing_interfaces(resolved, machine))
    if facts is None:
        review.warn(MAIN, *beyond_machine(resolved, machine))
    elif facts.absent:
        absent = Problem("kind", f'{facts.absent} Use kind "local".')
        review.problems[:0] = pools[MAIN].traced([absent])
    else:
        review.out_of_reach = facts.out_of_reach
    return review


def _on_several_nodes(kind: Kind, options: Options) -> Iterator[Problem]:
    system = system_of(kind)
    if (options.nodes or 1) > 1 and not system.node_number_variable:
        cause = f"A {system.name} job has one node, and you asked for {options.nodes}."
        yield Problem("nodes", f"{cause} Leave it out, and use scaling for more jobs.")


def _on_one_pool(pool: PoolReview, options: Options) -> list[Problem]:
    warnings = list(cramped_workers(pool.resolved, options, pool.totals))
    if pool.resolved.kind == "local":
        warnings += ignored_on_local(options)
    if pool.allowance:
        warnings += beyond_limits(pool.resolved, pool.allowance)
        warnings += pool.allowance.warnings
    return warnings


def totals(resolved: ResolvedPool, default_memory: int | None = None) -> Totals:
    """Add up a pool's workers, cores, GPUs and memory at full scale."""
    jobs, memory = resolved.scaling.maximum, resolved.memory or default_memory
    nodes = jobs * resolved.nodes
    return Totals(
        jobs=jobs,
        workers=nodes * resolved.workers_per_job,
        cores=nodes * resolved.cores,
        gpus=nodes * resolved.gpus,
        memory_bytes=memory and nodes * memory,
        memory_per_worker_bytes=memory and memory // resolved.workers_per_job,
    )


def added_up(pools: Sequence[Totals]) -> Totals:
    """The totals of all pools. The memory of a worker is that of the first."""
    counts = ("jobs", "workers", "cores", "gpus")
    memories = [each.memory_bytes for each in pools]
    return Totals(
        **{field: sum(getattr(each, field) for each in pools) for field in counts},
        memory_bytes=None if None in memories else sum(filter(None, memories)),
        memory_per_worker_bytes=pools[0].memory_per_worker_bytes,
    )


def over_cap(resolved: Resolved, settings: Settings) -> Iterator[Problem]:
    """A problem, on the largest pool, if together they exceed the site's `max_jobs`."""
    scalings = {name: pool.scaling for name, pool in resolved.all_pools.items()}
    wanted = sum(scaling.maximum for scaling in scalings.values())
    if wanted > settings.max_jobs:
        largest = max(scalings, key=lambda name: scalings[name].maximum)
        field = "scaling.jobs" if scalings[largest].mode == "fixed" else "scaling.maximum"
        asked = f"{wanted}, in all pools together" if resolved.pools else wanted
        yield Problem(
            field_of(largest, field),
            f"This site allows {count(settings.max_jobs, 'job')} a cluster and you asked for "
            f"{asked}. Ask for fewer, larger jobs.",
        )


def missing_interfaces(resolved: Resolved, machine: Machine) -> Iterator[Problem]:
    """A problem for each network interface that this machine needs and lacks."""
    present = f"It has {listing(machine.interfaces, 'and')}."
    workers, scheduler = resolved.interface, resolved.scheduler_interface
    if workers and workers not in machine.interfaces:
        cause = f"This machine has no network interface {workers!r}. {present}"
        if resolved.kind == "local":
            yield Problem("interface", cause)
        elif scheduler == workers:
            way_out = "If only compute nodes have it, name one of these in scheduler_interface."
            yield Problem("interface", f"{cause} {way_out}")
    if scheduler and scheduler != workers and scheduler not in machine.interfaces:
        cause = f"This machine has no network interface {scheduler!r}."
        yield Problem("scheduler_interface", f"{cause} {present}")


def cramped_workers(resolved: Resolved, options: Options, whole: Totals) -> Iterator[Problem]:
    """Warnings where each worker gets too little memory or too few cores."""
    workers, each = resolved.workers_per_job, whole.memory_per_worker_bytes
    # People take `memory` to be per worker, so a share of it is held to a higher mark.
    shared = workers > 1 and options.memory is not None
    if each is not None and each < (_ROOMY_WORKER if shared else _TINY_WORKER):
        size = describe_bytes(each)
        unit = "job" if resolved.nodes == 1 else "node"
        cause = f"Memory is per {unit}, so its {workers} workers get {size} each."
        if workers == 1:
            cause = f"The worker gets {size}."
        way_out = "Ask for more memory" + (", or for fewer workers" if workers > 1 else "")
        yield Problem("memory", f"{cause} Dask restarts a worker that outgrows it. {way_out}.")
    one_each = workers == resolved.cores and not resolved.threads_per_worker
    if one_each and any(amount > 1 for amount in resolved.resources.values()):
        cause = "A worker with one core does one task or run at a time, whatever its resources."
        yield Problem("cores", f"{cause} Ask for more cores to run several.")
    if workers > resolved.cores:
        cause = f"{workers} workers share {count(resolved.cores, 'core')}, and slow each other."
        yield Problem("cores", f"{cause} Ask for {workers} cores, or for fewer workers.")


def ignored_on_local(options: Options) -> Iterator[Problem]:
    """A warning for each field that is set but applies only to a batch system."""
    for name in BATCH_ONLY:
        if getattr(options, name) and name != "nodes":  # several are refused
            yield Problem(name, "It is for a batch system, and has no effect on this machine.")


def beyond_machine(resolved: Resolved, machine: Machine) -> Iterator[Problem]:
    """Warnings where a Local cluster at full scale needs more than this machine has."""
    whole = added_up([totals(pool) for pool in resolved.all_pools.values()])
    memory, available = whole.memory_bytes or 0, machine.memory_bytes
    for name, over, asked, there in (
        ("cores", whole.cores > machine.cores, count(whole.cores, "core"), machine.cores),
        ("memory", memory > available, describe_bytes(memory), describe_bytes(available)),
        ("gpus", whole.gpus > machine.gpus, count(whole.gpus, "GPU"), machine.gpus or "none"),
    ):
        if over:
            cause = f"{_AT_FULL_SCALE} the cluster takes {asked}, and Jupyter has {there} here."
            yield Problem(name, f"{cause} Ask for less, or for fewer jobs.")


def beyond_limits(resolved: Resolved, allowance: Allowance) -> Iterator[Problem]:
    """A warning where the site's limits allow fewer jobs than the scaling asks for."""
    wanted = resolved.scaling.maximum
    running, queued = allowance.concurrent_limit, allowance.submit_limit
    told = []
    if running and 0 < running.value < wanted and running != queued:
        told.append(f"{running.owner} lets you run {count(running.value, 'such job')} at once")
    if queued and 0 < queued.value < wanted:
        owner = "it" if told and running and running.owner == queued.owner else queued.owner
        told.append(f"{owner} lets you queue {count(queued.value, 'job')}")
    if told:
        cause = ", and ".join(told)
        yield Problem("scaling", f"{cause[0].upper()}{cause[1:]}, so not all {wanted} will run.")


def follows_scaling(warning: Problem) -> bool:
    """Whether a new scaling outdates it, as it does those of the two functions above."""
    is_of_scaling = (warning.field or "").rpartition(".")[2] == "scaling"
    return is_of_scaling or warning.message.startswith(_AT_FULL_SCALE)


def outlives_jupyter(
    resolved: Resolved, enclosure: str | None, seconds_left: float | None
) -> Iterator[Problem]:
    """Warnings where the cluster is meant to last longer than what Jupyter runs inside."""
    if resolved.keep_running and enclosure:
        cause = f"Jupyter runs inside {enclosure}, and the scheduler ends when that does."
        yield Problem("keep_running", f"{cause} Use a batch job for work that must go on.")
    if seconds_left is not None and resolved.walltime and resolved.walltime > seconds_left:
        system = batch_system_of(resolved.kind).name
        cause = f"Jupyter's own {system} job ends in {describe_duration(seconds_left)}"
        yield Problem(
            "walltime",
            f"{cause}, and the cluster with it, before the workers' time is up. "
            "Shorten the walltime, or start Jupyter with more time.",
        )
