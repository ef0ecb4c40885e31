"""The state of a process that changes results but is in no variable. For both sides.

`table` says how to read and write each piece, and `settings` keeps the two sides' pieces equal.
"""
