"""Adjust pickling so that a notebook's functions work in other processes.

Used by the kernel, the scheduler and the workers.
"""

from __future__ import annotations

import functools
import multiprocessing
import random
import sys
import types
from multiprocessing.reduction import ForkingPickler
from typing import Any

import cloudpickle  # type: ignore[import-untyped]

from ..importing import when_imported

_ANONYMOUS = "<dynamic-code>"
_reduce_code = cloudpickle.Pickler.dispatch_table[types.CodeType]


def _reduce_with_file_name(code: types.CodeType) -> tuple[Any, ...]:
    build, arguments = _reduce_code(code)
    return build, tuple(
        code.co_filename if isinstance(each, str) and each == _ANONYMOUS else each
        for each in arguments
    )


def keep_file_names() -> None:
    """Keep file names in pickled code. cloudpickle 3.1.3 drops them, and tracebacks need them."""
    cloudpickle.Pickler.dispatch_table[types.CodeType] = _reduce_with_file_name


def _by_value_if_from_notebook(_: ForkingPickler, value: object) -> Any:
    if isinstance(value, types.FunctionType | type) and value.__module__ == "__main__":
        return cloudpickle.loads, (cloudpickle.dumps(value),)
    return NotImplemented


def prepare_multiprocessing() -> None:
    """Let tasks give a notebook's functions to `Pool.map`, which would send only their names."""
    ForkingPickler.reducer_override = _by_value_if_from_notebook  # type: ignore[method-assign,assignment]
    # Or a worker that was spawned would default to spawning, and one that was forked to forking.
    multiprocessing.set_start_method(None, force=True)


def _own_generator(module: str, name: str, kind: type) -> None:
    shared, earlier = (
        getattr(sys.modules[module], name),
        cloudpickle.Pickler.dispatch_table.get(kind),
    )

    def reduce(generator: Any) -> Any:
        if generator is shared:
            return getattr, (sys.modules[module], name)
        return earlier(generator) if earlier else generator.__reduce_ex__(5)

    cloudpickle.Pickler.dispatch_table[kind] = reduce


@functools.cache
def use_each_workers_generators() -> None:
    """`randint` is a method of one generator, and each task would get a copy that draws alike."""
    _own_generator("random", "_inst", random.Random)
    numpy_random = "numpy.random.mtrand"
    when_imported(
        "numpy.random",
        lambda: _own_generator(numpy_random, "_rand", sys.modules[numpy_random].RandomState),
    )
