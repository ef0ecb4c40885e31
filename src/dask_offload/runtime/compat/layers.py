"""Keep Dask from losing a layer's `resources`, and notice where it does all the same.

Runs in the scheduler and in the kernels of a cluster that has pools.
"""

from __future__ import annotations

import contextlib
import inspect
import sys
import threading
from collections.abc import Iterator
from typing import Any

import dask
import dask.blockwise
from dask.base import get_annotations
from dask.delayed import Delayed
from dask.highlevelgraph import HighLevelGraph
from distributed import Scheduler

# Older versions send a graph that they have optimized, and no expression.
_SENDS_EXPRESSIONS = "expr_ser" in inspect.signature(Scheduler.update_graph).parameters

_FRAMES = ("dask.dataframe.dask_expr._collection", "dask_expr._collection")
_fuse_roots = dask.blockwise.fuse_roots
_droppers: set[str] = set()  # noted since the last graph was submitted
_users: set[object] = set()
_undo = contextlib.ExitStack()
_lock = threading.Lock()  # a client closes on its own thread


def _is_annotated(graph: Any) -> bool:
    layers = getattr(graph, "layers", {}).values()
    return any("resources" in (layer.annotations or ()) for layer in layers)


def _fuse_plain_roots(graph: Any, keys: Any) -> Any:
    """Dask's makes a layer without annotations, even of layers that agree on theirs."""
    return graph if _is_annotated(graph) else _fuse_roots(graph, keys)


def keep_annotations(user: object, *, watch: bool = False) -> None:
    """In this process, stop the optimizations that drop them or spread them to neighbours.

    That lasts until each `user` has called `release`. `watch` is for `who_drops_annotations`.
    """
    with _lock:
        if not _users:
            unfused = {"optimization.fuse.active": False, "optimization.annotations.fuse": False}
            _undo.enter_context(dask.config.set(unfused))
            _fuse_roots_with(_fuse_plain_roots)
            _undo.callback(_fuse_roots_with, _fuse_roots)
            if watch:
                _undo.enter_context(_watching_conversions())
        _users.add(user)


def release(user: object) -> None:
    """With the last user, Dask is as it was."""
    with _lock:
        _users.discard(user)
        if not _users:
            _undo.close()


def _fuse_roots_with(function: object) -> None:
    for name in ("dask.blockwise", "dask.array.optimization"):
        if name in sys.modules:
            vars(sys.modules[name])["fuse_roots"] = function


@contextlib.contextmanager
def _watching_conversions() -> Iterator[None]:
    """Note the annotations that are dropped as one kind of collection is made of another."""
    dasks = vars(HighLevelGraph)["from_collections"]
    from_collections = HighLevelGraph.from_collections

    def noting(name: str, layer: Any, dependencies: Any = ()) -> Any:
        graph = from_collections(name, layer, dependencies)
        if "resources" in get_annotations() and any(map(_is_of_bags, map(type, dependencies))):
            _droppers.add("a bag")
        elif isinstance(layer, HighLevelGraph) and _is_annotated(layer):
            _droppers.add("an array in to_delayed")
        elif str(name).startswith("from-dask-array") and _is_annotated(graph):
            _droppers.add("a data frame")
        return graph

    HighLevelGraph.from_collections = staticmethod(noting)  # type: ignore[method-assign]
    yield
    HighLevelGraph.from_collections = dasks  # type: ignore[method-assign]
    _droppers.clear()


def _is_of_bags(code: object) -> bool:
    return getattr(code, "__module__", "").startswith("dask.bag")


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
    if noted := sorted(_droppers):
        _droppers.clear()
        return noted[0]
    for module in filter(None, map(sys.modules.get, _FRAMES)):
        # A frame that is made under an annotation leaves no other trace than its one warning.
        if vars(module).get("_WARN_ANNOTATIONS") is False:
            vars(module)["_WARN_ANNOTATIONS"] = True
            return "a data frame"
    for part, in_frame in _parts(graph) if _SENDS_EXPRESSIONS else ():
        if any(_is_annotated(getattr(each, "dask", each)) for each in _graphs_in(part)):
            optimizer = (
                part.low_level_optimizer if "low_level_optimizer" in part._parameters else None
            )
            if in_frame:
                return "a data frame"
            if _is_of_bags(optimizer):
                return "a bag"
    return None


def _graphs_in(part: Any) -> list[Any]:
    return [each for each in part.operands if isinstance(each, Delayed | HighLevelGraph)]
