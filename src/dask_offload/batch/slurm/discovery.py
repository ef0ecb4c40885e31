"""Ask Slurm about the site, and show the answers as `GET site` does. Each query may fail alone."""

import asyncio
import dataclasses
import os

from ...model.site import Account, Gpu, NodeSize, Partition, Qos, SitePart, SlurmSite
from ..errors import BatchError, BatchMissing
from ..site import unavailable
from . import parse
from .commands import Slurm
from .facts import Association, Facts, Limits, Nodes, PartitionFacts, unique
from .values import is_mig, whole

Answers = dict[str, str | BatchError]

_PARTS: tuple[SitePart, ...] = ("config", "partitions", "nodes", "accounts", "qos")


def _why(error: BatchError) -> str:
    said = " ".join(str(error).split())[:500]
    if "permission denied" in said.lower():
        return "The site keeps this private."
    if "accounting_storage" in said or "accounting storage is disabled" in said:
        return "The site runs Slurm without accounting."
    return said


def _out_of_reach(answers: Answers) -> str | None:
    asked = [answers[part] for part in ("config", "partitions", "nodes")]
    errors = [error for error in asked if isinstance(error, BatchError)]
    if len(errors) < len(asked):
        return None
    # A site may install sbatch without the other commands, or bar users from them.
    for error in errors:
        if not isinstance(error, BatchMissing) and "permission denied" not in str(error).lower():
            return f"Slurm does not answer: {_why(error)}"
    return None


def _default_account(text: str, associations: list[Association]) -> str | None:
    """A site's wrapper may print lines of its own around the answer."""
    words = [line.strip() for line in text.splitlines() if len(line.split()) == 1]
    known = {association.account for association in associations}
    return next((word for word in reversed(words) if word in known), None)


def assemble(answers: Answers, is_root: bool = False) -> Facts:
    """Parse the output of the queries into facts.

    It is slow on a large site, so call it in a thread.
    """

    def text(part: str) -> str:
        answer = answers.get(part, "")
        return answer if isinstance(answer, str) else ""

    if reason := _out_of_reach(answers):
        return Facts(out_of_reach=reason)
    config = parse.parse_config(text("config"))
    listed = parse.parse_partitions(text("partitions"))
    unlisted = {
        name: dataclasses.replace(partition, listed=False)
        for name, partition in parse.parse_partitions(text("all partitions")).items()
        if name not in listed and isinstance(answers["partitions"], str)
    }
    failed = {part: answers[part] for part in _PARTS}
    associations = parse.parse_associations(text("accounts"), config.cluster)
    return Facts(
        config=config,
        partitions={**listed, **unlisted},
        nodes=parse.parse_nodes(text("nodes")),
        associations=associations,
        default_account=_default_account(text("default account"), associations),
        qos=parse.parse_qos(text("qos")),
        is_root=is_root,
        unknown={p: _why(error) for p, error in failed.items() if isinstance(error, BatchError)},
    )


async def _ask(slurm: Slurm, command: str, *arguments: str) -> str | BatchError:
    try:
        return (await slurm.run(command, *arguments)).stdout
    except BatchError as error:
        return error


async def _show(slurm: Slurm, *arguments: str) -> str | BatchError:
    return await _ask(slurm, "sacctmgr", "-nP", "show", *arguments)


async def _with_parents(facts: Facts, slurm: Slurm) -> Facts:
    gates = [partition.accounts for partition in facts.partitions.values()]
    has_lists = any(gate.allow or gate.deny for gate in gates)
    if not (has_lists and facts.associations and facts.config.version >= (23, 2)):
        return facts
    where = ("where", "user=", f"cluster={facts.config.cluster}", f"format={parse.PARENT_FORMAT}")
    answer = await _show(slurm, "assoc", *where)
    if isinstance(answer, BatchError):
        return facts
    return dataclasses.replace(facts, parents=await asyncio.to_thread(parse.parse_parents, answer))


async def discover(slurm: Slurm) -> Facts:
    """Run all the queries at once. A failure is recorded in the facts, not raised."""
    try:
        if absent := await slurm.why_absent("slurm"):
            return Facts(absent=absent)
        user = await slurm.host.user()
    except BatchError as error:
        return Facts(out_of_reach=f"Slurm does not answer: {error}")
    own = ("where", f"user={user.name}", f"format={parse.ASSOCIATION_FORMAT}")
    calls = {
        "config": _ask(slurm, "scontrol", "show", "config"),
        "partitions": _ask(slurm, "scontrol", "-o", "show", "partition"),
        "all partitions": _ask(slurm, "scontrol", "-a", "-o", "show", "partition"),
        "nodes": _ask(slurm, "sinfo", "-a", "-h", "-N", "-O", parse.NODE_FORMAT),
        "accounts": _show(slurm, "assoc", *own),
        "default account": _show(slurm, "user", user.name, "format=DefaultAccount"),
        "qos": _show(slurm, "qos", f"format={parse.QOS_FORMAT}"),
    }
    answers = dict(zip(calls, await asyncio.gather(*calls.values()), strict=True))
    facts = await asyncio.to_thread(assemble, answers, user.uid == 0)
    return await _with_parents(dataclasses.replace(facts, submit_host=slurm.submit_host), slurm)


async def end_of_own_job(slurm: Slurm) -> int | None:
    """When the Slurm job that Jupyter runs in ends, in seconds since the epoch."""
    job = os.environ.get("SLURM_JOB_ID", "")
    if not whole(job):
        return None
    # Slurm's answer comes first: staff may have extended the job since the variable was set.
    answer = await _ask(slurm, "squeue", "-h", "-j", job, "-o", "%e")
    lines = answer.splitlines() if isinstance(answer, str) else []
    told = max((whole(line.strip()) or 0 for line in lines), default=0)
    return told or whole(os.environ.get("SLURM_JOB_END_TIME", ""))


def _gpus(shapes: list[Nodes]) -> list[Gpu]:
    holders: dict[str, list[Nodes]] = {}
    for nodes in shapes:
        for gpu_type in nodes.gpus:
            holders.setdefault(gpu_type, []).append(nodes)
    return [
        Gpu(
            type=name or None,
            total=sum(nodes.count * nodes.gpus[name] for nodes in held),
            free=sum(nodes.free_gpus.get(name, 0) for nodes in held),
            per_node=max(nodes.gpus[name] for nodes in held),
            mig=is_mig(name),
            features=sorted({feature for nodes in held for feature in nodes.features}),
        )
        for name, held in holders.items()
    ]


def _max_walltime(partition: PartitionFacts, facts: Facts) -> int | None:
    """`MaxTime=UNLIMITED` often hides a limit in the partition's own QoS."""
    own = [limits.walltime for limits in facts.limits(partition, None, None)]
    return min(filter(None, [partition.max_walltime, *own]), default=None)


def _partition(partition: PartitionFacts, facts: Facts) -> Partition:
    shapes, closed = facts.nodes.get(partition.name, []), facts.closed(partition)
    return Partition(
        name=partition.name,
        default=partition.default,
        usable=not closed,
        reason=closed and f"It {closed}.",
        max_walltime_seconds=_max_walltime(partition, facts),
        qos=facts.qos_in(partition),
        accounts=facts.accounts_in(partition),
        gpus=_gpus(shapes),
        nodes=[
            NodeSize(
                count=nodes.count,
                cores=min(nodes.cores, partition.max_cores or nodes.cores),
                memory_bytes=min(nodes.memory, partition.max_memory.per_node or nodes.memory),
                gpus=nodes.gpus,
                features=list(nodes.features),
            )
            for nodes in shapes
        ],
    )


def _qos(name: str, facts: Facts) -> Qos:
    limits = (facts.enforces("limits") and facts.qos.get(name)) or Limits(name)
    tables = (limits.per_job, limits.per_node, limits.per_user)

    def most(resource: str) -> int | None:
        return min((table[resource] for table in tables if resource in table), default=None)

    usual = facts.association(facts.default_account, None)
    return Qos(
        name=name,
        default=usual is not None and usual.default_qos == name,
        max_walltime_seconds=limits.walltime,
        max_jobs=limits.jobs,
        max_submitted_jobs=limits.submitted_jobs,
        max_gpus=most("gres/gpu"),
        max_cores=most("cpu"),
        max_memory_bytes=most("mem"),
    )


def _account(name: str, facts: Facts) -> Account:
    own = unique(qos for each in facts.associations if each.account == name for qos in each.qos)
    qos = own if facts.enforces("qos") else facts.usable_qos
    return Account(name=name, default=name == facts.default_account, qos=qos)


def site_view(facts: Facts) -> SlurmSite:
    """The partitions, QoS and accounts that this user sees, or why Slurm is unavailable."""
    if facts.absent or facts.out_of_reach:
        return unavailable(facts.absent, facts.out_of_reach)
    return SlurmSite(
        available=True,
        submit_host=facts.submit_host,
        partitions=[_partition(p, facts) for p in facts.partitions.values() if p.listed],
        qos=[_qos(name, facts) for name in facts.usable_qos],
        accounts=[_account(name, facts) for name in facts.accounts],
        unknown=facts.unknown,
    )
