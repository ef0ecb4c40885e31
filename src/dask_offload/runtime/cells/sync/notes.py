"""The words of the exchange's refusals, errors and notes. Runs in the notebook."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping

from ...wording import describe_bytes, names_in_words
from .messages import Answer
from .walk import Node

OVERLAP = "it shares a part of its memory with another object: use clone() or copy()"


def copy_of(name: str) -> str:
    return f"it holds {name}, but its class pickles a copy of that, or none"


def old_state(node: Node) -> str:
    return (
        f"it cannot be pickled, and the {type(node.obj).__name__} in it has changed in a way that "
        "cannot be applied in place"
    )


def stays_there(path: str) -> str:
    return (
        f"{path} cannot be pickled, so it stays in the remote kernel and holds the job. "
        "Using it in the notebook raises."
    )


def differences(answer: Answer, replaced: Iterable[Node]) -> str:
    """The error for what has come home, but is no longer shared as it is on the other side."""
    said = [
        f"The {type(node.obj).__name__} in {node.origin} cannot be updated in place, so "
        f"{node.origin} now has a new one. Other references to the old one do not see what this "
        "cell did."
        for node in replaced
    ]
    causes = [(name, OVERLAP) for name in answer.overlapping]
    causes += [(holder, copy_of(name)) for holder, name in answer.hidden_copies]
    said += [f"{name} cannot come home as it is ({why})." for name, why in causes]
    return " ".join(dict.fromkeys(said))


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
