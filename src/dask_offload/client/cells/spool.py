"""A save's pieces, moved from memory to a nameless file. Runs in the user's kernel."""

from __future__ import annotations

import itertools
import tempfile
import threading
from collections.abc import Sequence
from typing import Any


class Spool(Sequence[bytes]):
    """For while a variable is loaded that the notebook has no memory to hold twice."""

    def __init__(self, pieces: Sequence[bytes]) -> None:
        """Raises OSError."""
        self._file = tempfile.TemporaryFile()  # noqa: SIM115 (it goes with this object)
        self._file.writelines(pieces)
        self._file.flush()
        self._places = list(itertools.pairwise(itertools.accumulate(map(len, pieces), initial=0)))
        self._reading = threading.Lock()

    def __len__(self) -> int:
        return len(self._places)

    def __getitem__(self, number: Any) -> Any:
        start, end = self._places[number]
        with self._reading:
            self._file.seek(start)
            return self._file.read(end - start)

    def __del__(self) -> None:
        if hasattr(self, "_file"):
            self._file.close()
