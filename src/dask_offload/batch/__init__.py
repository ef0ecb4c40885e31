"""Where jobs run: this machine or a batch system. Runs in the Jupyter server."""
