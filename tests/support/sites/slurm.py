"""The test Slurm, as the tests of every batch system see a site."""

import os

from .site import Site


class Slurm(Site):
    kind, name, submit, lister = "slurm", "Slurm", "sbatch", "squeue"
    bad_directive, gpus = "--nope", 4

    def __init__(self, slurm):
        self.folder, self.jobs = slurm.folder, slurm.jobs
        self.env = {**slurm.env, "PATH": os.environ["PATH"]}

    def cancel(self, *ids):
        self.run("scancel", *ids)

    def submit_other(self, name):
        options = ("--parsable", "--hold", f"--job-name={name}", "--output=/dev/null")
        return self.run("sbatch", *options, "--wrap=true").strip()
