"""The subcommands of `dask offload`: their options and help. Runs in the terminal."""
