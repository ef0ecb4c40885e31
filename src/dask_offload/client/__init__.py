"""What a notebook or a script calls. All of it runs in the user's kernel or script."""
