"""Show a batch system a job without giving it, at a limited rate whatever the clients send."""

import asyncio
import time
from collections.abc import Awaitable, Callable

from .site import DryRun

_KEEP_SECONDS = 10.0
_PAUSE_SECONDS = 0.2
_MOST_WAITING = 8


class DryRuns:
    """Makes dry runs one at a time, with a pause between them. Equal questions share an answer."""

    def __init__(self, call: Callable[[str], Awaitable[DryRun]]) -> None:
        self._call = call
        self._turn = asyncio.Lock()
        self._next_call = 0.0
        self._silence = DryRun()
        self._waiting: dict[str, asyncio.Task[DryRun]] = {}
        self._answers: dict[str, tuple[float, DryRun]] = {}

    async def ask(self, header: list[str]) -> DryRun:
        """The verdict on a job with these lines. It is empty if too many are waiting."""
        # No body: a site's wrapper that drops the option must not start a real worker.
        script = "\n".join(["#!/bin/sh", *header, "true", ""])
        now = time.monotonic()
        self._answers = {key: kept for key, kept in self._answers.items() if kept[0] > now}
        if script in self._answers:
            return self._answers[script][1]
        if script not in self._waiting:
            if len(self._waiting) >= _MOST_WAITING:
                return DryRun()
            self._waiting[script] = asyncio.create_task(self._in_turn(script))
        return await asyncio.shield(self._waiting[script])

    async def _in_turn(self, script: str) -> DryRun:
        silence_before = self._silence
        try:
            async with self._turn:
                # Those who queued behind a call that got no answer need not each wait for theirs.
                if self._silence is not silence_before:
                    return self._silence
                await asyncio.sleep(self._next_call - time.monotonic())
                verdict = await self._call(script)
                self._next_call = time.monotonic() + _PAUSE_SECONDS
                if verdict.out_of_reach:
                    self._silence = verdict
        finally:
            del self._waiting[script]
        if not verdict.out_of_reach:
            self._answers[script] = (time.monotonic() + _KEEP_SECONDS, verdict)
        return verdict
