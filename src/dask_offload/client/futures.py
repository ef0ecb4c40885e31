"""Catch two common mistakes with futures. Runs in the user's kernel or script.

One is to use a future where its result does not exist. The other is to repeat a call, and take
Dask's one result for several.
"""

from __future__ import annotations

import concurrent.futures
from collections.abc import Iterable, Iterator
from typing import Any

import distributed
from dask.utils import funcname

from ..model.errors import OffloadError
from .output import say

_KEYS_REMEMBERED = 10_000


class InputMissing(OffloadError, concurrent.futures.CancelledError):
    """Takes the place of Dask's "lost dependencies", and is still caught as that is."""

    reason = "lost dependencies"


def explain_cancelled(error: Exception, cluster: str) -> OffloadError | None:
    """Our error for work that Dask has cancelled since the cluster lacks one of its inputs."""
    groups = getattr(error, "error_groups", [error])
    if not isinstance(error, concurrent.futures.CancelledError) or all(
        getattr(group, "reason", None) != InputMissing.reason for group in groups
    ):
        return None
    return InputMissing(
        f"This work needs a result that {cluster} does not have: a future or a persisted "
        "collection of another cluster or of an earlier start, or scattered data that was lost. "
        f"Make it again on {cluster}."
    )


def _futures_in(values: Iterable[object]) -> Iterator[distributed.Future[Any]]:
    """Not those inside Dask's collections, whose graphs may take long to build."""
    left, seen = list(values), set()
    while left:
        value = left.pop()
        if isinstance(value, distributed.Future):
            yield value
        elif type(value) in (list, tuple, set, dict) and id(value) not in seen:
            seen.add(id(value))
            left.extend(value.values() if isinstance(value, dict) else value)  # type: ignore[arg-type]


def refuse_foreign(values: Iterable[object], client: Any) -> None:
    """Raise for a future among these whose result is on another scheduler than this client's."""
    for future in _futures_in(values):
        owner = future.client
        if owner is None or owner is client or future.key in client.futures:
            continue
        # Of a plain client we cannot tell, since one scheduler may go by several addresses.
        if getattr(owner, "dialled", client.dialled) == client.dialled:
            continue
        name, theirs = client.cluster_name, owner.cluster_name
        if theirs == name:
            raise InputMissing(
                f"The future {future.key!r} is of an earlier start of {name}, and its result "
                "ended with that. Submit it again."
            )
        raise InputMissing(
            f"The future {future.key!r} is of the cluster {theirs}, so {name} cannot use it. "
            "Pass its result() instead."
        )


class Repeats:
    """Says, once a cell for each function, that Dask takes equal calls for one."""

    def __init__(self) -> None:
        self._cell: int | None = None
        self._keys: set[object] = set()
        self._told: set[str] = set()

    def check(self, function: object, futures: list[distributed.Future[Any]], cell: int) -> None:
        """Look at the futures of one `submit` or `map` that left `pure` to its default."""
        if cell != self._cell or len(self._keys) > _KEYS_REMEMBERED:
            self._keys = set()
        if cell != self._cell:
            self._cell, self._told = cell, set()
        repeated = False
        for future in futures:
            repeated |= future.key in self._keys or future.client.refcount[future.key] > 1
            self._keys.add(future.key)
        if repeated and (name := funcname(function)) not in self._told:
            self._told.add(name)
            say(
                f"{name} was submitted again with the same arguments, so Dask may give the first "
                "call's result without running it. Pass pure=False to run it each time, or "
                "pure=True if you mean this."
            )
