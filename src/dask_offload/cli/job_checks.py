"""The steps of doctor that need its job's worker: network, folders, locks, TLS, cores and GPUs.

`runtime/probes.py` is the worker's side.
"""

import contextlib
import functools
import importlib
import operator
import os
import secrets
import shutil
import socket
import subprocess
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import dask_offload

from ..model.spec import Resolved
from ..model.units import count
from ..runtime import locks
from ..runtime.network import why_unreachable
from . import clusters
from .findings import MEND_FOLDER, Failed, Finding
from .terminal import ticks

_DEVICE_VARIABLES = ("CUDA_VISIBLE_DEVICES", "ROCR_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES")
_GPU_LISTERS = (("nvidia-smi", "-L"), ("amd-smi", "list"), ("rocm-smi", "--showid"))
_DIAL_SECONDS = 10
_LOG_SECONDS = 70  # NFS shows another host's writes up to a minute late


class JobChecks:
    """Tries things on the worker of a running cluster. Each step may raise Failed."""

    def __init__(self, name: str, timeout: int) -> None:
        self._name, self._timeout = name, timeout
        self._client: Any = None

    def steps(self) -> dict[str, Callable[[], Finding]]:
        return {
            "network": self._network,
            "a task returns": self._task,
            "shared folders": self._folders,
            "locks": self._locks,
            "TLS": self._tls,
            "cores": self._cores,
            "GPU visible": self._gpu,
        }

    def close(self) -> None:
        if self._client:
            with contextlib.suppress(Exception):  # the job matters, and goes regardless
                self._client.close(timeout=5)

    def _with_client(self, act: Callable[[Any], Any]) -> Any:
        try:
            self._client = self._client or dask_offload.connect(self._name)
            return act(self._client)
        except Exception as error:  # Dask passes on whatever went wrong on the way
            raise Failed(
                str(error) or type(error).__name__,
                "This shell and the cluster need the same versions of Python and distributed. "
                "Run doctor from the cluster's environment.",
            ) from None

    def _on_worker(self, function: Callable[..., Any], *arguments: Any, **options: Any) -> Any:
        """The function must be the standard library's: the worker need not have this package."""
        submit = operator.methodcaller("submit", function, *arguments, pure=False, **options)
        return self._with_client(lambda client: submit(client).result(timeout=self._timeout))

    def _probe(self, name: str, *arguments: str) -> Any:
        load = (importlib.import_module, "dask_offload_runtime.probes")
        probes = self._with_client(lambda client: client.submit(*load, pure=False))
        return self._on_worker(operator.methodcaller(name, *arguments), probes)

    @functools.cached_property
    def _resolved(self) -> Resolved:
        resolved = clusters.get(self._name).resolved
        assert resolved
        return resolved

    @functools.cached_property
    def _folder(self) -> Path:
        return Path(self._on_worker(os.getenv, "DASK_OFFLOAD_CLUSTER"))

    def _network(self) -> Finding:
        workers = self._resolved.all_workers
        self._with_client(lambda client: client.wait_for_workers(workers, timeout=self._timeout))
        everyone = self._with_client(lambda client: client.nthreads())
        by_host = {address.rpartition(":")[0]: address for address in sorted(everyone)}
        for address in by_host.values():
            if failure := why_unreachable(address, _DIAL_SECONDS):
                raise Failed(
                    f"{socket.gethostname()} cannot reach the worker at {address} ({failure}).",
                    "Name a network that nodes share with this host in interface (a flag here, or "
                    "in the site's defaults). A firewall must let this host dial any "
                    "port there.",
                )
        if (nodes := self._resolved.nodes) > 1:
            return Finding("ok", f"Workers on all {nodes} nodes reach this host, and are reached.")
        return Finding("ok", f"The worker reaches this host, and is reached at {address}.")

    def _task(self) -> Finding:
        return Finding("ok", f"It ran on {self._on_worker(socket.gethostname)}.")

    def _exchange(self, folder: Path) -> tuple[bool, str | None]:
        """Whether the job sees the same folder as we do, and why it cannot write there."""
        letter = folder / f".dask-offload-doctor-{secrets.token_hex(4)}"
        try:
            letter.write_text(letter.name)
        except OSError as error:
            return self._on_worker(os.path.isdir, str(folder)), error.strerror
        else:
            seen, why = self._probe("answer_letter", str(letter))
            if seen and not why and letter.with_suffix(".answer") not in folder.iterdir():
                why = "what it writes does not arrive here"
            return seen, why
        finally:
            for path in (letter, letter.with_suffix(".answer")):
                with contextlib.suppress(OSError):
                    path.unlink()

    def _log_arrives(self) -> bool:
        words = f"doctor's test of the log: {secrets.token_hex(4)}"
        self._probe("write_to_log", words)
        give_up = time.monotonic() + min(self._timeout, _LOG_SECONDS)
        logs = (dask_offload.Cluster(self._name).logs() for _ in ticks())
        return words in next(log for log in logs if words in log or time.monotonic() > give_up)

    def _folders(self) -> Finding:
        if not self._log_arrives():
            raise Failed("What the job writes to its log does not arrive here.", MEND_FOLDER)
        state, lines, mends = self._folder.parents[1], [], []
        for folder in dict.fromkeys([state, Path.cwd(), Path.home()]):
            seen, why = self._exchange(folder)
            use = f"read, but not write ({why})," if why else "read and write"
            lines.append(f"Jobs can {use if seen else 'not see'} {folder}.")
            if folder == state and (why or not seen):
                mends.append(MEND_FOLDER)
            elif folder == Path.cwd() and not seen:
                mends.append("Keep notebooks, modules and data in a folder that the nodes share.")
        return Finding("warning" if mends else "ok", "\n".join(lines), " ".join(mends) or None)

    def _locks(self) -> Finding:
        path = self._folder / "doctor"
        try:
            with locks.take_or_raise(path, patience=0) as lock:
                taken_twice = self._probe("can_lock", str(path))
        except OSError as error:
            raise Failed(f"{path} cannot be locked: {error.strerror}.", MEND_FOLDER) from None
        means = "flock and claim files" if lock.has_flock else "claim files, as flock fails there"
        if taken_twice:
            detail = f"The job took a lock that this host holds in {self._folder.parent}."
            return Finding("warning", detail, f"Run one server at a time. Or: {MEND_FOLDER}")
        tried = "" if taken_twice is None else " The job could not take one that this host held."
        return Finding("ok", f"They work by {means}.{tried}")

    def _tls(self) -> Finding:
        connection = clusters.get(self._name).connection
        if not (connection and connection.certificate):
            detail = "It is off, so anyone on the network can run code as you."
            return Finding("warning", detail, "Set c.DaskOffload.tls = True.")
        version, error = self._probe("break_a_connection")
        if error:
            detail = f"With {version}, one broken connection breaks others: {error}."
            return Finding("warning", detail, "Choose another --python, and report this fault.")
        return Finding("ok", f"With {version}, a broken connection leaves the others alone.")

    def _cores(self) -> Finding:
        if self._resolved.kind == "local":
            return Finding("skipped", "Local jobs may use any.")
        asked = self._resolved.cores
        usable, on_node = self._probe("cores")
        if usable < min(asked, on_node):
            return Finding(
                "warning",
                f"The job has {count(asked, 'core')}, but its workers may use only {usable}.",
                "Look for what binds them, in c.DaskOffload.launch_prefix or a --directives.",
            )
        return Finding("ok", f"Workers may use the job's {count(asked, 'core')}.")

    def _gpu(self) -> Finding:
        if not self._resolved.gpus:
            return Finding("skipped", "The job has no GPU. Add --gpus 1 or --gpu-type to try one.")
        values = ((name, self._on_worker(os.getenv, name)) for name in _DEVICE_VARIABLES)
        seen = next((f"{name}={value}" for name, value in values if value), None)
        if not seen:
            mend = "Check that no --env or --prologue clears it. Else, tell the site's staff."
            raise Failed("The worker has no device in CUDA_VISIBLE_DEVICES or its like.", mend)
        failures = []
        # One image may hold both makers' tools, of which one fails on each node.
        for lister in (each for each in _GPU_LISTERS if self._on_worker(shutil.which, each[0])):
            answer = self._on_worker(subprocess.run, lister, capture_output=True, text=True)
            if not answer.returncode:
                return Finding("ok", "\n".join([seen, *answer.stdout.strip().splitlines()[:8]]))
            said = (answer.stdout + answer.stderr).strip()
            failures.append(f"{lister[0]} fails on the node: {said}")
        if failures:
            mend = "The driver does not work there. Tell the site's staff."
            raise Failed("\n".join(failures), mend)
        mend = "If a module brings the driver's tools, add --prologue 'module load cuda'."
        return Finding("warning", f"{seen}, but no nvidia-smi or amd-smi can confirm it.", mend)
