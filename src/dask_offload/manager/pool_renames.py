"""Keep a cluster's runs with their pool when it gets another name."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Mapping
from pathlib import Path

from ..model.errors import Conflict, Problem
from ..model.pools import fixed_part
from ..model.spec import Resolved
from ..model.units import count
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


@contextlib.asynccontextmanager
async def runs_following(
    folder: Path, before: Resolved, after: Resolved, *, may_refuse: bool = False
) -> AsyncIterator[None]:
    """Around the write of a stopped cluster's record. The runs move back if that fails.

    With `may_refuse`, raises Conflict where staged runs would be left without their pool.
    """
    names, journal = new_names(before, after), Journal(folder / JOURNAL_FILE)
    back: dict[int, Fields] = {}

    def moving(runs: Mapping[int, StoredRun]) -> dict[int, Fields]:
        for pool in (name for name, new in names.items() if may_refuse and not new):
            waiting = sum(
                r.pool == pool and r.state in ("staged", "running") for r in runs.values()
            )
            if waiting:
                message = (
                    f"The pool {pool} has {count(waiting, 'staged run')}. To take them along, "
                    "change only its name first. To remove it, stop them first."
                )
                raise Conflict(message, [Problem("pools", message)])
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
