"""Other tools' config and code, read as specs. Runs in the Jupyter server."""
