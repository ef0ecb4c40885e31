"""Read the output of scontrol, sinfo and sacctmgr. A line that cannot be read loses only itself."""

import functools
import re
from collections.abc import Iterator

from . import values
from .facts import Association, Config, Gate, Limits, Memory, Nodes, PartitionFacts

# "Field:|" makes sinfo print the whole value; by default it cuts it at 20 characters.
NODE_FORMAT = "PartitionName:|,NodeList:|,StateLong:|,CPUs:|,Memory:|,Gres:|,GresUsed:|,Features:"
ASSOCIATION_FORMAT = (
    "Cluster,Account,Partition,QOS,DefaultQOS,"
    "MaxWall,MaxJobs,MaxSubmitJobs,MaxTRESPerJob,MaxTRESPerNode,GrpTRES"
)
QOS_FORMAT = (
    "Name,Flags,MaxWall,MaxJobsPerUser,MaxSubmitJobsPerUser,"
    "MaxTRESPerJob,MaxTRESPerNode,MaxTRESPerUser,MaxTRESPerAccount,GrpTRES,MinTRESPerJob"
)
PARENT_FORMAT = "Account,ParentName"


class _Record(dict[str, str]):
    def __missing__(self, key: str) -> str:
        return ""

    def memory(self, prefix: str) -> Memory:
        sizes = (self[f"{prefix}MemPerNode"], self[f"{prefix}MemPerCPU"])
        return Memory(*map(values.memory_limit, sizes))

    def gate(self, kind: str) -> Gate:
        allow = values.names(self[f"Allow{kind}"])
        return Gate(None if allow in ((), ("ALL",)) else allow, values.names(self[f"Deny{kind}"]))


def _rows(text: str, format_: str) -> Iterator[list[str]]:
    width = format_.count(",") + 1
    for line in text.splitlines():
        cells = [cell.strip() for cell in line.split("|")]
        if len(cells) >= width and cells[0]:
            yield cells[:width]


def parse_config(text: str) -> Config:
    record = _Record(re.findall(r"^(\w+) *= *(.*?)\s*?$", text, re.MULTILINE))
    enforced = set(values.names(record["AccountingStorageEnforce"].lower()))
    if enforced & {"safe", "all"}:
        enforced |= {"limits", "qos"} if "all" in enforced else {"limits"}
    if enforced & {"limits", "qos", "wckeys"}:
        enforced.add("associations")
    plugins = {*values.names(record["JobSubmitPlugins"]), *values.names(record["CliFilterPlugins"])}
    return Config(
        cluster=values.text_or_none(record["ClusterName"]),
        version=tuple(map(int, re.findall(r"[0-9]{1,4}", record["SLURM_VERSION"])[:2])),
        enforced=frozenset(enforced),
        rewrites_jobs=bool(plugins - {"require_timelimit", "throttle", "logging", "syslog"}),
        default_memory=record.memory("Def"),
        max_memory=record.memory("Max"),
        job_defaults=values.parse_tres(record["JobDefaults"]),
    )


def _partition(record: _Record) -> PartitionFacts:
    return PartitionFacts(
        name=record["PartitionName"],
        default=record["Default"] == "YES",
        state=record["State"] or "UP",
        hidden=record["Hidden"] == "YES",
        root_only=record["RootOnly"] == "YES",
        needs_reservation=record["ReqResv"] == "YES",
        min_nodes=values.whole(record["MinNodes"]) or 0,
        max_nodes=values.whole(record["MaxNodes"]),
        total_nodes=values.whole(record["TotalNodes"]) or 0,
        max_walltime=values.time_limit(record["MaxTime"]),
        max_cores=values.whole(record["MaxCPUsPerNode"]),
        default_memory=record.memory("Def"),
        max_memory=record.memory("Max"),
        job_defaults=values.parse_tres(record["JobDefaults"]),
        accounts=record.gate("Accounts"),
        qos=record.gate("Qos"),
        own_qos=values.text_or_none(record["QoS"]),
    )


def parse_partitions(text: str) -> dict[str, PartitionFacts]:
    records = (
        # Reversed, so that the first of a repeated key wins.
        _Record(word.partition("=")[::2] for word in reversed(line.split()))
        for line in re.findall(r"PartitionName=.*", text)  # a banner may lack its newline
    )
    return {r["PartitionName"]: _partition(r) for r in records if r["PartitionName"]}


def parse_nodes(text: str) -> dict[str, list[Nodes]]:
    """Each partition's nodes, grouped by shape."""
    # Thousands of rows repeat a few spellings.
    gpus_in, takes_jobs = functools.cache(values.parse_gpus), functools.cache(values.takes_jobs)
    shapes: dict[str, dict[tuple[object, ...], Nodes]] = {}
    seen = set()
    for partition, node, state, *sizes, gres, used, features in _rows(text, NODE_FORMAT):
        cores, memory = values.whole(sizes[0]), values.memory_limit(sizes[1])
        if not cores or not memory or (partition, node) in seen:
            continue
        seen.add((partition, node))
        gpus, known = gpus_in(gres), shapes.setdefault(partition, {})
        key = (cores, memory, features, *sorted(gpus.items()))
        if key not in known:
            known[key] = Nodes(cores, memory, gpus, values.names(features))
        nodes = known[key]
        nodes.count += 1
        nodes.takes_jobs[node] = takes_jobs(state)
        if takes_jobs(state):
            for gpu_type, free in _free(gpus, gpus_in(used)).items():
                nodes.free_gpus[gpu_type] = nodes.free_gpus.get(gpu_type, 0) + free
    return {partition: list(known.values()) for partition, known in shapes.items()}


def _free(gpus: values.Gpus, used: values.Gpus) -> values.Gpus:
    # Some releases print the GPUs in use with no type, though the node's GPUs have one.
    untyped = 0 if "" in gpus else used.get("", 0)
    return {name: max(0, total - used.get(name, untyped)) for name, total in gpus.items()}


def parse_associations(text: str, cluster: str | None) -> list[Association]:
    """The user's associations on `cluster`, or on all where its name is not known."""
    found = []
    for row in _rows(text, ASSOCIATION_FORMAT):
        place, account, partition, qos, default_qos, wall, jobs, submitted, *tres = row
        if not account or (cluster and place.lower() != cluster.lower()):
            continue
        per_job, per_node, shared = map(values.parse_tres, tres)
        counts = (values.time_limit(wall), values.whole(jobs), values.whole(submitted))
        limits = Limits(f"account {account}", *counts, per_job, per_node, shared=shared)
        names = values.names(qos)
        default_qos = default_qos or (names[0] if len(names) == 1 else "normal")
        found.append(Association(account, partition or None, names, default_qos, limits))
    return found


def parse_qos(text: str) -> dict[str, Limits]:
    found = {}
    for name, flags, wall, jobs, submitted, *tres in _rows(text, QOS_FORMAT):
        job, node, user, account, shared, minimum = map(values.parse_tres, tres)
        counts = (values.time_limit(wall), values.whole(jobs), values.whole(submitted))
        marks = frozenset(values.names(flags.lower()))
        if "relative" in marks:  # the amounts are per cent of the cluster
            found[name] = Limits(f"QoS {name}", *counts, flags=marks)
        else:
            amounts = (job, node, user, account, shared, minimum)
            found[name] = Limits(f"QoS {name}", *counts, *amounts, marks)
    return found


def parse_parents(text: str) -> dict[str, str]:
    """The parent of each account, by name."""
    return {account: parent for account, parent in _rows(text, PARENT_FORMAT) if parent}
