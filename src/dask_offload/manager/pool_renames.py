"""Keep a cluster's runs with their pool when it gets another name."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Mapping
from pathlib import Path

from ..model.errors import Conflict, Problem
from ..model.pools import fixed_part
from ..model.spec import Resolved
from ..model.units import count, listing
from ..runtime.runs.journal import JOURNAL_FILE, Fields, Journal, StoredRun
from .ownership import disk_errors


def new_names(before: Resolved, after: Resolved) -> dict[str, str | None]:
    """For each pool that is gone, the one new pool that has the same jobs, if there is one."""
    old, new = fixed_part(before.pools), fixed_part(after.pools)
    names: dict[str, str | None] = {}
    for name in sorted(old.keys() - new.keys()):
        alike = [other for other in new.keys() - old.keys() if new[other] == old[name]]
        names[name] = alike[0] if len(alike) == 1 else None
    return names


def _refuse_stranding(
    cluster: str, names: Mapping[str, str | None], runs: Mapping[int, StoredRun]
) -> None:
    for pool in (name for name, new in names.items() if not new):
        ids = [i for i, r in runs.items() if r.pool == pool and r.state in ("staged", "running")]
        if ids:
            message = (
                f"{cluster} would lose the pool {pool}, which has "
                f"{count(len(ids), 'unfinished run')} ({listing(map(str, ids), 'and')}). Keep a "
                "pool of that name, or stop its runs first. Runs follow a pool if only its name "
                "changes."
            )
            raise Conflict(message, [Problem("pools", message)])


def refuse_stranding(folder: Path, before: Resolved, after: Resolved) -> None:
    """Raise Conflict where unfinished runs would be left without their pool. It blocks."""
    if names := new_names(before, after):
        with disk_errors(), Journal(folder / JOURNAL_FILE).reading() as runs:
            _refuse_stranding(before.name, names, runs)


def refuse_lost_pool(run: StoredRun, resolved: Resolved) -> None:
    """Raise Conflict for a run that cannot be repeated, since its pool is gone."""
    if run.pool not in resolved.all_pools:
        raise Conflict(
            f"Run {run.id} used the pool {run.pool}, which {resolved.name} no longer has. Give a "
            f"pool that name to run it again, or stage it anew in {listing(resolved.all_pools)}."
        )


@contextlib.asynccontextmanager
async def runs_following(folder: Path, before: Resolved, after: Resolved) -> AsyncIterator[None]:
    """Around the write of a stopped cluster's record. The runs move back if that fails.

    Raises Conflict where unfinished runs would be left without their pool.
    """
    names, journal = new_names(before, after), Journal(folder / JOURNAL_FILE)
    back: dict[int, Fields] = {}

    def moving(runs: Mapping[int, StoredRun]) -> dict[int, Fields]:
        _refuse_stranding(before.name, names, runs)
        back.update({i: {"pool": run.pool} for i, run in runs.items() if names.get(run.pool)})
        return {i: {"pool": names[runs[i].pool]} for i in back}

    if names:
        with disk_errors():
            await asyncio.to_thread(journal.change, moving)
    try:
        yield
    except Exception:
        with contextlib.suppress(OSError):
            if back:
                await asyncio.to_thread(journal.change, lambda _: back)
        raise
