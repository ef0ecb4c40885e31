"""Shared file systems that cannot be mounted here, pretended at the `flock` system call."""

import os

# What flock does: fail with that errno, or else succeed with no effect on other hosts.
KINDS = {"NFS without lockd": 37, "Lustre": 38, "NERSC's homes": 524, "GPFS": 0}

_START_UP = """\
import fcntl, os, socket

real, number, host = fcntl.flock, {number}, {host!r}

def flock(file, operation):
    if number:
        raise OSError(number, os.strerror(number))
    if host == "login1":  # where only one process runs, a host's own locks change nothing
        real(file, operation)

fcntl.flock = flock
socket.gethostname = lambda: host
"""


def on_host(folder, host, kind):
    """Variables that put a new Python process, and those that it starts, on that host."""
    start_up = folder / f"host-{host}"
    start_up.mkdir(exist_ok=True)
    text = _START_UP.format(number=KINDS[kind], host=host)
    (start_up / "sitecustomize.py").write_text(text)
    path = [str(start_up), *filter(None, [os.environ.get("PYTHONPATH")])]
    return {"PYTHONPATH": os.pathsep.join(path)}


def age_claims(folder, seconds):
    """As if their holders had not renewed them for so long."""
    claims = list(folder.rglob("*.claim/*"))
    assert claims
    for claim in claims:
        then = claim.stat().st_mtime - seconds
        os.utime(claim, (then, then))
