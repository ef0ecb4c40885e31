"""What PBS, LSF and Grid Engine have in common. A site that runs Slurm loads none of it."""
