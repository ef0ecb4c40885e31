"""Keep Dask from losing a layer's `resources`, and notice where it does all the same.

Runs in the scheduler and in the kernels of a cluster that has pools.
"""

from __future__ import annotations

import inspect
import sys
from collections.abc import Iterator
from typing import Any

import dask
import dask.blockwise
from distributed import Scheduler

#: Older versions optimize a graph before they send it.
SCHEDULER_OPTIMIZES = "expr_ser" in inspect.signature(Scheduler.update_graph).parameters

_FRAMES = ("dask.dataframe.dask_expr._collection", "dask_expr._collection")
_fuse_roots = dask.blockwise.fuse_roots


def _is_annotated(graph: Any) -> bool:
    layers = getattr(graph, "layers", {}).values()
    return any("resources" in (layer.annotations or ()) for layer in layers)


def _fuse_plain_roots(graph: Any, keys: Any) -> Any:
    """Dask's makes a layer without annotations, even of layers that agree on theirs."""
    return graph if _is_annotated(graph) else _fuse_roots(graph, keys)


def keep_annotations() -> None:
    """In this process, stop the optimizations that drop them or spread them to neighbours."""
    dask.config.set({"optimization.fuse.active": False, "optimization.annotations.fuse": False})
    for name in ("dask.blockwise", "dask.array.optimization"):
        if name in sys.modules:
            vars(sys.modules[name])["fuse_roots"] = _fuse_plain_roots


def _parts(graph: Any) -> Iterator[tuple[Any, bool]]:
    """Each expression of what a client submits, and whether a data frame is made from it."""
    from dask._expr import Expr

    left, seen = [(graph, False)], set()
    while left:
        part, in_frame = left.pop()
        if (id(part), in_frame) not in seen and isinstance(part, Expr):
            seen.add((id(part), in_frame))
            yield part, (in_frame := in_frame or type(part).__module__.startswith("dask.dataframe"))
            left += [(each, in_frame) for each in part.operands]


def who_drops_annotations(graph: Any) -> str | None:
    """The kind of collection that has dropped some of this graph's, or will."""
    for module in filter(None, map(sys.modules.get, _FRAMES)):
        # A frame that is made under an annotation leaves no other trace than its one warning.
        if vars(module).get("_WARN_ANNOTATIONS") is False:
            vars(module)["_WARN_ANNOTATIONS"] = True
            return "data frame"
    for part, in_frame in _parts(graph) if SCHEDULER_OPTIMIZES else ():
        if any(_is_annotated(getattr(each, "dask", each)) for each in _graphs_in(part)):
            optimizer = (
                part.low_level_optimizer if "low_level_optimizer" in part._parameters else None
            )
            if in_frame:
                return "data frame"
            if getattr(optimizer, "__module__", "").startswith("dask.bag"):
                return "bag"
    return None


def _graphs_in(part: Any) -> list[Any]:
    from dask.delayed import Delayed
    from dask.highlevelgraph import HighLevelGraph

    return [each for each in part.operands if isinstance(each, Delayed | HighLevelGraph)]
