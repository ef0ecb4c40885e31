"""Turn the facts about Slurm into the `slurm` part of `GET site`."""

from ...model.site import Account, Gpu, NodeSize, Partition, Qos, SlurmSite
from .facts import Facts, Limits, Nodes, PartitionFacts, unique
from .values import is_mig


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
    """The partition's time limit.

    `MaxTime=UNLIMITED` often hides a limit in the partition's own QoS.
    """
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
    if facts.absent:
        return SlurmSite(available=False, reason=facts.absent, reason_code="not_installed")
    if facts.out_of_reach:
        return SlurmSite(available=False, reason=facts.out_of_reach, reason_code="not_answering")
    return SlurmSite(
        available=True,
        submit_host=facts.submit_host,
        partitions=[_partition(p, facts) for p in facts.partitions.values() if p.listed],
        qos=[_qos(name, facts) for name in facts.usable_qos],
        accounts=[_account(name, facts) for name in facts.accounts],
        unknown=facts.unknown,
    )
