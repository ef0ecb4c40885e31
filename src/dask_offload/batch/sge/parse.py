"""Read what qstat, qacct and qconf print. Times are in UTC, which the commands are told to use."""

import contextlib
import re
from collections import Counter
from datetime import datetime, timezone
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

from ...model.units import DAY
from ..errors import BatchUnreachable
from ..jobs import Sighting
from ..shared import states
from ..shared.options import seconds_in, whole
from ..shared.site import Node, Queue
from ..shared.states import Listed
from .directives import size

_FAILURES = {
    0: None,
    37: states.OVER_LIMIT,
    44: states.WALLTIME,
    46: states.MEMORY,
    100: states.KILLED,
}


def document(stdout: str) -> Element:
    """Without what a wrapper prints around it, and the characters that XML bars from a name."""
    found = re.search(r"<job_info\b.*</job_info>", stdout, re.DOTALL)
    with contextlib.suppress(ElementTree.ParseError):
        return ElementTree.fromstring(re.sub(r"[\0-\x08\x0b-\x1f]", "", found[0] if found else ""))
    raise BatchUnreachable(f"qstat's answer cannot be read: {stdout.strip()[-200:]}")


def _values(parent: Element, tag: str) -> dict[str, str]:
    return {each.get("name", ""): (each.text or "").strip() for each in parent.findall(tag)}


def _number(text: str | None) -> float:
    return float(text) if text and re.fullmatch(r"[0-9]{1,9}(\.[0-9]*)?", text) else 0


def _time(text: str) -> int | None:
    """From a day up, qstat puts the days in front. None for `infinity`."""
    days, clock = text.split(":", 1) if text.count(":") == 3 else ("0", text)
    return (whole(days) or 0) * DAY + (seconds_in(clock) or 0) or None


def _sighting(job: Element) -> Sighting:
    state, start = job.findtext("state", ""), None
    if "E" in state:
        return Sighting("pending", f"{states.ERROR}it is in an error state")
    if "q" in state or "w" in state:
        return Sighting("pending", states.HELD if "h" in state else None)
    with contextlib.suppress(ValueError):
        began = datetime.fromisoformat(job.findtext("JAT_start_time", "")[:19])
        start = began.replace(tzinfo=timezone.utc).timestamp()
    limit = _time(_values(job, "hard_request").get("h_rt", ""))
    return Sighting(
        "running",
        states.SUSPENDED if {*state} & {*"sST"} else None,
        job.findtext("queue_name", "").partition("@")[2] or None,
        start=start,
        deadline=start + limit if start and limit else None,
    )


def jobs(stdout: str) -> list[Listed]:
    """From `qstat -xml -r`."""
    return [
        Listed(number, job.findtext("JB_name", ""), _sighting(job))
        for job in document(stdout).iter("job_list")
        if whole(number := job.findtext("JB_job_number", ""))
    ]


def _records(stdout: str) -> list[str]:
    return re.split(r"(?m)^={20,}\s*$", stdout)


def wait_reasons(stdout: str) -> dict[str, str]:
    """By id, from `qstat -j`. It has a line for each queue, of which a few are enough."""
    found = {}
    for record in _records(stdout):
        number = re.search(r"(?m)^job_number: +([0-9]+)", record)
        error = re.search(r"(?m)^error reason +\d+: +(?:.*\]: )?(?:error: )?(.+)", record)
        info = re.search(r"(?m)^scheduling info: +(.*(?:\n +.*)*)", record)
        if number and error:
            found[number[1]] = states.ERROR + error[1].strip()[:300]
        elif number and info and "turned off" not in info[1]:
            lines = (" ".join(line.split()) for line in info[1].splitlines())
            told = (line for line in lines if not re.search("hard queue list|no permission", line))
            found[number[1]] = "; ".join(sorted(told, key=lambda line: "dropped" in line)[:2])[:300]
    return found


def history(stdout: str) -> list[Listed]:
    """From `qacct -j`."""
    found = []
    for record in _records(stdout):
        fields = dict(re.findall(r"(?m)^(\w+) +(\S+)", record))
        failed, code = whole(fields.get("failed", "")), whole(fields.get("exit_status", ""))
        if failed is not None and whole(fields.get("jobnumber", "")):
            seen = states.ended(code, _FAILURES.get(failed, states.NODE_FAILED))
            found.append(Listed(fields["jobnumber"], fields.get("jobname", ""), seen))
    return found


def is_counted_by_slot(complexes: str, resource: str) -> bool:
    """From `qconf -sc`, whose sixth column says how a resource is consumed."""
    rows = (line.split() for line in complexes.splitlines())
    return any(resource in row[:2] and row[5:6] == ["YES"] for row in rows)


def queues(stdout: str, gpu: str, gpu_type: str, by_slot: bool) -> list[Queue]:
    """From `qstat -f -r -xml -F`. It tells how many GPUs are free, and its jobs have the others."""
    instances = list(document(stdout).iter("Queue-List"))
    used: Counter[str] = Counter()
    for each in instances:
        name = each.findtext("name", "")
        for job in each.iter("job_list"):
            slots = _number(job.findtext("slots")) if by_slot else 1
            taken = round(_number(_values(job, "hard_request").get(gpu)) * slots)
            used.update({name: taken, name.partition("@")[2]: taken})
    nodes: dict[str, list[Node]] = {}
    limits: dict[str, list[int | None]] = {}
    for each in instances:
        name, offered = each.findtext("name", ""), _values(each, "resource")
        queue, _, host = name.partition("@")
        counted = {r.get("type", "")[:1] for r in each.findall("resource") if r.get("name") == gpu}
        free = int(_number(offered.get(gpu)))
        node = Node(
            cores=int(_number(each.findtext("slots_total"))),
            memory=size(offered.get("mem_total", "")) or 0,
            gpus=free + used[name if "q" in counted else host] if counted else 0,
            free_gpus=0 if each.findtext("state") else free,
            gpu_type=offered.get(gpu_type, ""),
        )
        nodes.setdefault(queue, []).append(node)
        limits.setdefault(queue, []).append(_time(offered.get("h_rt", "")))
    return [
        Queue(
            name,
            most={"walltime": None if None in each else max(filter(None, each))},
            nodes=nodes[name],
        )
        for name, each in limits.items()
    ]
