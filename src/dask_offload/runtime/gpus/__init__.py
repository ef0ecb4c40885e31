"""A host's GPUs: which ones a process may use, and how busy they are."""
