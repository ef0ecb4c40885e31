"""Predict which jobs Slurm would refuse, or would accept and then never run."""

import os
from collections.abc import Iterator
from dataclasses import dataclass, replace

from ...model.errors import Problem
from ...model.units import count, describe_bytes, format_duration, listing
from ..site import Allowance
from .directives import job_directives
from .facts import Nodes, unique
from .job_limits import TOTALS, Placement
from .spelling import features_in
from .values import among_hosts

_FIELD_OF = {"cpu": "cores", "mem": "memory"}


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
    return count(value, "core" if resource == "cpu" else f"{resource[9:]} GPU".strip())


def _limits(place: Placement) -> Iterator[Finding]:
    for resource, asked in place.amounts.items():
        field, wanted = _FIELD_OF.get(resource, "gpus"), _amount(resource, asked)
        caps = (place.amount_limit(table, resource) for table in ("per_job", "per_node", *TOTALS))
        cap = min(filter(None, caps), key=lambda limit: limit.value, default=None)
        if cap and asked > cap.value:
            allowed = _amount(resource, cap.value)
            cause = _sentence(f"{cap.owner} allows {allowed} and you asked for {wanted}")
            yield Finding(field, cause, "Ask for less or choose another QoS", rests_on=cap.field)
        least = place.amount_limit("minimum", resource)
        if least and asked < least.value:
            cause = _sentence(
                f"{least.owner} is for jobs with {_amount(resource, least.value)} or more"
            )
            # Slurm may round the cores up, to whole nodes for instance.
            yield Finding(
                field, cause, "Ask for more or choose another QoS", field == "gpus", "qos"
            )
    for limit in (place.submit_limit, place.limit(lambda limits: limits.jobs)):
        if limit and limit.value == 0:
            yield Finding(
                limit.field, _sentence(f"{limit.owner} may run no jobs"), "Choose another"
            )


def _partition_size(place: Placement) -> Iterator[Finding]:
    partition, cores = place.partition, place.job.cores
    allows = f"Partition {partition.name} allows"
    if partition.max_cores and cores > partition.max_cores:
        cause = f"{allows} {count(partition.max_cores, 'core')} a job and you asked for {cores}."
        yield Finding("cores", cause, "Ask for fewer")
    cap = partition.max_memory or place.facts.config.max_memory
    most = cap.for_cores(cores)
    if most and place.memory and place.memory > most:
        if cap.per_core:
            needed = -(-place.memory // cap.per_core)
            each = describe_bytes(cap.per_core)
            cause = f"{allows} {each} a core, so Slurm may take and charge {needed} cores."
            yield Finding("memory", cause, "Ask for less, or for that many cores", certain=False)
        else:
            wanted = describe_bytes(place.memory)
            cause = f"{allows} {describe_bytes(most)} a job and you asked for {wanted}."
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
    return [nodes for nodes in shapes if nodes.memory >= (place.memory or 0)]


def waits_for_repair(place: Placement) -> bool:
    """Whether nodes fit the job, but all of them are out of service."""
    fitting = fitting_nodes(place)
    if not isinstance(fitting, list):
        return False
    lists = {each.name: each.value or "" for each in job_directives(place.job, place.settings)}
    states = {node: up for nodes in fitting for node, up in nodes.takes_jobs.items()}
    wanted = among_hosts(states, lists["nodelist"]) if "nodelist" in lists else set(states)
    open_to_it = wanted - among_hosts(states, lists.get("exclude", ""))
    return bool(open_to_it) and not any(map(states.get, open_to_it))


def _nodes(place: Placement) -> Iterator[Finding]:
    if not place.facts.nodes.get(place.partition.name):
        return
    fitting = fitting_nodes(place)
    if isinstance(fitting, Finding):
        yield replace(fitting, certain=place.facts.sees_all_nodes(place.partition))
    elif waits_for_repair(place):
        cause = f"Every node of partition {place.partition.name} that fits is out of service."
        yield Finding("partition", cause, "The job waits until one is back", certain=False)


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
