"""The `distributed.Client` that `connect` returns."""

# mypy: allow-untyped-calls

from __future__ import annotations

import contextlib
import time
from typing import Any

import distributed
from dask.utils import parse_timedelta

from ..model.errors import OffloadError
from ..model.status import Connection
from ..runtime.launch import mutual_tls
from .handle import Cluster, has_settled, wait_until


class Client(distributed.Client):
    cluster: Any

    def __init__(self, cluster: Cluster, connection: Connection, **options: Any) -> None:
        # By address: given the cluster or a scheduler file, closing a client would close it too.
        security = mutual_tls(connection.certificate, connection.key)
        super().__init__(connection.address, security=security, **options)
        self.cluster = cluster

    def wait_for_workers(self, n_workers: int, timeout: float | None = None) -> None:
        """Waiting counts as work, so an adaptive cluster asks for the jobs."""
        give_up = time.monotonic() + (parse_timedelta(timeout) or float("inf"))
        assert self.scheduler is not None
        while not self.sync(self.scheduler.offload_wait_for_workers, n=n_workers, patience=1):
            if time.monotonic() > give_up:
                super().wait_for_workers(n_workers, timeout=0.01)  # raises Dask's own error

    def shutdown(self) -> Any:
        """Stop the cluster and close this client."""
        cluster, self.cluster = self.cluster, None
        try:
            if self.status == "running":
                super().shutdown()  # through the scheduler, which works without a server too
        finally:
            self.cluster = cluster
        with contextlib.suppress(OffloadError):
            wait_until(cluster, has_settled)
