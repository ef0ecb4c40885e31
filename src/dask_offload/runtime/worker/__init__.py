"""A job's processes: the launcher, and a nanny and a worker for each share of the job."""
