"""A job's life: its state, holds and drain, the demand for jobs, and its share of a node."""
