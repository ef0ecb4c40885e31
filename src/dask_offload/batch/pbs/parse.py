"""Read what qstat and pbsnodes print. Times are in UTC, which the commands are told to use.

It is their plain form that is read. Many releases write JSON that a job's own text can break.
"""

import contextlib
import re
from collections.abc import Mapping, Sequence
from datetime import datetime, timezone

from ...model.settings import Settings
from ..jobs import Sighting
from ..shared import states
from ..shared.options import bytes_in, seconds_in, whole
from ..shared.site import Node, Queue
from ..shared.states import Listed
from .directives import resource_names

Record = Mapping[str, str]

_MONTHS = ("Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec")
_DELETED, _MOVED = "91", "94"  # substates of a job that has left the queue
_BY_SIGNAL = 256  # and the signal's number
_KILLED_FOR = {
    **dict.fromkeys((-24, -25, -28), states.OVER_LIMIT),  # on its cores, and its CPU time
    **dict.fromkeys((-26, -27), states.MEMORY),
    -29: states.WALLTIME,
}


def records(stdout: str, heading: str = "") -> dict[str, Record]:
    """Each has a heading, and indented `name = value` lines that go on after a tab."""
    found: dict[str, dict[str, str]] = {}
    current: dict[str, str] = {}
    for line in stdout.replace("\n\t", "").split("\n"):
        if attribute := re.fullmatch(r" +(\S+) = (.*)", line):
            current.setdefault(attribute[1], attribute[2].strip())
        elif title := re.fullmatch(rf"{heading}\s*(\S+)\s*", line):
            current = found.setdefault(title[1], {})
    return {name: record for name, record in found.items() if record}


def _moment(text: str) -> float | None:
    """As in `Mon Oct  5 09:10:00 2026`, whatever the locale."""
    with contextlib.suppress(ValueError, OverflowError):
        _, month, *numbers = text.replace(":", " ").split()
        day, hour, minute, second, year = map(int, numbers)
        parts = (year, _MONTHS.index(month) + 1, day, hour, minute, second)
        return datetime(*parts, tzinfo=timezone.utc).timestamp()
    return whole(text)


def _end(job: Record) -> Sighting:
    text = job.get("Exit_status", "")
    code = int(text) if re.fullmatch(r"-?[0-9]{1,9}", text) else None
    if code is not None and code < 0:
        return states.ended(None, _KILLED_FOR.get(code, states.NODE_FAILED))
    if code is None or job.get("substate") == _DELETED:
        return states.ended(None, states.CANCELLED)
    return states.ended(None, states.KILLED) if code > _BY_SIGNAL else states.ended(code)


def _sighting(job: Record) -> Sighting:
    state, comment = job.get("job_state"), job.get("comment", "")[:300]
    if state == "H":
        is_broken = "too many failed attempts" in comment
        return Sighting("pending", states.ERROR + comment if is_broken else states.HELD)
    if state in ("Q", "W", "T"):
        return Sighting(
            "pending", comment or None, start=_moment(job.get("estimated.start_time", ""))
        )
    if state in ("F", "X"):
        return _end(job)
    if state == "M" and job.get("substate") != _MOVED:  # it has ended on another server
        return Sighting("ended")
    if state == "E":
        return Sighting("closing")
    # Not from resources_used, which a node reports only every other minute.
    start, limit = _moment(job.get("stime", "")), seconds_in(job.get("Resource_List.walltime", ""))
    return Sighting(
        "running",
        states.SUSPENDED if state in ("S", "U") else None,
        job.get("exec_host", "").partition("/")[0] or None,
        start=start,
        deadline=start + limit if start and limit else None,
    )


def numbers(stdout: str) -> list[str]:
    """Of the jobs that qselect has printed."""
    return re.findall(r"(?m)^([0-9]{1,12})\.\S+\s*$", stdout)


def jobs(stdout: str) -> list[Listed]:
    """From `qstat -f`."""
    return [
        Listed(number, job.get("Job_Name", ""), _sighting(job))
        for name, job in records(stdout, "Job Id:").items()
        if whole(number := name.partition(".")[0]) is not None and "job_state" in job
    ]


def _for_user(queue: Record, user: str, name: str, older: str) -> int | None:
    """A limit such as `[u:PBS_GENERIC=5],[u:ada=9]`."""
    limits = dict(re.findall(r"\[u:([^]=]+)=([0-9]{1,9})\]", queue.get(name, "")))
    return whole(limits.get(user) or limits.get("PBS_GENERIC") or queue.get(older, ""))


def _closed(queue: Record, user: str) -> str | None:
    if queue.get("enabled") == "False":
        return "takes no new jobs"
    if queue.get("from_route_only") == "True":
        return "takes jobs only through another queue"
    allowed = {each.lstrip("+").partition("@")[0] for each in queue.get("acl_users", "").split(",")}
    is_open = queue.get("acl_user_enable") != "True" or allowed & {user, "*", ""}
    return None if is_open else "is only for other users"


def _node(vnodes: Sequence[Record], gpus: str, gpu_type: str) -> Node:
    """A site may split a host into several, such as one for each socket. A chunk spans them."""

    def offered(name: str) -> list[str]:
        return [each.get(f"resources_available.{name}", "") for each in vnodes]

    totals = [whole(each) or 0 for each in offered(gpus)]
    free = (
        max(0, total - (whole(each.get(f"resources_assigned.{gpus}", "")) or 0))
        for each, total in zip(vnodes, totals, strict=True)
        if each.get("state") == "free"
    )
    return Node(
        cores=sum(whole(each) or 0 for each in offered("ncpus")),
        memory=sum(bytes_in(each) or 0 for each in offered("mem")),
        gpus=sum(totals),
        free_gpus=sum(free),
        gpu_type=next(filter(None, offered(gpu_type)), "").partition(",")[0],
    )


def _by_queue(vnodes: Sequence[Record]) -> dict[str, list[Record]]:
    """Under "" are those that belong to none."""
    found: dict[str, list[Record]] = {}
    for each in vnodes:
        # Sites that give a node to several queues do so by a resource, most often named Qlist.
        for name in (each.get("queue") or each.get("resources_available.Qlist", "")).split(","):
            found.setdefault(name, []).append(each)
    return found


def queues(listed: str, server: str, nodes: str, user: str, settings: Settings) -> list[Queue]:
    """From `qstat -Qf`, `qstat -Bf` and `pbsnodes -av`."""
    _, gpus, gpu_type = resource_names(settings)
    usual = next(iter(records(server, "Server:").values()), {})
    by_queue: dict[str, list[Node]] = {}  # "" has those that belong to none
    hosts: dict[str, list[Record]] = {}
    for name, vnode in records(nodes).items():
        hosts.setdefault(vnode.get("resources_available.host", name), []).append(vnode)
    everywhere = [_node(vnodes, gpus, gpu_type) for vnodes in hosts.values()]
    for vnodes in hosts.values():
        for name, part in _by_queue(vnodes).items():
            by_queue.setdefault(name, []).append(_node(part, gpus, gpu_type))
    found = []
    for name, own in records(listed, "Queue:").items():
        queue = {**{k: v for k, v in usual.items() if k.startswith("resources_max")}, **own}
        most = {
            "walltime": seconds_in(queue.get("resources_max.walltime", "")),
            "memory": bytes_in(queue.get("resources_max.mem", "")),
            "nodes": whole(queue.get("resources_max.nodect", "")),
            "cores": whole(queue.get("resources_max.ncpus", "")),
            "gpus": whole(queue.get(f"resources_max.{gpus}", "")),
        }
        members = by_queue.get(queue.get("default_chunk.Qlist", name), by_queue.get("", []))
        if queue.get("queue_type") == "Route":
            members = everywhere
        found.append(
            Queue(
                name,
                default=name == usual.get("default_queue"),
                closed=_closed(queue, user),
                most=most,
                nodes=[node for node in members if not (node.gpus and most["gpus"] == 0)],
                most_running=_for_user(queue, user, "max_run", "max_user_run"),
                most_queued=_for_user(queue, user, "max_queued", "max_queuable"),
            )
        )
    return found
