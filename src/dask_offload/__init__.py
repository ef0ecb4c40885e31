"""Run your own Dask clusters from Jupyter, on this machine or on a batch system.

Runs in the user's kernel or script. The Jupyter server and the command line import it too.

>>> from dask_offload import connect
>>> client = connect("gpu")
"""

from __future__ import annotations

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .client.api import clusters as clusters
    from .client.api import connect as connect
    from .client.api import create as create
    from .client.cluster import Cluster as Cluster
    from .client.remote import offload as offload
    from .model.errors import OffloadError as OffloadError
    from .runtime.task import Requeue as Requeue
    from .runtime.task import time_left as time_left

# Loaded on first use: Jupyter imports this package as it starts, and distributed takes a second.
_HOMES = {
    "Cluster": "client.cluster",
    "OffloadError": "model.errors",
    "Requeue": "runtime.task",
    "clusters": "client.api",
    "connect": "client.api",
    "create": "client.api",
    "offload": "client.remote",
    "time_left": "runtime.task",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f".{_HOMES[name]}", __name__), name)


def __dir__() -> list[str]:
    return __all__


def load_ipython_extension(ipython: Any) -> None:
    """`%load_ext dask_offload` calls this, to add `%%offload`, `%offload` and `%%here`."""
    from .client.cells.magic import Offload

    # After `%reload_ext`, the variables that are in remote kernels must still be known.
    magics = ipython.magics_manager.registry.get("Offload") or Offload(ipython)
    ipython.register_magics(magics)


def _jupyter_server_extension_points() -> list[dict[str, Any]]:
    from .server.app import DaskOffload

    return [{"module": __name__, "app": DaskOffload}]


def _jupyter_labextension_paths() -> list[dict[str, str]]:
    return [{"src": "labextension", "dest": "dask-offload"}]
