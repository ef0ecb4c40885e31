"""Let all clusters share each listing of the user's jobs."""

import asyncio
import time
from collections.abc import Callable, Coroutine
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

Scope = TypeVar("Scope")
Jobs = TypeVar("Jobs")

_LONGEST_BACK_OFF = 60


@dataclass
class _Query(Generic[Jobs]):
    asked_at: float
    answer: asyncio.Task[Jobs]
    failures_before: int


class Listings(Generic[Scope, Jobs]):
    """The latest listing of each scope, which `ask` makes."""

    def __init__(self, ask: Callable[[Scope], Coroutine[Any, Any, Jobs]]) -> None:
        self._ask = ask
        self._queries: dict[Scope, _Query[Jobs]] = {}
        self._not_before = 0.0

    def not_before(self, moment: float) -> None:
        """A submission behind a dropped connection may make a job until this `time.monotonic()`."""
        self._not_before = max(self._not_before, moment)

    async def since(self, scope: Scope, asked_since: float) -> tuple[float, Jobs]:
        """A listing made no earlier than `asked_since`, and when that was.

        Raises BatchError. After a failure, the same error is raised until a pause has passed.
        """
        if (pause := self._not_before - time.monotonic()) > 0:
            await asyncio.sleep(pause)
        query = self._queries.get(scope)
        while query is None or query.asked_at < asked_since:
            failures = 0
            if query and not query.answer.done():
                await asyncio.wait([query.answer])
                query = self._queries[scope]
                continue
            if query and query.answer.exception():
                failures = query.failures_before + 1
                if time.time() < query.asked_at + min(2**failures, _LONGEST_BACK_OFF):
                    break
            query = _Query(time.time(), asyncio.create_task(self._ask(scope)), failures)
            self._queries[scope] = query
            break
        return query.asked_at, await asyncio.shield(query.answer)
