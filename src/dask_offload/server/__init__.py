"""The Jupyter server extension: settings and routes. Runs in the Jupyter server."""
