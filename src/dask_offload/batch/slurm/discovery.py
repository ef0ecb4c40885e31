"""Ask Slurm for its config, partitions, nodes, accounts and QoS. Each query may fail alone."""

import asyncio
import dataclasses
import os

from ...model.settings import SlurmCommand
from ...model.site import SitePart
from ..system import BatchError, BatchMissing
from . import parse
from .commands import Slurm
from .facts import Association, Facts
from .values import whole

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


async def _ask(slurm: Slurm, command: SlurmCommand, *arguments: str) -> str | BatchError:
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
        if absent := await slurm.host.why_absent(slurm.path("sbatch")):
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
