"""Start a server for a user who has none on this host. Runs in a kernel, a script or the CLI."""

from __future__ import annotations

import contextlib
import importlib.util
import math
import os
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path
from urllib.parse import quote

import psutil

from ..files import make_private_folder
from ..locations import IN_A_JOB_CODE, SOCKET_VARIABLE, live_servers, server_notes
from ..model.errors import OffloadError
from ..runtime import locks
from ..runtime.wording import listing

SWITCH_VARIABLE = "DASK_OFFLOAD_PRIVATE_SERVER"

_PACKAGES = ("jupyter_server", "cryptography")
_START_SECONDS = 120  # imports from a network disk can be slow
_RETRY_SECONDS = 5  # a waiting cell asks each second
_LOG_LINES = 4
#: These say where programs and config are, and the client and its server must agree on that.
_PLACES = ("PATH", "HOME", "TMPDIR", "JUPYTER_", "XDG_", "DASK_CONFIG", "DASK_OFFLOAD_")
_NONE_RUNS = "No Jupyter server with dask-offload is running for you on this host"
_BY_HAND = "Start one with `jupyter lab`, or without a browser with `dask offload serve`."


class NoServer(OffloadError):
    """No server of the user's listens on this host, and none can be started."""

    status = 503


class _Failure:
    """Why the latest start failed, and until when no other is tried."""

    message = ""
    until = 0.0


def start() -> None:
    """Return once a server answers, whoever has started it. Raises NoServer."""
    if os.environ.get(SWITCH_VARIABLE) == "0":
        raise NoServer(f"{_NONE_RUNS}, and {SWITCH_VARIABLE} is 0. {_BY_HAND}")
    if "DASK_OFFLOAD_CLUSTER" in os.environ:
        raise NoServer(f"{_NONE_RUNS}, and none is started from a cluster's own job.")
    if missing := [name for name in _PACKAGES if not importlib.util.find_spec(name)]:
        raise NoServer(
            f"{_NONE_RUNS}, and {sys.executable} lacks {listing(missing, 'and')} to start one: "
            "install what it lacks, or run `dask offload serve` in another environment."
        )
    if time.monotonic() < _Failure.until:
        raise NoServer(_Failure.message)
    stem = f"private-{quote(socket.gethostname(), safe='')}"
    try:
        make_private_folder(server_notes())
        with locks.take_or_raise(server_notes() / f"{stem}.lock", 2 * _START_SECONDS):
            if not any(live_servers()):
                _launch(server_notes() / f"{stem}.log")
    except OSError as error:
        raise _failed(f"and none can be started: {error}.") from None


def _failed(why: str, seconds: float = _RETRY_SECONDS) -> NoServer:
    _Failure.message, _Failure.until = f"{_NONE_RUNS}, {why}", time.monotonic() + seconds
    return NoServer(_Failure.message)


def _environment() -> dict[str, str]:
    """Every cluster's jobs inherit it, so it has none of what this notebook has set since."""
    first = psutil.Process().environ()
    variables = {k: v for k, v in first.items() if not k.startswith(_PLACES)}
    if SOCKET_VARIABLE in os.environ:  # our last server drew it for this kernel
        variables.pop("PYTHONHASHSEED", None)
    return variables | {k: v for k, v in os.environ.items() if k.startswith(_PLACES)}


def _launch(log: Path) -> None:
    """The server closes its stdout once it answers, or as it fails."""
    with open(log, "ab", opener=lambda name, flags: os.open(name, flags, 0o600)) as errors:
        errors.truncate(0)
        process = subprocess.Popen(
            [sys.executable, "-m", "dask_offload.cli.private_server"],
            env=_environment(),
            cwd="/",  # where no file of the user's is taken for a module
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=errors,
            start_new_session=True,
        )
    with process:
        try:
            output = process.communicate(timeout=_START_SECONDS)[0].decode(errors="replace")
        except BaseException as error:  # also an interrupt, which must leave no half-started one
            with contextlib.suppress(OSError):
                os.killpg(process.pid, signal.SIGKILL)
            if isinstance(error, subprocess.TimeoutExpired):
                raise _failed(f"and one did not start in {_START_SECONDS} s. See {log}") from None
            raise
    if process.returncode == IN_A_JOB_CODE:
        raise _failed(
            f"and none is started inside {output.strip()}, since it would end with that job. "
            "Put `dask offload serve --` before your command, or work from a login node.",
            math.inf,
        )
    if not any(live_servers()):
        said = log.read_text(errors="replace").strip().splitlines()[-_LOG_LINES:]
        raise _failed("\n".join([f"and one failed to start. Its log, {log}, ends:", *said]))
