"""A job's private folder on its node, and the deadline that it holds. Runs in the launcher."""

from __future__ import annotations

import contextlib
import math
import os
import shutil
import sys
import tempfile
import threading
from collections.abc import Callable
from pathlib import Path

from ..launch import is_private, make_again
from ..task import DEADLINE_FILE_VARIABLE, write_deadline

_LOOK_SECONDS = 1
_REMOVAL_SECONDS = 10


def remove(folder: Path) -> None:
    """Remove a job's folder, unless another user has taken its name or the disk hangs."""

    def attempt() -> None:
        if is_private(folder):
            shutil.rmtree(folder, ignore_errors=True)

    remover = threading.Thread(target=attempt, daemon=True)
    remover.start()
    remover.join(_REMOVAL_SECONDS)


class Scratch:
    """Makes the folder, and keeps it there for as long as the job runs."""

    def __init__(self, job: str, deadline: float | None) -> None:
        import dask

        parent = os.environ.get("DASK_OFFLOAD_SCRATCH") or dask.config.get(
            "temporary-directory", None
        )
        try:
            if parent:
                Path(parent).mkdir(parents=True, exist_ok=True)
            made = tempfile.mkdtemp(prefix=f"dask-offload-job-{job}-", dir=parent)
        except OSError as error:
            place = parent or "the node's temporary folder"
            sys.exit(f"Workers cannot write to {place}: {error.strerror}. Change local_directory.")
        self.folder = Path(made).absolute()
        self._file, self._deadline = self.folder / "deadline", deadline
        self._news = threading.Event()
        os.environ[DEADLINE_FILE_VARIABLE] = str(self._file)
        self._write_deadline()

    def set_deadline(self, deadline: float | None) -> None:
        self._deadline = deadline
        self._news.set()

    def keep_until_taken(self, is_over: Callable[[], bool]) -> bool:
        """Run it on a thread. Workers import and unpickle from the folder, so it must be ours."""
        while not is_over():
            if not make_again(self.folder) and os.path.lexists(self.folder):
                return True
            self._write_deadline()  # which also keeps a cleaner from taking the folder for old
            self._news.wait(_LOOK_SECONDS)
            self._news.clear()
        return False

    def _write_deadline(self) -> None:
        write_deadline(self._file, self._deadline or math.inf)
        with contextlib.suppress(OSError):
            os.utime(self.folder)
