"""What a notebook or a script calls."""
