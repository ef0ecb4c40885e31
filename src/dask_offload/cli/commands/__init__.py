"""The subcommands of `dask offload`: their options and help. Runs in the terminal."""

from . import clusters, runs, site

COMMANDS = (*clusters.COMMANDS, *runs.COMMANDS, *site.COMMANDS)
