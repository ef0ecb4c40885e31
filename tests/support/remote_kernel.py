"""For the tests that take `notebook` from `notebook/conftest.py`, whose cluster is `gpu`."""

import psutil

from support.cells import HELD_LOCK

START = f"""
%load_ext dask_offload
import dask_offload, os, signal, subprocess, threading, time, numpy as np
{HELD_LOCK}"""


def there(kernel, code, options=""):
    return kernel.run(f"%%offload gpu {options}\n{code}")


def remote_process(kernel):
    return psutil.Process(int(there(kernel, "import os; print(os.getpid())")))
