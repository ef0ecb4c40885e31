"""What makes a notebook's code at home on a cluster: its cells, output and modules."""
