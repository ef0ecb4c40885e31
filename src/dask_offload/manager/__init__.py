"""Running clusters: their records, schedulers and jobs."""
