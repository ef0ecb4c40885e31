"""Turn Slurm's words for why a job waits, ended or was refused into plain sentences."""

import re

from ...model.errors import Problem
from ...model.spec import Resolved
from ...model.status import Attention
from ...model.units import describe_bytes, format_duration
from ..jobs import (
    FINISHED,
    UNKNOWN_END,
    Cause,
    Explanation,
    KnownJob,
    explain_exit,
    explain_walltime,
)

# Why a job is pending. The first pattern that matches the whole reason, in any case, explains it.
_NEVER_STARTS = {
    r"partitiontimelimit": "{walltime} is more than {partition} allows. Shorten it.",
    r"partition(nodelimit|config)|badconstraints": (
        "no node of {partition} fits it. Ask for less, or another partition."
    ),
    r"maxmemperlimit": "it asks for more memory than {partition} allows. Ask for less.",
    r"(qos|assoc)max.*per(job|node).*": (
        "it asks for more {resource} than {owner} allows a job. Ask for less."
    ),
    r"qosmin.*": "{qos} is only for jobs with more {resource}. Choose another QoS.",
    r"invalidaccount|accountnotallowed|job's account not (permitted|known).*": (
        "{account} may not use {partition}. Choose another of either."
    ),
    r"invalidqos|qosnotallowed|job's qos not (permitted|known).*": (
        "{qos} is not allowed in {partition}. Choose another of either."
    ),
    r".*group not permitted.*|uid \d+ not in group permitted.*": (
        "your group may not use {partition}. Choose another."
    ),
    r"job's requested licenses are invalid.*": (
        "the site has no such software licence. Drop it, or ask for another."
    ),
    r"reservation(deleted|invalid)|reservation .*was deleted|resv del hold": (
        "its reservation is gone. Start the cluster without it."
    ),
    r"dependencyneversatisfied": (
        "the job it depends on did not end as required. Drop the dependency."
    ),
}
_NEEDS_USER = {
    r"requeue hold|special exit|job requeued in (held|special) state": (
        "It was put back in the queue, and is held there. Let it go with scontrol release, or "
        "release the job here to have it replaced."
    ),
    r"jobhelduser": "You have put it on hold. Let it go with scontrol release.",
    r"jobholdmaxrequeue|.*requeued.*held.*": (
        "Slurm could not launch it and now holds it. Stop the cluster and start it again."
    ),
}
_NEEDS_SITE = {
    r"partition(down|inactive)": "The site has closed {partition}, so no job starts.",
    r"nodedown": "A node that it needs is down.",
    r"frontenddown|powernotavail|powerreserved": "The site cannot start jobs for now.",
    r"jobheldadmin": "The site's staff have put it on hold. Ask them why.",
    r"reqnodenotavail.*maintenance.*": (
        "Maintenance begins before it would end. A shorter walltime may start sooner."
    ),
    r"reqnodenotavail.*reserved.*": "The nodes it needs are reserved for others.",
    r"reqnodenotavail.*": "The nodes it needs are out of service.",
    r"(qos|assoc)grp((?!.*run).*minutes|wall).*": (
        "The budget of {owner} is spent. It needs a top-up, or you need another account."
    ),
}
_WAITS = {
    r"|none|\(null\)|scheddefer": "Slurm has not looked at it yet.",
    r"requeued|requeue fed|expediting": "Slurm is putting it back in the queue.",
    r"priority": "Other jobs are ahead of it in the queue.",
    r"resources": "It waits for {hardware} to become free.",
    r"nodes required for job are down.*": "The nodes it needs are busy, held or down.",
    r"begintime": "Its start time has not come yet.",
    r"dependency": "It waits for another job that it depends on.",
    r"prolog|cleaning": "Its node is being prepared.",
    r"licenses": "It waits for a software licence to become free.",
    r"reservation": "It waits for its reservation to begin or to have room.",
    r"constraints": "It waits for a node with the features it needs.",
    r"maxpoweredupnodes": "It waits until the site may power up another node.",
    r"qosmax.*peruser.*|assocmax(submit)?jobs?limit": (
        "{owner} limits how {much} you hold at once, so it waits for one of your other jobs to end."
    ),
    r".*max.*peraccount.*|(qos|assoc)grp.*|.*runminutes.*": (
        "{owner} limits how {much} its users hold together, so it waits for another job to end."
    ),
}
_PENDING: dict[Attention, dict[str, str]] = {
    "user": {sign: f"It can never start: {why}" for sign, why in _NEVER_STARTS.items()}
    | _NEEDS_USER,
    "site": _NEEDS_SITE,
    "wait": _WAITS,
}
#: The states of a job that holds a node, and yet is not at work.
NOT_AT_WORK: dict[str | None, Explanation] = {
    "SUSPENDED": Explanation(
        "Slurm has suspended it. Its work goes on when it is resumed.", "site"
    ),
    "STOPPED": Explanation(
        "It is suspended by a SIGSTOP. Its work goes on after scancel --signal=CONT.", "user"
    ),
    "CONFIGURING": Explanation("Its node is being prepared.", "wait"),
}
_RESOURCES = {
    r"gres|gpu": "GPUs",
    r"cpu": "cores",
    r"mem": "memory",
    r"wall": "time",
    r"billing": "billed resources",
    r"node(?<!pernode)": "nodes",
    r"(?<!per)job": "jobs",
}


def _named(kind: str, name: str | None) -> str:
    return f"{kind} {name}" if name else f"your {kind}"


def _words(reason: str, resolved: Resolved) -> dict[str, str]:
    resource = next((w for p, w in _RESOURCES.items() if re.search(p, reason)), "resources")
    if resource == "GPUs" and not resolved.gpus:
        resource = "resources"
    qos, account = _named("QoS", resolved.qos), _named("account", resolved.account)
    return {
        "qos": qos,
        "account": account,
        "owner": qos if reason.startswith("qos") else account,
        "partition": f"partition {resolved.partition}" if resolved.partition else "its partition",
        "walltime": format_duration(resolved.walltime) if resolved.walltime else "its walltime",
        "hardware": f"{resolved.gpu_type or 'enough'} GPUs" if resolved.gpus else "a node",
        "resource": resource,
        "much": f"{'many' if resource.endswith('s') else 'much'} {resource}",
    }


def _spelled_alike(reason: str) -> str:
    """Where Slurm gives a sentence for a reason, some releases join its words by underscores."""
    return reason.strip().lower().replace("_", " ")


def is_held(reason: str) -> bool:
    """Whether a queued job stays where it is until somebody releases it."""
    return bool(re.search(r"held|hold|special", _spelled_alike(reason)))


def is_suspended(reason: str | None) -> bool:
    return reason in ("SUSPENDED", "STOPPED")


def explain_pending(reason: str, job: Resolved) -> Explanation:
    word = _spelled_alike(reason)
    for attention, templates in _PENDING.items():
        if template := next((t for p, t in templates.items() if re.fullmatch(p, word)), None):
            text = template.format(**_words(word, job))
            return Explanation(text[0].upper() + text[1:], attention)
    return Explanation(f"It waits, and Slurm's reason is: {reason.strip()}.", "wait")


CAUSES: dict[str, Cause] = {
    **dict.fromkeys(("FAILED", "COMPLETED"), "exit"),
    "TIMEOUT": "walltime",
    **dict.fromkeys(("UNLISTED", "CANCELLED", "PREEMPTED", "NODE_FAIL", "BOOT_FAIL"), "outside"),
}
_ENDS = {
    "NODE_FAIL": Explanation("Its node failed.", "site"),
    "BOOT_FAIL": Explanation("Its node did not boot.", "site"),
    "PREEMPTED": Explanation("It was preempted: a job of higher priority took its place.", "wait"),
    "CANCELLED": Explanation("It was cancelled from outside, by you or the site.", "none"),
    "UNLISTED": Explanation("It left the queue, probably cancelled by you or the site.", "none"),
    "REVOKED": Explanation("Another cluster of the federation has started it.", "none"),
    "DEADLINE": Explanation("It could not finish before the --deadline it was given.", "user"),
}
_NO_OUTPUT_FILE = 53  # the signal that Slurm reports for a job that it could not launch


def end_state(job: KnownJob) -> str:
    """Slurm's word for how a job ended, or "". It forgets a cancelled element that waited."""
    return job.reason or ("UNLISTED" if "_" in job.id and job.started is None else "")


def explain_end(
    state: str, exit_code: int | None, signal: int | None, resolved: Resolved
) -> Explanation:
    """`state` is Slurm's word, or "" where the cause is not known."""
    word = state.strip().upper().partition(" ")[0].rstrip("+")
    if word == "TIMEOUT":
        return explain_walltime(resolved)
    if word == "OUT_OF_MEMORY":
        size = f" of {describe_bytes(resolved.memory)}" if resolved.memory else ""
        return Explanation(f"It went over its memory limit{size}. Ask for more.", "user")
    if word in _ENDS:
        return _ENDS[word]
    if signal == _NO_OUTPUT_FILE:
        return Explanation(
            "It could not open its log: on its node that folder is read-only, missing or full. Set "
            "c.DaskOffload.state_directory, and any log_directory, to a folder on scratch.",
            "user",
        )
    if exit_code or signal or word == "FAILED":
        return explain_exit(exit_code, signal)
    if word == "COMPLETED":
        return FINISHED
    return Explanation(f"It ended as {word}.", "none") if word else UNKNOWN_END


_SUBMIT_LIMIT = re.compile(r"(max|grp)submit", re.IGNORECASE)
_POLICY = "job violates accounting/qos policy"
_LIMIT_NAME = re.compile(r"\b(?:QOS|Assoc)?(?:Max|Min|Grp)[A-Z]\w+")
_NOISE = re.compile(
    r"^(sbatch: )?(error: )?((batch job submission failed|allocation failure): )?", re.IGNORECASE
)
_REFUSED_FIELD = {
    r"(unrecognized|invalid) option|option .* (is ambiguous|requires|doesn't allow)": "directives",
    r"invalid account": "account",
    r"invalid qos": "qos",
    r"reservation": "reservation",
    r"invalid feature": "constraint",
    r"time limit (is invalid|specification)|--time spec|maxwall": "walltime",
    r"generic resource|\bgres\b|(max|min|grp)gres": "gpu_type",
    r"memory (specification|required)|--mem\b|(max|min|grp)mem": "memory",
    r"more processors|cpu count|(max|min|grp)cpu(?!min)": "cores",
    r"node count|(max|min|grp)node": "nodes",
    r"(invalid|no|required|requested|use this) partition": "partition",
}


def is_submit_limit(refusal: str) -> bool:
    """Whether the refusal is a cap on submitted jobs, which clears as jobs end."""
    if _SUBMIT_LIMIT.search(refusal):
        return True
    # The policy sentence covers sizes and times too. A line before it normally names the limit.
    names_limit = _LIMIT_NAME.search(refusal) or "\n" in refusal.strip()
    return _POLICY in refusal.lower() and not names_limit


def explain_refusal(refusal: str) -> Problem:
    """Turn what sbatch printed as it refused a job into a problem for the user."""
    lines = [_NOISE.sub("", line.strip()).strip() for line in refusal.splitlines()]
    told = [line for line in lines if line and not line.startswith('Try "sbatch --help"')]
    # "Unspecified error" only follows a site plugin's own message.
    told = [line for line in told if line != "Unspecified error"] or told
    said = " ".join(line if line[-1] in ".!?:" else f"{line}." for line in told)[-2000:]
    field = next((f for p, f in _REFUSED_FIELD.items() if re.search(p, said.lower())), None)
    return Problem(field, f"Slurm refused the job: {said or 'it gave no reason.'}")
