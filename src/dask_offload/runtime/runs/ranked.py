"""Carry out one attempt of a run that has ranks, and end them together. Runs in the scheduler."""

from __future__ import annotations

import asyncio
import re
import signal
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from ..jobs.job import Job
from ..jobs.torchrun import meeting
from ..protocol.jobs import Meeting, Rank, RunEnded, StartRun, StopRun
from .journal import StoredRun
from .run_host import cannot_start
from .workspace import Workspace

# A rank that has lost a peer may exit sooner than that peer does.
_CULPRIT_SECONDS = 3


def _python_of(run: StoredRun) -> str | None:
    """Its own, where its command begins with one."""
    word = (run.command or [""])[0]
    if word == "python" or not re.fullmatch(r"(.*/)?python[0-9.]*", word):
        return None
    return str(Path(run.cwd, word)) if "/" in word else word


async def carry_out(
    job: Job, run: StoredRun, ranks: Sequence[Rank], order: StartRun, begun: Callable[[], None]
) -> RunEnded:
    """`begun` is called once a stop would reach every rank. Raises OSError if the job goes."""
    try:
        await asyncio.to_thread(Workspace.make, run)  # one for all nodes
    except OSError as error:
        return cannot_start(error)
    ended: list[RunEnded] = []  # in the order in which they did

    async def follow(rank: Rank, place: Meeting) -> None:
        own = replace(order, share=rank.share, devices=[], rank=rank, meeting=place)
        ended.append(replace(await job.link_of(rank.share).ask(own), rank=rank.rank))

    async with meeting(job, ranks, _python_of(run), run.env) as (place, failure):
        tasks = [asyncio.create_task(follow(rank, place)) for rank in ranks]
        await asyncio.sleep(0)
        begun()
        if running := await _until_trouble(tasks, failure, ended):
            await asyncio.wait(running, timeout=_patience(ended))
        by_themselves, fault = list(ended), failure.result() if failure.done() else None
        job.tell(StopRun(run.id))
        for lost in filter(None, await asyncio.gather(*tasks, return_exceptions=True)):
            raise lost
    return replace(_verdict(by_themselves, fault), signalled=any(e.signalled for e in ended))


def _has_failed(end: RunEnded) -> bool:
    return end.interrupted or end.exit_code != 0


async def _until_trouble(
    tasks: Sequence[asyncio.Task[None]], failure: asyncio.Future[str], ended: Sequence[RunEnded]
) -> list[asyncio.Task[None]]:
    """Or until all have ended. Returns those that still run."""
    while running := [task for task in tasks if not task.done()]:
        is_lost = any(task.done() and task.exception() for task in tasks)
        if is_lost or failure.done() or any(map(_has_failed, ended)):
            break
        awaited: list[asyncio.Future[Any]] = [*running, failure]
        await asyncio.wait(awaited, return_when=asyncio.FIRST_COMPLETED)
    return running


def _patience(ended: Sequence[RunEnded]) -> float | None:
    """How long the others get to end by themselves."""
    if any(end.signalled for end in ended):
        return None  # they may be saving, and the job's end is near
    return _CULPRIT_SECONDS if all(end.lost_peer for end in filter(_has_failed, ended)) else 0


def _verdict(ended: Sequence[RunEnded], store_fault: str | None) -> RunEnded:
    first = min(filter(_has_failed, ended), key=lambda end: end.lost_peer, default=None)
    if store_fault and (first is None or first.lost_peer):
        return RunEnded(128 + signal.SIGTERM, fault=store_fault)
    return first or RunEnded(0)
