"""`entry.run_cell`, by the name that kernels of protocol version 0 import. Runs on a worker."""

from .entry import run_cell as run

__all__ = ["run"]
