"""The internals of Dask that cells need. Runs in every process that a cell passes through."""

# mypy: allow-untyped-calls

from __future__ import annotations

import importlib
import random
from collections.abc import Callable
from typing import Any

import distributed
import distributed.client

_DRAWING = (
    *("dask.sizeof", "distributed.comm.core"),
    *("distributed.protocol.compression", "distributed.utils_comm"),
)


def future_of(client: distributed.Client, key: Any) -> distributed.Future[Any]:
    """A future of this client for a result that another client has asked for."""
    future: distributed.Future[Any] = distributed.Future(key, client)
    client._send_to_scheduler({"op": "client-desires-keys", "keys": [key], "client": client.id})
    return future


def provide_client(
    connect: Callable[[], distributed.Client], on_start: Callable[[str], Any]
) -> None:
    """Make `get_client()` connect at its first call, as in a task. Tell of each client's start."""
    find, start = distributed.client._get_global_client, distributed.Client.start

    def tell_and_start(client: distributed.Client, **options: Any) -> Any:
        on_start(client.id)
        return start(client, **options)

    def find_or_connect() -> distributed.Client | None:
        distributed.client._get_global_client = find  # once, and not while it connects
        return find() or connect()

    distributed.client._get_global_client = find_or_connect
    distributed.Client.start = tell_and_start  # type: ignore[method-assign,assignment]


def leave_random_alone() -> None:
    """Dask draws from `random` as it sends messages, which would shift the user's seeded draws."""
    own = random.Random()
    for name in _DRAWING:
        module = vars(importlib.import_module(name))
        for each, value in list(module.items()):
            if value is random:
                module[each] = own
            elif getattr(value, "__self__", None) is random.random.__self__:  # type: ignore[attr-defined]
                module[each] = getattr(own, value.__name__)
