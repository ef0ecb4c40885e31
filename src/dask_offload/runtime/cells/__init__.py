"""Offloaded cells: the remote kernel, the exchange of objects with it, and who starts it.

`kernel_table` runs in the scheduler, `kernel_host` and `kernel_process` in the launcher, and
`remote` in the kernel. `dialogue`, `sync` and `state` serve both that kernel and its notebook.
"""
