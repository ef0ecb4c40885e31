"""Ask `sbatch --test-only` about a job, at a limited rate whatever the clients send."""

import asyncio
import contextlib
import re
import time
from datetime import datetime, timezone

from ...model.errors import Problem
from ..site import DryRun
from ..system import BatchError, BatchRefused, BatchUnreachable
from .commands import Slurm
from .explain import explain_refusal, is_submit_limit

_KEEP_SECONDS = 10.0
_PAUSE_SECONDS = 0.2
_MOST_WAITING = 8


def parse_start(stderr: str) -> datetime | None:
    """The estimated start that `sbatch --test-only` printed, if any."""
    match = re.search(r"Job \d+ to start at (\S+)", stderr)
    with contextlib.suppress(ValueError, OverflowError, OSError):
        if match and match[1].isdigit():
            return datetime.fromtimestamp(int(match[1]), timezone.utc)
        if match:
            return datetime.fromisoformat(match[1]).astimezone(timezone.utc)
    return None


def _refused(said: str, script: str) -> DryRun:
    # Only a dry run holds this against a job.
    if "invalid time specified" in said.lower() and "--reservation=" in script:
        message = "The reservation has not begun, so jobs wait until it does."
        return DryRun(warnings=[Problem("reservation", message)])
    if "test-only" in said:  # a site's wrapper does not support it
        return DryRun()
    if is_submit_limit(said):
        message = "You have as many jobs queued as Slurm allows. New ones wait until some end."
        return DryRun(warnings=[Problem("scaling", message)])
    return DryRun(problems=[explain_refusal(said)])


class DryRuns:
    """Makes dry runs one at a time, with a pause between them. Equal questions share an answer."""

    def __init__(self, slurm: Slurm) -> None:
        self._slurm = slurm
        self._turn = asyncio.Lock()
        self._next_call = 0.0
        self._silence = DryRun()
        self._waiting: dict[str, asyncio.Task[DryRun]] = {}
        self._answers: dict[str, tuple[float, DryRun]] = {}

    async def ask(self, options: list[str]) -> DryRun:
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

    async def _call(self, script: str) -> DryRun:
        arguments = ("--test-only", "--job-name=dask-offload-check", "--output=/dev/null")
        try:
            output = await self._slurm.run("sbatch", *arguments, stdin=script)
        except BatchUnreachable as error:
            return DryRun(out_of_reach=f"Slurm does not answer: {error}")
        except BatchRefused as error:
            return _refused(str(error), script)
        except BatchError as error:
            return DryRun(problems=[explain_refusal(str(error))])
        return DryRun(start=parse_start(output.stderr))
