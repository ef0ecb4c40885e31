"""What lets a notebook's code run on a cluster as it would locally: cells, output and modules."""
