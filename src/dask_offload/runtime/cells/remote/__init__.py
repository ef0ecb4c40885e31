"""A notebook's remote kernel: a process of its own, in a job. All of this runs there.

`main` takes the notebook's messages and carries them out. The user's code runs in
`shell`, or in `plain` where there is no IPython. `saver` writes the store between cells.
"""
