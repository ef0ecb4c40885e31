"""`%%offload --ranks`: one cell in several processes.

The remote kernel gets the cell's variables as for any cell. It then acts as the notebook of each
rank, in `leader`, and takes rank 0's changes for its own. So the notebook sends its inputs once,
and saves, background cells and `attach` work as they always do.
"""
