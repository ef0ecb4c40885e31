"""The store: a private folder in which results and variables outlast their job.

`files` is the format of one saved value, and `saves` that of variables, which are saved again and
again. `folders` says who owns which folder, how full the store is, and what may go. Jobs write it,
jobs and notebooks read it, and the server sweeps it.
"""
