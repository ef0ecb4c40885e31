"""A process that imports Dask ahead of a start, and then becomes its scheduler or Local job.

The server runs `python standby.py scheduler|job <socket's descriptor>`, in `manager/standbys.py`.
It ends when the socket closes with no order.
"""

import contextlib
import gc
import importlib
import json
import os
import runpy
import socket
import sys
from pathlib import Path

_SLOW_IMPORTS = {
    "scheduler": ("distributed",),
    "job": ("distributed", "numpy.random", "distributed.protocol.numpy"),
}


def _last_installs() -> list[int]:
    """Installing or removing a package changes the date of the folder that holds it."""
    return [folder.stat().st_mtime_ns for folder in map(Path, sys.path) if folder.exists()]


def _import_ahead(role: str) -> object:
    """Returns Dask's config as it was read."""
    gc.disable()  # as in boot.py, and until the runtime has been imported too
    import dask.config

    config = dask.config.collect()
    for module in _SLOW_IMPORTS[role]:
        with contextlib.suppress(ImportError):
            importlib.import_module(module)
    importlib.import_module("distributed.versions").get_versions()
    return config


def main(role: str, descriptor: str) -> None:
    if os.getsid(0) != os.getpid():
        return  # the server knows the pid of a wrapper, and that would be no id of this job
    package = Path(__file__).parent
    sys.path[:] = [entry for entry in sys.path if Path(entry) != package]
    if role == "job":
        runpy.run_path(str(package / "jobs" / "forking.py"))["restart_with_early_variables"]()
    with socket.socket(fileno=int(descriptor)) as server:
        installs = _last_installs()
        server.sendall(b"+")
        try:
            config = _import_ahead(role)
        except Exception:
            config = None  # a start from scratch will put the cause in its log
        _, logs, _, _ = socket.recv_fds(server, 1, 1)
        if not logs:
            return
        with server.makefile("rb") as rest:
            order = json.load(rest)
    os.dup2(logs[0], 1)
    os.dup2(logs[0], 2)
    os.close(logs[0])
    if config is None or installs != _last_installs() or config != _config_now():
        os.execvpe(order["argv"][0], order["argv"], order["environment"])
    os.environ.update(order["variables"])
    if role == "job":
        os.environ["DASK_OFFLOAD_JOB"] = str(os.getpid())
    sys.argv = order["boot"]
    runpy.run_path(sys.argv[0], run_name="__main__")


def _config_now() -> object:
    with contextlib.suppress(Exception):
        return sys.modules["dask.config"].collect()
    return None


if __name__ == "__main__":
    main(*sys.argv[1:])
