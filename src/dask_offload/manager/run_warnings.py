"""What would stop a night's work on a cluster, for the runs that are staged on it.

Runs in the Jupyter server.
"""

import functools
from collections.abc import Iterator

from ..catalog.machine import enclosure
from .record import Record

_enclosure = functools.cache(enclosure)


def overnight(record: Record, pool: str, resume: bool) -> Iterator[str]:
    """`resume` is for a run that counts on more jobs than one."""
    resolved = record.resolved
    if not resolved.keep_running:
        yield (
            f"{resolved.name} stops when Jupyter shuts down, since it lacks keep_running. Set that "
            f"under Edit and Advanced, or with `dask offload keep {resolved.name}`."
        )
    if pool in resolved.all_pools and resolved.all_pools[pool].scaling.maximum == 0:
        what = f"Pool {pool}" if resolved.pools else resolved.name
        yield f"{what} is scaled to no jobs, so no run starts until you scale it up."
    if resume and (inside := _enclosure()):
        yield f"Jupyter runs inside {inside}, and runs stop when that ends."
    elif resume and resolved.keep_running:
        yield (
            "The next job is only submitted while Jupyter or `dask offload serve` is up. "
            "Until then, a run waits to resume."
        )
