"""The Jupyter server extension: settings and routes."""
