"""The `dask offload` command line.

Runs in a process of its own, in the user's shell. Every `dask` command imports this package. So the
modules that declare the commands load only click and the standard library, and each command imports
what does its work once it runs.
"""

from . import commands
from .group import offload

__all__ = ["commands", "offload"]
