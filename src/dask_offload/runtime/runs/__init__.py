"""Runs: their journal, which worker gets each, and the processes that carry one out."""
