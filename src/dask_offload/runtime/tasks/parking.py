"""Carry a worker's results over its restart, in the job's scratch folder. Runs on a worker."""

from __future__ import annotations

import logging
import shutil
import tempfile
from pathlib import Path
from typing import Any

from ..compat.worker import HookedWorker
from ..launch import is_private
from ..protocol.jobs import Park, Parked, Unpark

logger = logging.getLogger("distributed.offload")


def park(worker: HookedWorker, order: Park) -> Parked:
    """Save all of those results or none."""
    if order.was_restarted and not worker.has_run_a_task:
        return Parked(failure="it is as full right after a restart")
    folder = None
    try:
        folder = Path(tempfile.mkdtemp(prefix="parked-", dir=Path(worker.local_directory).parent))
        for index, key in enumerate(order.keys):
            if key in worker.data:
                worker.save_result(key, folder / str(index))
    except Exception as error:
        logger.exception("The results cannot be saved")
        if folder:
            shutil.rmtree(folder, ignore_errors=True)
        why = error.strerror if isinstance(error, OSError) else "one cannot be pickled"
        return Parked(failure=f"its results cannot be saved ({why})")
    return Parked(str(folder))


async def unpark(worker: HookedWorker, order: Unpark) -> list[Any]:
    """Load what the last worker saved. Returns the keys of those that are back."""
    folder, loaded = Path(order.folder), []
    if not is_private(folder):
        return []
    for index, key in enumerate(order.keys):
        try:
            if (path := folder / str(index)).exists():
                await worker.load_result(key, path)
                loaded.append(key)
                path.unlink()
        except Exception:
            logger.exception("The result %r cannot be loaded", key)
    shutil.rmtree(folder, ignore_errors=True)
    return loaded
