"""What to tell the user where a result could not be kept the same. Runs in the notebook."""

from __future__ import annotations

from collections.abc import Mapping

from .exchange import Answer, Request
from .loading import Loader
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


def about(answer: Answer, request: Request, nodes: Mapping[int, Node], loader: Loader) -> list[str]:
    """`nodes` are those that the request was about, by token."""
    tainted = loader.reaching_failures()
    notes = list(map(overlap, answer.overlapping))
    notes += [copy_inside(*pair) for pair in answer.concealed]
    for token in set(answer.replaced).intersection(request.pinned):
        kind, name = type(nodes[token].obj).__name__, nodes[token].origin
        notes.append(
            f"The {kind} in {name} cannot be updated in place, so {name} now has a new one. "
            "Other references to the old one do not see what this cell did."
        )
    stuck = list(answer.stuck)
    for record in answer.shipment.records:
        if record.is_new:
            continue
        if why := loader.failures.get(record.token):
            notes.append(f"{nodes[record.token].origin} could not be updated in full ({why}).")
        causes = (tainted[token] for token in record.children if token in tainted)
        stuck += [(record.token, f"it cannot be loaded here ({why})") for why in causes][:1]
    for token, why in stuck:
        name = nodes[token].origin
        notes.append(f"A part of {name} works only in offloaded cells: {why}.")
    return list(dict.fromkeys(notes))
