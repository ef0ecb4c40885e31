"""Match the names that a user typed to the site's own, which Slurm compares exactly."""

import re
from collections.abc import Iterable

from ...model.errors import Invalid, Problem
from ...model.spec import Options
from ...model.units import listing
from ...model.validation import spelled
from .facts import Facts, unique


def features_in(constraint: str) -> tuple[list[str], bool] | None:
    """The features that a constraint names, and whether one of them is enough.

    None for brackets, counts or mixed operators.
    """
    if re.search(r"[][()*\s]", constraint) or ("|" in constraint and re.search("[&,]", constraint)):
        return None
    return re.split("[&,|]", constraint), "|" in constraint


def _refusal(field: str, cause: str, choices: Iterable[str]) -> Invalid:
    way_out = f"Choose {names}." if (names := listing(choices)) else "Leave it out."
    return Invalid.at(field, f"{cause} {way_out}")


def _partition(typed: str, facts: Facts, options: Options) -> dict[str, str | None]:
    found = []
    for name in (part.strip() for part in typed.split(",")):  # Slurm takes a list
        known = spelled(name, facts.partitions, "partition")
        if facts.partitions and not known:
            choices = (partition.name for partition in facts.open_partitions)
            raise _refusal("partition", f"There is no partition {name!r}.", choices)
        found.append(known or name)
    return {"partition": ",".join(found)}


def _account(typed: str, facts: Facts, options: Options) -> dict[str, str | None]:
    known = spelled(typed, facts.accounts, "account")
    if facts.accounts and facts.enforces("associations") and not known:
        raise _refusal("account", f"You have no account {typed!r}.", facts.accounts)
    return {"account": known or typed}


def _qos(typed: str, facts: Facts, options: Options) -> dict[str, str | None]:
    known = spelled(typed, facts.usable_qos, "qos")
    if facts.usable_qos and not known:
        exists = spelled(typed, facts.qos, "qos")
        cause = f"You may not use QoS {exists}." if exists else f"There is no QoS {typed!r}."
        raise _refusal("qos", cause, facts.usable_qos)
    return {"qos": known or typed}


def _constraint(typed: str, facts: Facts, options: Options) -> dict[str, str | None]:
    known = {f for shapes in facts.nodes.values() for nodes in shapes for f in nodes.features}

    def respell(word: re.Match[str]) -> str:
        return spelled(word[0], sorted(known), "constraint") or word[0]

    return {"constraint": re.sub(r"[^&,|]+", respell, typed) if features_in(typed) else typed}


def _gpu_type(typed: str, facts: Facts, options: Options) -> dict[str, str | None]:
    everywhere = [nodes for shapes in facts.nodes.values() for nodes in shapes]
    if known := spelled(typed, (name for nodes in everywhere for name in nodes.gpus), "gpu_type"):
        return {"gpu_type": known}
    # Where GPUs have no type, the model is a feature of the node.
    features = (f for nodes in everywhere if "" in nodes.gpus for f in nodes.features)
    if feature := spelled(typed, features, "gpu_type"):
        given = options.constraint
        if given and "|" in given:
            given = f"({given})"
        parts = unique([*(given.split("&") if given else []), feature])
        return {"gpu_type": None, "constraint": "&".join(parts)}
    usable = facts.open_partitions
    sees_all = all(facts.sees_all_nodes(p) for p in usable if p.total_nodes)
    if not (usable and everywhere and sees_all):
        return {}
    types = unique(
        name for p in usable for nodes in facts.nodes.get(p.name, []) for name in nodes.gpus
    )
    if types == [""]:
        way_out = "Set only gpus, and choose the model with partition or constraint."
        raise Invalid.at("gpu_type", f"This site gives its GPUs no type. {way_out}")
    raise _refusal("gpu_type", f"This site has no GPU type {typed!r}.", filter(None, types))


_FIELDS = {
    "partition": _partition,
    "account": _account,
    "qos": _qos,
    "constraint": _constraint,
    "gpu_type": _gpu_type,
}


def respell(options: Options, facts: Facts) -> tuple[Options, list[Problem]]:
    """The options in the site's spelling, and a problem for each name that it does not have."""
    problems = []
    for field, match in _FIELDS.items():
        if typed := getattr(options, field):
            try:
                options = options.model_copy(update=match(typed, facts, options))
            except Invalid as error:
                problems += error.problems
    return options, problems
