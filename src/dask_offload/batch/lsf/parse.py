"""Read what bjobs, bqueues, bmgroup, lshosts and bhosts print."""

import contextlib
import json
import re
from collections.abc import Mapping
from dataclasses import replace

from ...model.units import MINUTE
from ..errors import BatchUnreachable
from ..jobs import Sighting
from ..shared import states
from ..shared.options import bytes_in, seconds_in, whole
from ..shared.site import Node, Queue
from ..shared.states import Listed

FIELDS = "jobid job_name stat first_host run_time runtimelimit exit_code exit_reason pend_reason"
NO_JOB = re.compile(r"job <.*> is not found|no (\w+ )?job found", re.IGNORECASE)

#: By what is found in `exit_reason`, which some releases give without its TERM_ word.
_ENDS = {
    "TERM_RUNLIMIT|run ?time limit": states.WALLTIME,
    "TERM_MEMLIMIT|TERM_SWAP|(memory|swap) usage limit": states.MEMORY,
    "TERM_(FORCE_)?(OWNER|ADMIN)|killed by (owner|root)": states.CANCELLED,
    "TERM_BUCKET_KILL|with bkill": states.CANCELLED,
    "TERM_CPULIMIT|CPU usage limit": states.OVER_LIMIT,
    "TERM_PREEMPT|preempt": states.PREEMPTED,
    "TERM_(ZOMBIE|PRE_EXEC_FAIL|CWD_NOTEXIST|RC)": states.NODE_FAILED,
}


def _limit(text: str) -> int | None:
    """`90.0`, `90.0/host` or `90.0 min` are minutes. A site may have them shown as `01:30:00`."""
    if minutes := re.match(r"([0-9]{1,9}\.[0-9]{1,3})(/| min\b|$)", text):
        return round(float(minutes[1]) * MINUTE)
    clock = re.match(r"([0-9]+:[0-9]{2}:[0-9]{2})(/| |$)", text)
    return clock and seconds_in(clock[1])


def _sighting(job: Mapping[str, str], now: float) -> Sighting:
    state, node = job["STAT"], job.get("FIRST_HOST") or None
    if state in ("PEND", "WAIT", "PROV"):
        return Sighting("pending", " ".join(job.get("PEND_REASON", "").split())[:300] or None)
    if state == "PSUSP":
        return Sighting("pending", states.HELD)
    if state == "DONE":
        return states.ended(0, node=node)
    if state in ("EXIT", "ZOMBI"):
        said = job.get("EXIT_REASON", "") if state == "EXIT" else "TERM_ZOMBIE"
        reason = next((end for sign, end in _ENDS.items() if re.search(sign, said)), states.FAILED)
        return states.ended(whole(job.get("EXIT_CODE", "")), reason, node)
    # Its times of day have neither seconds nor a year.
    ran = seconds_in(job.get("RUN_TIME", "").partition(" ")[0])
    limit = _limit(job.get("RUNTIMELIMIT", ""))
    start = None if ran is None else now - ran
    suspended = states.SUSPENDED if state in ("USUSP", "SSUSP") else None
    deadline = start + limit if start and limit else None
    return Sighting("running", suspended, node, start=start, deadline=deadline)


def _is_job(record: Mapping[str, str]) -> bool:
    return bool(whole(record.get("JOBID", "")) and record.keys() >= {"JOB_NAME", "STAT"})


def jobs(stdout: str, now: float) -> list[Listed]:
    """From `bjobs -json`, which may first say that it waits for LSF.

    A record in another form spoils the answer, or its job would be taken for gone.
    """
    with contextlib.suppress(ValueError, RecursionError, TypeError, AttributeError):
        answer, _ = json.JSONDecoder(strict=False).raw_decode(stdout, stdout.index("{"))
        records = answer.get("RECORDS", [] if str(answer.get("JOBS")) == "0" else None)
        texts = ({name: str(value) for name, value in each.items()} for each in records)
        found = [job for job in texts if not NO_JOB.search(job.get("ERROR", ""))]
        if all(map(_is_job, found)):
            return [Listed(job["JOBID"], job["JOB_NAME"], _sighting(job, now)) for job in found]
    raise BatchUnreachable(f"bjobs' answer cannot be read: {stdout.strip()[-200:]}")


def nodes(hosts: str, gpus: str) -> dict[str, Node]:
    """From `lshosts -w` and `bhosts -gpu -w`, which names a host on its first GPU's line only."""
    found = {}
    for row in map(str.split, hosts.splitlines()):
        if len(row) >= 8 and (cores := whole(row[4])) and row[7] != "No":  # which is only a client
            found[row[0]] = Node(cores, bytes_in(row[5]) or 0)
    host = ""
    for line in gpus.splitlines():
        if gpu := re.match(r"(\S*) +[0-9]+ +(\S+) +\S+ +\S+ +([0-9]+) ", line):
            node = found.get(host := gpu[1] or host, Node())
            free = node.free_gpus + (gpu[3] == "0")
            found[host] = replace(node, gpus=node.gpus + 1, free_gpus=free, gpu_type=gpu[2])
    return found


def _members(text: str, groups: Mapping[str, list[str]], everyone: set[str]) -> set[str]:
    """Of a queue's `HOSTS`, such as `gpu_hosts/ big1+2 ~big7`."""
    found: set[str] = set()
    for word in text.split():
        name = re.sub(r"^~|[/!]?(\+[0-9]*)?/?$", "", word)
        hosts = {*groups.get(name, [name])}
        hosts = everyone if hosts & {"all", "others"} else hosts
        found = found - hosts if word.startswith("~") else found | hosts
    return found & everyone


def _run_limit(text: str) -> int | None:
    """Limits stand side by side, each under its name. The defaults come before the maximums.

    None where no figure begins just below the name, since a wrong one would refuse good jobs.
    """
    most = text.partition("MAXIMUM LIMITS:")[2] if "DEFAULT LIMITS:" in text else text
    if not (table := re.search(r"(?m)^([ A-Z_]*) RUNLIMIT[ A-Z_]*\n(.*)", most)):
        return None
    below = re.match(r" (\S.*)", table[2][len(table[1]) :])
    return below and _limit(below[1].rstrip())


def queues(stdout: str, groups: str, hosts: Mapping[str, Node]) -> list[Queue]:
    """From `bqueues -l` and `bmgroup -r -w`."""
    members = {row[0]: row[1:] for row in map(str.split, groups.splitlines()) if row}
    found = []
    parts = re.split(r"(?m)^QUEUE: *(\S+)", stdout)
    for name, text in zip(parts[1::2], parts[2::2], strict=True):
        listed = re.search(r"(?m)^HOSTS: +(.*)", text)
        names = _members(listed[1], members, {*hosts}) if listed else set()
        found.append(
            Queue(
                name,
                default="This is the default queue" in " ".join(text.split()),
                closed="takes no new jobs" if re.search(r"\bClosed:(Act|Inact)", text) else None,
                most={"walltime": _run_limit(text)},
                nodes=[hosts[host] for host in sorted(names)],
            )
        )
    return found
