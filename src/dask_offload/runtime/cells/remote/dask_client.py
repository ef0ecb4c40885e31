"""Dask for a cell: `get_client()` and futures work as in a task. Runs in the remote kernel."""

from __future__ import annotations

import functools
import importlib
from collections import deque
from collections.abc import Callable
from typing import Any

from ...importing import when_imported
from ...launch import mutual_tls
from ...protocol.cells import KernelStart

_MOST_CLIENTS = 20


class DaskClient:
    """`on_use` gets the latest clients' ids as any starts, also one that the cell makes itself."""

    def __init__(self, start: KernelStart, on_use: Callable[[list[str]], object]) -> None:
        self._start = start
        started: deque[str] = deque(maxlen=_MOST_CLIENTS)

        def note(client: str) -> None:
            started.append(client)
            on_use(list(started))

        when_imported("distributed", lambda: _compat().provide_client(self.get, note))

    @functools.cache  # noqa: B019 (there is one kernel a process)
    def get(self) -> Any:
        _compat().leave_random_alone()
        security = mutual_tls(self._start.certificate, self._start.key)
        return importlib.import_module("distributed").Client(
            self._start.scheduler, security=security
        )

    def future(self, key: Any) -> Any:
        return _compat().future_of(self.get(), key)


def _compat() -> Any:
    """Imported late, since distributed takes a second and most cells do without it."""
    importlib.import_module("distributed")  # first, as that calls this function too
    return importlib.import_module("....compat.cells", __name__)
