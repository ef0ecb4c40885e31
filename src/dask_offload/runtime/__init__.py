"""What runs in the cluster's own Python: the scheduler, and the launcher of a job's workers.

That environment may lack dask-offload, so each start copies this folder under another name and
runs `boot.py` by path. Hence: relative imports only, and nothing but the standard library,
distributed and what distributed requires.
"""
