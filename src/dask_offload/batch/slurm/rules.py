"""Find a job's limits, and predict whether Slurm would refuse it, or accept and never run it."""

import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property

from ...model.errors import Problem
from ...model.settings import Settings
from ...model.spec import Resolved
from ...model.units import MIB, count, describe_bytes, format_duration, listing
from ..site import Allowance, Limit
from .directives import MEMORY_OPTIONS, WHOLE_NODE, job_directives
from .facts import Facts, Limits, Nodes, PartitionFacts, unique
from .spelling import features_in
from .values import Tres, among_hosts

_FIELD_OF = {"cpu": "cores", "mem": "memory", "node": "nodes"}
#: The tables that bound what one user holds over all jobs, and so bound one job too.
TOTALS = ("per_user", "per_account", "shared")


@dataclass(frozen=True)
class Placement:
    """A job in one partition, from which follow its account, its QoS and its limits."""

    job: Resolved
    partition: PartitionFacts
    facts: Facts
    settings: Settings

    @property
    def account(self) -> str | None:
        return self.job.account or self.facts.default_account

    @property
    def qos(self) -> str | None:
        association = self.facts.association(self.account, self.partition.name)
        return self.job.qos or (association.default_qos if association else None)

    @cached_property
    def sent(self) -> set[str]:
        """The names of the options that reach sbatch. One that is omitted cannot break a limit."""
        return {directive.name for directive in job_directives(self.job, self.settings)}

    @property
    def memory(self) -> int | None:
        """The bytes that Slurm is asked for. It may be None even though Dask has a limit."""
        whole_node = str(WHOLE_NODE) in self.job.directives
        return self.job.memory if self.sent & {*MEMORY_OPTIONS} and not whole_node else None

    @property
    def default_memory(self) -> int | None:
        """What Slurm gives a job that asks for none."""
        per_gpu = self.job_default("DefMemPerGPU")
        if per_gpu and self.job.gpus:
            return per_gpu * MIB * self.job.gpus
        default = self.partition.default_memory or self.facts.config.default_memory
        return default.for_cores(self.job.cores)

    def job_default(self, name: str) -> int | None:
        """One of Slurm's JobDefaults, such as DefCpuPerGPU: the partition's, or else the site's."""
        return self.partition.job_defaults.get(name) or self.facts.config.job_defaults.get(name)

    @cached_property
    def amounts(self) -> Tres:
        """What the job asks for on all of its nodes, by Slurm's names for resources."""
        job = self.job
        amounts = {"node": 1, "cpu": job.cores, "gres/gpu": job.gpus}
        if job.gpu_type:
            amounts[f"gres/gpu:{job.gpu_type.lower()}"] = job.gpus
        if self.memory:
            amounts["mem"] = self.memory
        return {resource: job.nodes * amount for resource, amount in amounts.items()}

    def has_flag(self, flag: str) -> bool:
        """Whether its QoS has that flag, by which it may pass a limit of the partition."""
        qos = self.facts.qos.get(self.qos or "")
        return qos is not None and flag in qos.flags

    @cached_property
    def _limits(self) -> list[Limits]:
        return self.facts.limits(self.partition, self.qos, self.account)

    def limit(self, read: Callable[[Limits], int | None]) -> Limit | None:
        """The first limit that is set, of those that `read` picks from each set of limits."""
        found = ((read(limits), limits.owner) for limits in self._limits)
        return next((Limit(value, owner) for value, owner in found if value is not None), None)

    @property
    def owners(self) -> list[str]:
        """Whose limits count this job."""
        return [limits.owner for limits in self._limits]

    def amount_limit(self, table: str, resource: str) -> Limit | None:
        """The limit on one resource in one table of `Limits`, such as `per_user`."""
        return self.limit(lambda limits: getattr(limits, table).get(resource))

    @property
    def walltime_limit(self) -> Limit | None:
        found = [self.limit(lambda limits: limits.walltime)]
        if self.partition.max_walltime and not self.has_flag("partitiontimelimit"):
            found.insert(0, Limit(self.partition.max_walltime, f"partition {self.partition.name}"))
        return min(filter(None, found), key=lambda limit: limit.value, default=None)

    @property
    def submit_limit(self) -> Limit | None:
        """How many jobs the user may have in the queue at once."""
        return self.limit(lambda limits: limits.submitted_jobs)

    @property
    def concurrent_limit(self) -> Limit | None:
        """How many such jobs may run at once."""
        found = [self.limit(lambda limits: limits.jobs), self.submit_limit]
        for resource, amount in self.amounts.items():
            for table in TOTALS:
                # Several jobs can share a node, so only one that holds it whole counts against it.
                counts = amount and (resource != "node" or "exclusive" in self.sent)
                if counts and (limit := self.amount_limit(table, resource)):
                    found.append(Limit(limit.value // amount, limit.owner))
        return min(filter(None, found), key=lambda limit: limit.value, default=None)


@dataclass(frozen=True)
class Finding:
    """One reason why a job cannot run, or may not, and what to do about it."""

    field: str
    cause: str
    way_out: str = ""  # with no full stop, so that "or use partition x" can follow
    certain: bool = True  # the job can never run; otherwise this is a warning
    rests_on: str = "partition"  # the field whose policy it applies


def _sentence(text: str) -> str:
    return f"{text[0].upper()}{text[1:]}."


def _access(place: Placement) -> Iterator[Finding]:
    facts, partition, job = place.facts, place.partition, place.job
    if why := facts.closed(partition):
        yield Finding("partition", f"Partition {partition.name} {why}.")
        return
    if partition.needs_reservation and not job.reservation:
        cause = f"Partition {partition.name} runs jobs only in a reservation."
        yield Finding("reservation", cause, "Name one")
    if place.account and not facts.admits_account(partition, place.account):
        others = listing(facts.accounts_in(partition))
        cause = f"Partition {partition.name} does not accept account {place.account}."
        yield Finding("account", cause, f"Choose {others or 'another account'}")
    elif place.qos:
        account = place.account if place.account in facts.accounts else None
        allowed = facts.qos_in(partition, account)
        way_out = f"Choose {listing(allowed) or 'another QoS or account'}"
        if not partition.qos.admits(place.qos):
            cause = f"Partition {partition.name} does not accept QoS {place.qos}."
            yield Finding("qos", cause, way_out)
        elif facts.usable_qos and place.qos not in allowed:
            yield Finding("qos", f"Account {place.account} may not use QoS {place.qos}.", way_out)


def _walltime(place: Placement) -> Iterator[Finding]:
    limit, asked = place.walltime_limit, place.job.walltime
    if limit and asked and asked > limit.value and "time" in place.sent:
        allowed, wanted = format_duration(limit.value), format_duration(asked)
        cause = _sentence(f"{limit.owner} allows {allowed} and you asked for {wanted}")
        # With --time-min Slurm shortens the job to what fits.
        yield Finding("walltime", cause, "Shorten it", "time-min" not in place.sent, limit.field)


def _amount(resource: str, value: int) -> str:
    if resource == "mem":
        return describe_bytes(value)
    noun = {"cpu": "core", "node": "node"}.get(resource) or f"{resource[9:]} GPU".strip()
    return count(value, noun)


def _limits(place: Placement) -> Iterator[Finding]:
    for resource, asked in place.amounts.items():
        field, nodes = _FIELD_OF.get(resource, "gpus"), place.job.nodes
        caps = [
            (cap, asked // nodes if table == "per_node" else asked)
            for table in ("per_job", "per_node", *TOTALS)
            if (cap := place.amount_limit(table, resource))
        ]
        if over := [(cap, counted) for cap, counted in caps if counted > cap.value]:
            cap, counted = min(over, key=lambda pair: pair[0].value)
            allowed, wanted = _amount(resource, cap.value), _amount(resource, counted)
            if nodes > 1 and resource != "node":
                wanted += f" on {nodes} nodes together" if counted == asked else " on each node"
            cause = _sentence(f"{cap.owner} allows {allowed} and you asked for {wanted}")
            yield Finding(field, cause, "Ask for less or choose another QoS", rests_on=cap.field)
        least = place.amount_limit("minimum", resource)
        if least and asked < least.value:
            amount = _amount(resource, least.value)
            cause = _sentence(f"{least.owner} is for jobs with {amount} or more")
            certain = field in ("gpus", "nodes")  # Slurm may round the cores up, as to whole nodes
            yield Finding(field, cause, "Ask for more or choose another QoS", certain, "qos")
    for limit in (place.submit_limit, place.limit(lambda limits: limits.jobs)):
        if limit and limit.value == 0:
            cause = _sentence(f"{limit.owner} may run no jobs")
            yield Finding(limit.field, cause, "Choose another")


def _partition_size(place: Placement) -> Iterator[Finding]:
    partition, cores = place.partition, place.job.cores
    allows = f"Partition {partition.name} allows"
    nodes, each = place.job.nodes, "a job" if place.job.nodes == 1 else "a node"
    if nodes < partition.min_nodes and not place.has_flag("partitionminnodes"):
        cause = (
            f"Partition {partition.name} is only for jobs of {partition.min_nodes} nodes or more."
        )
        yield Finding("nodes", cause, "Ask for more")
    if nodes > (partition.max_nodes or nodes) and not place.has_flag("partitionmaxnodes"):
        allowed = count(partition.max_nodes or 0, "node")
        yield Finding(
            "nodes", f"{allows} {allowed} a job and you asked for {nodes}.", "Ask for fewer"
        )
    if partition.max_cores and cores > partition.max_cores:
        cause = f"{allows} {count(partition.max_cores, 'core')} {each} and you asked for {cores}."
        yield Finding("cores", cause, "Ask for fewer")
    cap = partition.max_memory or place.facts.config.max_memory
    most = cap.for_cores(cores)
    if most and place.memory and place.memory > most:
        if cap.per_core:
            needed = -(-place.memory // cap.per_core)
            size = describe_bytes(cap.per_core)
            cause = f"{allows} {size} a core, so Slurm may take and charge {needed} cores."
            yield Finding("memory", cause, "Ask for less, or for that many cores", certain=False)
        else:
            wanted = describe_bytes(place.memory)
            cause = f"{allows} {describe_bytes(most)} {each} and you asked for {wanted}."
            yield Finding("memory", cause, "Ask for less")


def _has_features(nodes: Nodes, constraint: str | None) -> bool:
    wanted = features_in(constraint) if constraint else None
    if wanted is None:
        return True
    features, one_is_enough = wanted
    return (any if one_is_enough else all)(feature in nodes.features for feature in features)


def fitting_nodes(place: Placement) -> list[Nodes] | Finding:
    """The nodes that could hold the job, or the first field that leaves none."""
    job, name = place.job, place.partition.name
    shapes = place.facts.nodes.get(name, [])
    where = f"nodes of partition {name}"
    if job.gpus:
        gpus = f"{job.gpu_type or ''} GPU".strip()
        most = max((nodes.gpus_of(job.gpu_type) for nodes in shapes), default=0)
        if not most:
            types = listing(unique(each for nodes in shapes for each in nodes.gpus if each))
            field = "gpu_type" if job.gpu_type else "gpus"
            return Finding(field, f"Partition {name} has no {gpus}s.", types and f"Choose {types}")
        if most < job.gpus:
            cause = f"The {where} have at most {count(most, gpus)} and you asked for {job.gpus}."
            return Finding("gpus", cause, "Ask for fewer in each job")
        shapes = [nodes for nodes in shapes if nodes.gpus_of(job.gpu_type) >= job.gpus]
        where = f"{gpus} {where}"
    features = listing(sorted({feature for nodes in shapes for feature in nodes.features}))
    shapes = [nodes for nodes in shapes if _has_features(nodes, job.constraint)]
    if not shapes:
        cause = f"None of the {where} has the features {job.constraint!r}."
        return Finding("constraint", cause, f"Choose {features}" if features else "Leave it out")
    most = max(nodes.cores for nodes in shapes)
    if most < job.cores:
        cause = f"The {where} have at most {count(most, 'core')} and you asked for {job.cores}."
        return Finding("cores", cause, "Ask for fewer in each job")
    shapes = [nodes for nodes in shapes if nodes.cores >= job.cores]
    most = max(nodes.memory for nodes in shapes)
    if place.memory and most < place.memory:
        sizes = f"at most {describe_bytes(most)} and you asked for {describe_bytes(place.memory)}"
        return Finding("memory", f"The {where} have {sizes}.", "Ask for less in each job")
    shapes = [nodes for nodes in shapes if nodes.memory >= (place.memory or 0)]
    if (there := sum(nodes.count for nodes in shapes)) < job.nodes:
        cause = f"Partition {name} has {count(there, 'such node')} and you asked for {job.nodes}."
        return Finding("nodes", cause, "Ask for fewer")
    return shapes


def waits_for_repair(place: Placement) -> bool:
    """Whether nodes fit the job, but too many of them are out of service."""
    fitting = fitting_nodes(place)
    if not isinstance(fitting, list):
        return False
    lists = {each.name: each.value or "" for each in job_directives(place.job, place.settings)}
    states = {node: up for nodes in fitting for node, up in nodes.takes_jobs.items()}
    wanted = among_hosts(states, lists["nodelist"]) if "nodelist" in lists else set(states)
    open_to_it = wanted - among_hosts(states, lists.get("exclude", ""))
    return len(open_to_it) >= place.job.nodes > sum(states[node] for node in open_to_it)


def _nodes(place: Placement) -> Iterator[Finding]:
    if not place.facts.nodes.get(place.partition.name):
        return
    fitting = fitting_nodes(place)
    if isinstance(fitting, Finding):
        yield replace(fitting, certain=place.facts.sees_all_nodes(place.partition))
    elif waits_for_repair(place):
        name, way_out = place.partition.name, "The job waits until one is back"
        cause = f"Every node of partition {name} that fits is out of service."
        if place.job.nodes > 1:
            cause = f"Too many of the nodes of partition {name} that fit are out of service."
            way_out = "The job waits until enough are back"
        yield Finding("partition", cause, way_out, certain=False)


def findings(place: Placement) -> list[Finding]:
    """All that speaks against the job in this partition, at most one finding for each field."""
    found = list(_access(place))
    if not any(finding.field == "partition" for finding in found):
        found += [*_walltime(place), *_nodes(place), *_partition_size(place), *_limits(place)]
    if place.facts.config.rewrites_jobs:
        # What the user left open, the site's plugin may fill in differently from the defaults.
        open_ = {field for field in ("qos", "account") if not getattr(place.job, field)}
        found = [
            replace(finding, certain=False)
            if not place.job.partition or open_ & {finding.field, finding.rests_on}
            else finding
            for finding in found
        ]
    by_field: dict[str, Finding] = {}
    for finding in sorted(found, key=lambda finding: not finding.certain):
        by_field.setdefault(finding.field, finding)
    return list(by_field.values())


def _shares_slot_with_jupyter(place: Placement) -> Iterator[Problem]:
    """Say so where the QoS allows one job at a time, and Jupyter itself is that job."""
    limit = place.limit(lambda limits: limits.jobs)
    if limit and limit.value == 1 and limit.owner == f"QoS {os.environ.get('SLURM_JOB_QOS')}":
        cause = f"{limit.owner} lets you run one job at a time, and Jupyter itself is that job."
        yield Problem("qos", f"{cause} Choose another QoS, or no worker will start.")


def allowance(place: Placement) -> Allowance:
    """A QoS limits only its own jobs. A limit that is not known is taken to be of the QoS."""
    limit, alike = place.submit_limit, f"jobs in QoS {place.qos}"
    return Allowance(
        default_memory=place.default_memory,
        submit_limit=limit,
        concurrent_limit=place.concurrent_limit,
        tallies=frozenset([alike, *place.owners]),
        submit_tally=(limit.owner if limit.field == "qos" else None) if limit else alike,
        waits_for_repair=waits_for_repair(place),
        warnings=list(_shares_slot_with_jupyter(place)),
    )
