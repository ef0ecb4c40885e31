"""The text of `%offload status`. Runs in the user's kernel."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from typing import TYPE_CHECKING

from ...runtime.wording import describe_bytes

if TYPE_CHECKING:
    from .background import Cell
    from .session import Session


def place_of(session: Session, name: str, at_risk: Collection[str] | None = None) -> str:
    """Given those `at_risk`, it also says whether a variable in a job has been saved."""
    away, saved = session.local_end.away[name], session.absent.where_saved(name)
    link = session.link
    if not (link and away.is_loaded):
        return saved
    where = f"on {session.cluster}, job {link.job}"
    if away.remote.broken:
        return f"{where}, and cannot be pickled"
    return where if at_risk is None or name in at_risk else f"{where}, and {saved}"


def table(rows: list[tuple[str, ...]]) -> list[str]:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]


def _rows(session: Session) -> Iterator[tuple[str, ...]]:
    if not session.unfinished:
        session.catch_up()
    at_risk = set(session.at_risk())
    for name, away in sorted(session.local_end.away.items()):
        size = describe_bytes(away.remote.size)
        yield name, away.remote.type, size, place_of(session, name, at_risk)
    for name in sorted(session.absent.lost):
        yield name, "", "", "lost"


def describe(sessions: Collection[Session], always: str | None, cells: Collection[Cell]) -> str:
    lines = [f"Cells run on {always}." if always else "Cells run here, unless marked %%offload."]
    lines += [
        f"Background cell {cell} on {cell.place} {cell.describe()}: {cell.title}" for cell in cells
    ]
    if rows := [row for session in sessions for row in _rows(session)]:
        lines += table([("variable", "type", "size", "where"), *rows])
    if waiting := [session.cluster for session in sessions if session.unfinished]:
        lines.append(f"The results of an interrupted cell are still on {waiting[0]}.")
    elif not rows:
        lines.append("Every variable is in the notebook.")
    return "\n".join(lines)
