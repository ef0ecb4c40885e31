"""What the remote kernel keeps between cells. Runs there.

It keeps a copy of each variable that it has been sent, so that only changes need to travel, and the
variables that the notebook does not have.
"""

from __future__ import annotations

import sys
import weakref
from dataclasses import dataclass
from typing import Any

from ...modules import is_own_module
from .messages import Remote

_OUR_REFERENCES = 3  # the hold's, the list's and the call's
_never_finalized: list[Any] = []


def has_finalizer(value: object) -> bool:
    """Whether the user has given its class a `__del__`."""
    home = getattr(getattr(type(value), "__del__", None), "__module__", None)
    return home is not None and (home == "__main__" or is_own_module(home))


class Hold:
    """Keeps a shared object alive between cells, for as long as some variable leads to it."""

    __slots__ = ("__weakref__", "below", "obj")

    def __init__(self, obj: Any) -> None:
        self.obj = obj
        self.below: list[Hold] = []

    def __del__(self) -> None:
        """The notebook's object runs its `__del__`, which may remove a file. A copy must not."""
        if has_finalizer(self.obj):
            _never_finalized.append(self.obj)
            if sys.getrefcount(self.obj) <= _OUR_REFERENCES:
                getattr(self.obj, "__dict__", {}).clear()


def key_of(value: object) -> tuple[int, type]:
    return id(value), type(value)


@dataclass
class Own:
    """A variable that only this side has. During a cell that uses it, `value` is None."""

    value: Any
    key: tuple[int, type]
    remote: Remote
    anchors: list[Hold]


class Holdings:
    """The holds by token, and all that keeps them."""

    def __init__(self) -> None:
        self._holds: dict[int, weakref.ref[Hold]] = {}
        self.forgotten: list[int] = []  # tokens whose holds have gone, unknown to the notebook
        self.copies: dict[str, Hold] = {}
        self.own: dict[str, Own] = {}
        self.stand_ins: list[Hold] = []  # what the notebook has only a `StandIn` for
        self.reach: dict[int, Hold] = {}  # what the running cell can get at
        self.graphs: set[int] = set()  # tensors whose graph is here
        self.saved: dict[str, bytes] = {}  # the digest of each group in the store, by its stamp

    def of(self, token: int) -> Hold | None:
        ref = self._holds.get(token)
        return ref() if ref else None

    def add(self, token: int, value: Any) -> Hold:
        hold, forgotten = Hold(value), self.forgotten
        self._holds[token] = weakref.ref(hold, lambda _: forgotten.append(token))
        return hold

    def drop(self, name: str) -> None:
        self.copies.pop(name, None)
        self.own.pop(name, None)

    def forget(self, tokens: list[int]) -> None:
        """The notebook has been told that these are gone."""
        for token in tokens:
            self._holds.pop(token, None)
        self.forgotten[:] = set(self.forgotten) - set(tokens)
