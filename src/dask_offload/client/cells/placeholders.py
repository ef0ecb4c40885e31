"""Stand-ins for remote variables that a cell only deletes or binds anew. In the user's kernel."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from ...runtime.cells.sync.form import StandIn

if TYPE_CHECKING:
    from .session import Session

PLACEHOLDER = StandIn("this variable is in the remote kernel")


class Placeholders:
    """They are in the namespace for the length of one cell."""

    def __init__(self, namespace: dict[str, Any]) -> None:
        self._namespace = namespace
        self._placed: dict[str, Session] = {}  # with where each variable is

    def place(self, names: Iterable[str], session: Session) -> None:
        for name in set(names) - self._namespace.keys():
            self._placed[name], self._namespace[name] = session, PLACEHOLDER

    def take(self) -> None:
        """One that is gone stood for a variable that has been deleted, or bound anew."""
        while self._placed:
            name, session = self._placed.popitem()
            if self._namespace.get(name) is PLACEHOLDER:
                del self._namespace[name]
            else:
                session.forget([name])

    def note_replaced(self, names: Iterable[str]) -> None:
        """By an offloaded cell, whose session knows."""
        for name in names:
            if self._namespace.get(name) is not PLACEHOLDER:
                self._placed.pop(name, None)
