"""Ask `sbatch --test-only` about a job, at a limited rate whatever the clients send.

Runs in the Jupyter server.
"""

import asyncio
import contextlib
import re
import time
from dataclasses import dataclass
from datetime import datetime, timezone

from ..errors import BatchError, BatchRefused, BatchUnreachable
from .commands import Slurm

_KEEP_SECONDS = 10.0
_PAUSE_SECONDS = 0.2
_MOST_WAITING = 8


@dataclass(frozen=True)
class Verdict:
    """Slurm's answer to a dry run.

    All None where Slurm has no objection and no estimate, or was not asked.
    """

    start: datetime | None = None
    refusal: str | None = None
    out_of_reach: str | None = None
    awaits_reservation: bool = False  # which only a dry run holds against a job


def parse_start(stderr: str) -> datetime | None:
    """The estimated start that `sbatch --test-only` printed, if any."""
    match = re.search(r"Job \d+ to start at (\S+)", stderr)
    with contextlib.suppress(ValueError, OverflowError, OSError):
        if match and match[1].isdigit():
            return datetime.fromtimestamp(int(match[1]), timezone.utc)
        if match:
            return datetime.fromisoformat(match[1]).astimezone(timezone.utc)
    return None


class DryRuns:
    """Makes dry runs one at a time, with a pause between them. Equal questions share an answer."""

    def __init__(self, slurm: Slurm) -> None:
        self._slurm = slurm
        self._turn = asyncio.Lock()
        self._next_call = 0.0
        self._silence = Verdict()
        self._waiting: dict[str, asyncio.Task[Verdict]] = {}
        self._answers: dict[str, tuple[float, Verdict]] = {}

    async def ask(self, options: list[str]) -> Verdict:
        """Slurm's verdict on a job with these sbatch options.

        It is empty if too many are waiting.
        """
        # No body: a site's wrapper that drops --test-only must not start a real worker.
        script = "\n".join(["#!/bin/sh", *(f"#SBATCH {option}" for option in options), "true", ""])
        now = time.monotonic()
        self._answers = {key: kept for key, kept in self._answers.items() if kept[0] > now}
        if script in self._answers:
            return self._answers[script][1]
        if script not in self._waiting:
            if len(self._waiting) >= _MOST_WAITING:
                return Verdict()
            self._waiting[script] = asyncio.create_task(self._in_turn(script))
        return await asyncio.shield(self._waiting[script])

    async def _in_turn(self, script: str) -> Verdict:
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

    async def _call(self, script: str) -> Verdict:
        arguments = ("--test-only", "--job-name=dask-offload-check", "--output=/dev/null")
        try:
            output = await self._slurm.run("sbatch", *arguments, stdin=script)
        except BatchUnreachable as error:
            return Verdict(out_of_reach=f"Slurm does not answer: {error}")
        except BatchRefused as error:
            if "invalid time specified" in str(error).lower() and "--reservation=" in script:
                return Verdict(awaits_reservation=True)
            unsupported = "test-only" in str(error)  # by a site's wrapper
            return Verdict(refusal=None if unsupported else str(error))
        except BatchError as error:
            return Verdict(refusal=str(error))
        return Verdict(start=parse_start(output.stderr))
