"""`%%offload` and `%offload`: the notebook's side of a cell that runs on a cluster."""
