"""Records as the REST API shows them. Runs in the Jupyter server."""
