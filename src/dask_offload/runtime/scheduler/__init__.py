"""The scheduler's process, which runs beside Jupyter."""
