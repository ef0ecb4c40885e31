"""Cells for tests of what becomes of remote variables."""

import contextlib
import re

from .kernel import Kernel
from .waiting import wait_for

#: It makes a value that cannot be pickled.
HELD_LOCK = """
def held_lock():
    (lock := threading.Lock()).acquire()
    return lock
"""
START = f"""
%load_ext dask_offload
%config Offload.home_limit = "1 MiB"
import dask_offload, os, signal, subprocess, sys, threading, time, numpy as np
{HELD_LOCK}
"""
BIG = "np.ones(2**19)"  # 4 MiB, so it stays in the remote kernel
ON_DEMAND = {"mode": "adaptive", "maximum": 1}
#: After this cell, the notebook has no memory left.
NO_MEMORY = """
import dask_offload.client.cells.absent as absent
absent.MEMORY_LIMIT = 0
"""


@contextlib.contextmanager
def open_notebook(jupyter):
    with Kernel(jupyter, path="") as kernel:
        kernel.run(START)
        yield kernel


def there(kernel, code, where="gpu"):
    return kernel.run(f"%%offload {where}\n{code}")


def error_of(kernel, code):
    return kernel.start(code).finish().error or ""


def until_begun(cell):
    wait_for(lambda: "begun" in cell.stdout or cell.has_ended, "the cell to begin")
    assert "begun" in cell.stdout, cell.error
    return cell


def begin(kernel, code, where="gpu"):
    """The code is to print "begun"."""
    return until_begun(kernel.start(f"%%offload {where}\n{code}"))


def is_named_as_lost(name, error):
    return bool(re.search(rf"\b{name}, from cell \[\d+\], was lost when the remote kernel", error))
