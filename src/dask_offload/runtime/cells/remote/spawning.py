"""Say why a spawned process cannot run the notebook's code. Runs in the remote kernel."""

from __future__ import annotations

import pickle
import types
from multiprocessing import context, reduction
from typing import Any


def _refuse_notebooks_code(_: object, value: Any) -> Any:
    is_code = issubclass(type(value), type | types.FunctionType)
    if is_code and value.__module__ == "__main__" and context.get_spawning_popen():
        raise pickle.PicklingError(
            f"{value.__qualname__} is defined in the notebook, so a spawned process cannot load "
            "it. To train in several processes, begin the cell with %%offload --ranks N, and call "
            "it directly. Or move it to a module and import it, or start the processes with "
            "start_method='fork' before anything has used the GPU."
        )
    return NotImplemented


def explain() -> None:
    """Or the child fails with "Can't get attribute", and the cell with only an exit code."""
    reduction.ForkingPickler.reducer_override = _refuse_notebooks_code  # type: ignore[method-assign]
