"""Where each of a notebook's variables is. Runs in the user's kernel."""

from __future__ import annotations

import types
from collections.abc import Callable
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

from .messages import Remote
from .names import NOT_VARIABLES, Uses, is_compilers, scan
from .walk import is_code

#: For a background cell's thread: the variables as they were when that cell was sent.
AS_SENT: ContextVar[Any] = ContextVar("as_sent", default=None)


@dataclass
class Away:
    """A variable that the notebook does not have."""

    remote: Remote
    anchors: list[Any]
    cell: int | None  # that last changed it
    is_loaded: bool = True  # in the remote kernel. If not, it is only in the store


class Whereabouts:
    """The namespace, and the variables that are missing from it."""

    def __init__(self, namespace: dict[str, Any], is_hidden: Callable[[str, bool], bool]) -> None:
        """`is_hidden(name, is_read)` rules out what the shell has defined."""
        self._globals, self._is_hidden = namespace, is_hidden
        self.away: dict[str, Away] = {}
        #: By variable, the others that go with it, since its changes cannot stay remote without.
        self.tied: dict[str, set[str]] = {}

    @property
    def namespace(self) -> dict[str, Any]:
        return self._globals if (as_sent := AS_SENT.get()) is None else as_sent

    def has(self, name: str, is_read: bool = False) -> bool:
        is_special = name in NOT_VARIABLES or is_compilers(name)
        return name in self.namespace and not (is_special or self._is_hidden(name, is_read))

    def variables(self) -> dict[str, Any]:
        pairs = list(self.namespace.items())
        return {name: value for name, value in pairs if isinstance(name, str) and self.has(name)}

    def all_uses(self, wanted: Uses, *, shallow: bool = False) -> Uses:
        """With those of the notebook's functions and classes that the variables lead to.

        With `shallow`, data is not looked into.
        """
        uses, looked, scanned = Uses(), set[str](), set[int]()
        uses.add(wanted)
        while fresh := (uses.sure | uses.maybe) - looked:
            looked |= fresh
            values = [self.namespace[name] for name in fresh if self.has(name, True)]
            for name in fresh & self.away.keys():
                uses.add(self.away[name].remote.uses)
                values += self.away[name].anchors
            values = [value for value in values if not issubclass(type(value), types.ModuleType)]
            values = list(filter(is_code, values)) if shallow else values
            uses.add(scan(values, self._globals, lambda _: False, scanned)[0])
        return uses

    def away_among(self, wanted: Uses) -> list[str]:
        """The variables that code which runs here may use, and that must come for it.

        What `-o` left out comes only where it is plainly read.
        """
        uses = self.all_uses(wanted)
        possible = self.away.keys() if uses.anything else uses.maybe
        return [
            name
            for name, away in self.away.items()
            if name in uses.sure
            or (name in possible and not away.remote.left_out)
            or (uses.unpickles and away.remote.type in ("type", "ABCMeta", "function"))
        ]
