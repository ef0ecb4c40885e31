"""The text of `%offload status`. Runs in the user's kernel."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from typing import TYPE_CHECKING

from ...runtime.wording import describe_bytes

if TYPE_CHECKING:
    from .session import Session


def _rows(session: Session) -> Iterator[tuple[str, ...]]:
    if not session.unfinished:
        session.catch_up()
    at_risk = session.at_risk()
    for name, away in sorted(session.local_end.away.items()):
        where = saved = session.absent.where_saved(name)
        if session.link and away.is_loaded:
            where = f"on {session.cluster}, job {session.link.job}"
            if away.remote.broken:
                where += ", and cannot be pickled"
            elif name not in at_risk:
                where += f", and {saved}"
        yield name, away.remote.type, describe_bytes(away.remote.size), where
    for name in sorted(session.absent.lost):
        yield name, "", "", "lost"


def describe(sessions: Collection[Session], always: str | None) -> str:
    lines = [f"Cells run on {always}." if always else "Cells run here, unless marked %%offload."]
    if rows := [row for session in sessions for row in _rows(session)]:
        rows.insert(0, ("variable", "type", "size", "where"))
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        lines += ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]
    if waiting := [session.cluster for session in sessions if session.unfinished]:
        lines.append(f"The results of an interrupted cell are still on {waiting[0]}.")
    elif not rows:
        lines.append("Every variable is in the notebook.")
    return "\n".join(lines)
