"""Put notebooks' folders on `sys.path`. Runs in the scheduler and on every worker."""

from __future__ import annotations

import contextlib
import os

from distributed import Worker, WorkerPlugin

from .. import modules


class Folders(WorkerPlugin):
    """Notebooks' folders. A plugin, because a new worker sets those up before it loads tasks."""

    name = "offload-folders"

    def __init__(self, working: str, before: list[str], after: list[str]) -> None:
        self.working, self.before, self.after = working, before, after

    def apply(self) -> None:
        """Extend this process's `sys.path`, and enter the working folder."""
        modules.extend_path(self.before, self.after)
        with contextlib.suppress(OSError):  # a node that cannot see it says so with its first task
            os.chdir(self.working)

    def setup(self, worker: Worker) -> None:
        self.apply()
