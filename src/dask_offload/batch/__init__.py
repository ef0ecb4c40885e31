"""Where jobs run: this machine or a batch system. Runs in the Jupyter server.

`system.py` is the interface, in the types of `jobs.py` and `site.py`. `kinds.py` finds the system
of a spec's `kind`. Only a system's own module or folder knows its commands, states and options.
`commands.py` runs those commands, through `host.py` or `ssh.py`.
"""
