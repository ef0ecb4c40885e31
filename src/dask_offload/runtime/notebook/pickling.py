"""Make a notebook's functions behave elsewhere as they do at home."""

from __future__ import annotations

import multiprocessing
import types
from multiprocessing.reduction import ForkingPickler
from typing import Any

import cloudpickle  # type: ignore[import-untyped]

_ANONYMOUS = "<dynamic-code>"
_reduce_code = cloudpickle.Pickler.dispatch_table[types.CodeType]


def _reduce_with_file_name(code: types.CodeType) -> tuple[Any, ...]:
    build, arguments = _reduce_code(code)
    return build, tuple(
        code.co_filename if isinstance(each, str) and each == _ANONYMOUS else each
        for each in arguments
    )


def keep_file_names() -> None:
    """cloudpickle 3.1.3 drops them, and a traceback needs one to find the cell's source."""
    cloudpickle.Pickler.dispatch_table[types.CodeType] = _reduce_with_file_name


def _by_value_if_from_notebook(_: ForkingPickler, value: object) -> Any:
    if isinstance(value, types.FunctionType | type) and value.__module__ == "__main__":
        return cloudpickle.loads, (cloudpickle.dumps(value),)
    return NotImplemented


def prepare_multiprocessing() -> None:
    """`Pool.map` sends a function by name, but a worker's `__main__` is not the notebook."""
    ForkingPickler.reducer_override = _by_value_if_from_notebook  # type: ignore[method-assign,assignment]
    # Or a worker that was spawned would default to spawning, and one that was forked to forking.
    multiprocessing.set_start_method(None, force=True)
