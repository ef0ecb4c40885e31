"""What to tell the user where a result could not be kept the same. Runs in the notebook."""

from __future__ import annotations

from collections.abc import Collection, Mapping

from ...wording import describe_bytes, names_in_words
from .messages import Answer, Request
from .walk import Node


def overlap(name: str) -> str:
    return (
        f"{name} shares a part of its memory with another tensor or array, which it cannot go on "
        "doing on the other side. Use clone() if they are meant to be separate."
    )


def copy_inside(holder: str, name: str) -> str:
    return (
        f"{holder} holds {name}, but its class pickles a copy of that, or none. So a change that "
        f"is made through {holder} on the other side does not reach {name}."
    )


def old_state(name: str, node: Node) -> str:
    return (
        f"{name} is in the remote kernel, and keeps the old state of the "
        f"{type(node.obj).__name__} in it, which cannot be updated in place."
    )


def about(answer: Answer, nodes: Mapping[int, Node]) -> list[str]:
    """`nodes` are those that the request was about, by token."""
    notes = list(map(overlap, answer.overlapping))
    notes += [copy_inside(*pair) for pair in answer.hidden_copies]
    for token, why in answer.stuck:
        notes.append(f"A part of {nodes[token].origin} works only in offloaded cells: {why}.")
    return list(dict.fromkeys(notes))


def replaced(answer: Answer, request: Request, nodes: Mapping[int, Node]) -> list[str]:
    """Of the objects that something else may refer to. A variable that `-o` left out has none."""
    found = (nodes[token] for token in sorted(set(answer.replaced).intersection(request.pinned)))
    notes = (
        f"The {type(node.obj).__name__} in {node.origin} cannot be updated in place, so "
        f"{node.origin} now has a new one. Other references to the old one do not see what this "
        "cell did."
        for node in found
        if request.bring is None or node.origin in request.bring
    )
    return list(dict.fromkeys(notes))


def dropped(changed: set[str], bound: set[str], deleted: set[str]) -> str:
    kinds = (("changed in place", changed), ("bound anew", bound), ("deleted", deleted))
    listed = "; ".join(f"{names_in_words(names)} ({how})" for how, names in kinds if names)
    return (
        f"-o dropped what this cell did to: {listed}. Later cells see the notebook's earlier "
        "values. To keep such a change, add the name to -o."
    )


def not_applied(causes: Mapping[str, str], damaged: Collection[str]) -> str:
    """`causes` has the reason for each variable that could not be updated."""
    why = next(iter(causes.values()))
    text = f"{names_in_words(causes)} cannot be updated here ({why}), so no change was applied."
    if damaged:
        text += f" But {names_in_words(damaged)} could not be put back, and must be made again."
    return text


def too_large(names: Collection[str], size: int, room: int, others: Collection[str]) -> str:
    """`others` are the variables that lead to the changes, and that the cell was not sent."""
    text = (
        f"The changes to {names_in_words(names)} take {describe_bytes(size)}, and this notebook "
        f"has {describe_bytes(room)} of memory left, so no change was applied."
    )
    if others:
        return f"{text} They can stay in the job the next time, with {names_in_words(others)}."
    return (
        f"{text} They stay in the job only with no -o, and if nothing but variables leads to them."
    )


def after_declining(as_before: Collection[str], remote: Collection[str], gone: set[str]) -> str:
    text = " The cell has run."
    if as_before:
        text += f" {names_in_words(as_before)} {'are' if len(as_before) > 1 else 'is'} as before."
    if remote:
        verb, them = ("are", "them") if len(remote) > 1 else ("is", "it")
        text += (
            f" {names_in_words(remote)} {verb} in the remote kernel, as the cell left {them}, "
            "apart from objects that the notebook has too."
        )
    if gone:
        text += f" It has deleted {names_in_words(gone)} there."
    return f"{text} Mend the cause and run the cell again, or run it in the notebook."
