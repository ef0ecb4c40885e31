"""Other tools' config and code, read as specs."""
