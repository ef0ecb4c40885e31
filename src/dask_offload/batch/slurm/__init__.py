"""Talking to Slurm: running its commands, reading their output and knowing its rules."""
