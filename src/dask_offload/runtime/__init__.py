"""What runs in the cluster's own Python: the scheduler, and each job's launcher and workers.

That environment may lack dask-offload, so each start copies this folder as `dask_offload_runtime`
and runs `boot.py` by path. Hence: relative imports only, and nothing but the standard library,
distributed and what distributed requires. The server and the kernel import parts of it too.
"""
