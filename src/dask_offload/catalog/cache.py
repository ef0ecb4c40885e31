"""Cache the result of a slow call, and let concurrent callers share one refresh."""

import asyncio
import math
import time
from collections.abc import Awaitable, Callable
from typing import Generic, TypeVar

Value = TypeVar("Value")

_PAUSE_SECONDS = 1.0


class Cached(Generic[Value]):
    """The latest result of `load`, which is called again when that is too old."""

    def __init__(self, load: Callable[[], Awaitable[Value]]) -> None:
        self._load = load
        self._loading: asyncio.Task[Value] | None = None
        self._loaded = -math.inf
        self.last: Value | None = None

    @property
    def age(self) -> float:
        return time.monotonic() - self._loaded

    async def _renew(self) -> Value:
        await asyncio.sleep(max(0, _PAUSE_SECONDS - self.age))
        self.last = value = await self._load()
        self._loaded = time.monotonic()
        return value

    async def get(self, max_age: float, patience: float | None = None) -> Value:
        """A value no older than `max_age` seconds.

        If loading takes over `patience` seconds, an older value is returned where there is one.
        """
        if self.last is not None and self.age < max_age:
            return self.last
        if self._loading is None or self._loading.done():
            self._loading = asyncio.create_task(self._renew())
        loading = self._loading
        await asyncio.wait([loading], timeout=None if self.last is None else patience)
        return loading.result() if loading.done() or self.last is None else self.last
