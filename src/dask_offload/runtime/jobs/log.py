"""A job's log: no failed write reaches a task, and it does not grow for ever.

`JobLog` runs in the launcher. The scheduler shortens its own log too, and the server reads both.
"""

from __future__ import annotations

import contextlib
import os
import re
import threading
import time
from pathlib import Path
from typing import BinaryIO

MOST_BYTES = 8 * 2**20
#: Tells the workers where the log is, since what they print goes to a pipe.
LOG_VARIABLE = "DASK_OFFLOAD_LOG"

_CUT = "[dask-offload] The first %d bytes of this log are left out.\n"
_CUT_PATTERN = re.compile(re.escape(_CUT).replace("%d", "([0-9]{1,18})").encode())
_CHUNK_BYTES = 2**16
_LAST_WORDS_SECONDS = 2
_SHORTEN_SECONDS = 2


def read_cut(file: BinaryIO) -> tuple[int, int]:
    """How many bytes a log has lost at its start, and the length of the line that says so."""
    file.seek(0)
    found = _CUT_PATTERN.fullmatch(file.readline(len(_CUT) + 18))
    return (int(found[1]), found.end()) if found else (0, 0)


def shorten(path: Path, most: int = MOST_BYTES) -> None:
    """Keep only the last part of a log that is over `most` bytes. Raises OSError.

    It is done in place, so it needs no room, and whoever appends to the file can go on.
    """
    with path.open("r+b") as file:
        if (size := file.seek(0, os.SEEK_END)) <= most:
            return
        lost, heading = read_cut(file)
        file.seek(size - most // 2)
        file.readline(min(_CHUNK_BYTES, most // 4))  # to begin with a whole line
        lost += file.tell() - heading
        kept = file.read()
        file.seek(0)
        file.write((_CUT % lost).encode() + kept)
        file.truncate()


class JobLog:
    """Stands between the log and all that this process and its descendants print.

    Where several nodes share the log, one of their launchers must call `keep_short`.
    """

    def __init__(self, path: Path, is_shared: bool = False) -> None:
        self._is_shared = is_shared
        self.trouble: str | None = None  # why the last write failed
        self.path = path
        self._file = os.dup(1)
        self._pipe, entrance = os.pipe()
        for stream in (1, 2):
            os.dup2(entrance, stream)
        os.close(entrance)
        # Or a write would block for ever, in place of failing, once the launcher is gone.
        os.register_at_fork(after_in_child=self._let_go)
        self._last_words = ""
        self._copier = threading.Thread(target=self._copy, daemon=True)

    def _let_go(self) -> None:
        if self._pipe >= 0:  # it runs again in that child's own forks
            os.close(self._pipe)
            self._pipe = -1

    def start(self) -> None:
        """Begin to copy. That takes a thread, so do any forking first."""
        self._copier.start()

    def close(self, last_words: str) -> None:
        """Call it once the descendants are gone. It waits a moment at most for the disk."""
        self._last_words = last_words
        for stream in (1, 2):
            os.dup2(self._file, stream)
        if self._copier.ident is None:
            self.start()
        self._copier.join(_LAST_WORDS_SECONDS)

    def keep_short(self) -> None:
        """Run it on a thread."""
        while True:
            self._shorten()
            time.sleep(_SHORTEN_SECONDS)

    def _shorten(self) -> None:
        with contextlib.suppress(OSError):
            shorten(self.path, MOST_BYTES - 2 * _CHUNK_BYTES)

    def _copy(self) -> None:
        unchecked = 0
        while data := os.read(self._pipe, _CHUNK_BYTES):
            self._write(data)
            if (unchecked := unchecked + len(data)) >= _CHUNK_BYTES and not self._is_shared:
                unchecked = 0
                self._shorten()
        self._write(self._last_words.encode(errors="replace"))

    def _write(self, data: bytes) -> None:
        try:
            while data:
                data = data[os.write(self._file, data) :]
            self.trouble = None
        except OSError as error:
            self.trouble = error.strerror
