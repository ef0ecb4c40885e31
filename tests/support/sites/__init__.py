"""The batch systems other than Slurm: a real Grid Engine, and stand-ins for PBS and LSF."""
