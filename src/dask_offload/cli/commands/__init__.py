"""The subcommands of `dask offload`: their flags and help."""

from . import clusters, runs, site  # noqa: F401 (each adds its commands to the group)
