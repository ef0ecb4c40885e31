"""Give each kernel a hash seed that its remote kernels can share. Runs in the Jupyter server.

The order of a set of texts depends on it, and Python does not tell the one that it has drawn.
"""

import os
import secrets
from typing import Any


def give_to_kernels(manager: Any) -> None:
    """Not through our own environment, which jobs inherit: all of Dask's workers need one seed."""
    prepare = manager.pre_start_kernel

    def prepare_with_seed(kernel_name: str | None, kwargs: dict[str, Any]) -> Any:
        seed = str(1 + secrets.randbelow(2**32 - 1))
        kwargs["env"] = {"PYTHONHASHSEED": seed, **(kwargs.get("env") or os.environ)}
        return prepare(kernel_name, kwargs)

    manager.pre_start_kernel = prepare_with_seed
