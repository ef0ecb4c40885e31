"""What would stop a night's work, be that runs or cells in the background."""

import functools
from collections.abc import Iterator
from typing import Literal

from ...catalog.machine import enclosure
from ...model.spec import Resolved
from ..context import ServerContext

_enclosure = functools.cache(enclosure)


def overnight(
    context: ServerContext,
    resolved: Resolved,
    pool: str,
    work: Literal["run", "cell"],
    resume: bool = False,
) -> Iterator[str]:
    """`resume` is for a run that counts on more jobs than one."""
    if not resolved.keep_running and context.is_private:
        yield (
            f"{resolved.name} goes on after you leave. But a JupyterLab that you open on this host "
            f"would stop it as it shuts down, unless you run `dask offload keep {resolved.name}`."
        )
    elif not resolved.keep_running:
        yield (
            f"{resolved.name} stops when Jupyter shuts down, since it lacks keep_running. Set that "
            f"under Edit and Advanced, or with `dask offload keep {resolved.name}`."
        )
    if pool in resolved.all_pools and resolved.all_pools[pool].scaling.maximum == 0:
        what = f"Pool {pool}" if resolved.pools else resolved.name
        yield f"{what} is scaled to no jobs, so no {work} starts until you scale it up."
    if (resume or work == "cell") and (inside := _enclosure()):
        server = "Your private server" if context.is_private else "Jupyter"
        yield f"{server} runs inside {inside}, and {work}s stop when that ends."
    elif resume and resolved.keep_running and not context.is_private:
        yield (
            "The next job is only submitted while Jupyter or `dask offload serve` is up. "
            "Until then, a run waits to resume."
        )
