"""The typed values that the other packages share. They do no I/O.

Runs in the Jupyter server, in kernels and in the command line.
"""
