"""Dask's TLS settings, with `tls.guard` on every context that they make. For any process."""

from __future__ import annotations

from typing import Any

from distributed.security import Security

from ..tls import guard


def _guarded(arguments: dict[str, Any]) -> dict[str, Any]:
    if arguments["ssl_context"]:
        guard(arguments["ssl_context"])
    return arguments


class GuardedSecurity(Security):
    """Gives schedulers, nannies, workers and clients the context for each of their connections."""

    def get_connection_args(self, role: str) -> dict[str, Any]:
        return _guarded(Security.get_connection_args(self, role))

    def get_listen_args(self, role: str) -> dict[str, Any]:
        return _guarded(Security.get_listen_args(self, role))
