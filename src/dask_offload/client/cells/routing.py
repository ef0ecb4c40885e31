"""Where a cell runs: on which cluster, or at home. Runs in the user's kernel."""

from __future__ import annotations

import ast
import itertools
import os
import re
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ...model.errors import OffloadError
from ...runtime.cells.sync.names import Uses
from ...runtime.launch import POOL_VARIABLE
from ...runtime.pools import MAIN
from ...runtime.wording import names_in_words
from ..api import clusters
from ..connecting import latest_clients
from . import reads

_HOME_MAGICS = {
    *("offload", "here", "pip", "conda", "mamba", "micromamba", "uv"),
    *("load_ext", "reload_ext", "unload_ext", "config", "store"),
    *("reset", "reset_selective", "xdel", "history", "hist", "load", "recall", "save"),
}
_INSTALLS = re.compile(r"\s*(\S+ -m |uv )?(pip3?|conda|mamba|micromamba) ")
_FOR_JOBS = {"Requeue", "time_left"}
_MAKE_CLIENTS = {"Client", "LocalCluster", "SLURMCluster", "PBSCluster", "LSFCluster", "SGECluster"}


def cell_magics(cell: str) -> list[str]:
    """The names of the `%%` lines that a cell begins with."""
    lines = (line.split() for line in cell.splitlines() if line.strip())
    return [words[0][2:] for words in itertools.takewhile(lambda w: w[0].startswith("%%"), lines)]


def default_cluster(last_used: str | None) -> str:
    if name := last_used or next(reversed(latest_clients), None):
        return name
    names = [each.name for each in clusters()]
    if len(names) == 1:
        return names[0]
    if not names:
        raise OffloadError("There is no cluster yet. Make one in the panel, or with create().")
    raise OffloadError(
        f"Name the cluster, as in %%offload {names[0]}. You have {names_in_words(names)}."
    )


def place(cluster: str, pool: str | None) -> str:
    """Where cells go, which has a remote kernel of its own: `NAME`, or `NAME/POOL`."""
    return cluster if pool in (None, MAIN) else f"{cluster}/{pool}"


def cluster_and_pool(place: str) -> tuple[str, str]:
    cluster, slash, pool = place.partition("/")
    return cluster, pool if slash else MAIN


def runs_here(place: str) -> bool:
    """With `debug=True`, and in a notebook that this very cluster and pool are running."""
    cluster, pool = cluster_and_pool(place)
    debugging = sys.modules.get(f"{__name__.rpartition('.cells.')[0]}.debugging")
    client = latest_clients.get(cluster)
    if debugging and isinstance(client, debugging.DebugClient) and client.status == "running":
        return True
    here = Path(os.environ.get("DASK_OFFLOAD_CLUSTER", "")).name, os.getenv(POOL_VARIABLE, MAIN)
    return "RUN_ID" in os.environ and here == (cluster, pool)


def stays_home(tree: ast.Module, uses: Uses, namespace: Mapping[str, Any]) -> bool:
    """Under `%offload on`. `uses` includes what the cell's functions use."""
    commands = (texts[0] for way, texts in reads.ipython_calls(tree) if way == "system" and texts)
    if not tree.body or reads.magics(tree) & _HOME_MAGICS or any(map(_INSTALLS.match, commands)):
        return True
    if len(tree.body) == 1 and reads.magics(tree) == {"tensorboard"}:
        return True  # among other code, the remote kernel hands it back
    values = (namespace[name] for name in uses.sure if name in namespace)
    return any(map(_steers_a_cluster, values)) or any(map(_reaches_for_one, ast.walk(tree)))


def _steers_a_cluster(value: object) -> bool:
    """A client or a cluster, an `@offload` function, or what makes one of those."""
    code = value if isinstance(value, type) or type(value).__name__ == "function" else type(value)
    for each in getattr(code, "__mro__", [code]):
        package = str(each.__module__).partition(".")[0]
        if package == "dask_offload" and each.__name__ not in {*_FOR_JOBS, "OffloadError"}:
            return True
        if package == "distributed" and each.__name__ in ("Client", "Cluster"):
            return True
    return False


def _reaches_for_one(node: ast.AST) -> bool:
    match node:
        case ast.Attribute(ast.Name("dask_offload"), name):
            return name not in _FOR_JOBS
        case ast.ImportFrom("dask_offload", names):
            return any(each.name not in _FOR_JOBS for each in names)
        case ast.Import(names):
            return any(each.name == "dask_offload" and each.asname for each in names)
        case ast.Call(ast.Name(name) | ast.Attribute(ast.Name("distributed"), name)):
            return name in _MAKE_CLIENTS
    return False
