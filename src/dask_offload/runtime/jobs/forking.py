"""Make a forked worker the same as one that Dask would have started afresh.

Used by the launcher and its nannies. The scheduler uses only `imports_done`.
"""

from __future__ import annotations

import gc
import os
import sys
from collections.abc import Mapping

# Dask's defaults for a new worker. They count only if they are set before Python and NumPy start.
_EARLY = {
    "MALLOC_TRIM_THRESHOLD_": "65536",
    "OMP_NUM_THREADS": "1",
    "MKL_NUM_THREADS": "1",
    "OPENBLAS_NUM_THREADS": "1",
    "PYTHONHASHSEED": "6640",
}
_SET_BY_US = "DASK_OFFLOAD_EARLY"

CAN_FORK = sys.platform == "linux"


def restart_with_early_variables() -> None:
    """Replace this process, once, by one that has Dask's variables for workers from its start."""
    if CAN_FORK and _SET_BY_US not in os.environ:
        added = {name: value for name, value in _EARLY.items() if name not in os.environ}
        variables = {**os.environ, **added, _SET_BY_US: " ".join(added)}
        os.execve(sys.executable, [sys.executable, *sys.orig_argv[1:]], variables)


def is_prepared(configured: Mapping[str, object]) -> bool:
    """Whether Dask's `pre-spawn-environ` setting asks for just what this process started with."""
    asked = {name: str(value) for name, value in configured.items()}
    return CAN_FORK and {"PYTHONHASHSEED": _EARLY["PYTHONHASHSEED"], **asked} == _EARLY


def yield_to(configured: Mapping[str, object]) -> None:
    """Where the user has changed `pre-spawn-environ`, unset our values so that theirs apply."""
    if not is_prepared(configured):
        for name in os.environ.get(_SET_BY_US, "").split():
            del os.environ[name]


def variables_for_a_kernel(cores: int, hash_seed: str | None) -> dict[str, str]:
    """The job's, but a cell has all its cores, and frees memory as a notebook does."""
    ours = set(os.environ.get(_SET_BY_US, "").split()) - {"PYTHONHASHSEED"}
    variables = {name: value for name, value in os.environ.items() if name not in ours}
    variables |= {"PYTHONHASHSEED": hash_seed} if hash_seed else {}  # for one order in sets
    return {**{name: str(cores) for name in _EARLY if name.endswith("_THREADS")}, **variables}


def reseed() -> None:
    """Seed NumPy anew, or every worker of a job would draw the same numbers."""
    if "numpy.random" in sys.modules:
        sys.modules["numpy.random"].seed()


def imports_done() -> None:
    """Collect garbage again, but never among what is loaded now, so that forks share its pages."""
    gc.freeze()
    gc.enable()
