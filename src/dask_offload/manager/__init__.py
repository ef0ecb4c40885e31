"""Start, scale and stop clusters, and keep their records. Runs in the Jupyter server."""
