"""The files of one start of a cluster. Used by the server, the scheduler, the jobs and kernels."""

from __future__ import annotations

import contextlib
import json
import os
import stat
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from .pools import MAIN
from .protocol.store import Place
from .protocol.wire import Message, decode

if TYPE_CHECKING:
    from distributed.security import Security

#: Dask's own monitor raises on a host with MIG, or without device files. We read GPUs ourselves.
WITHOUT_NVML = {"distributed.diagnostics.nvml": False}

# In the start folder:
LAUNCH_FILE = "launch.json"
SCHEDULER_FILE = "scheduler.json"  # there once the scheduler listens
EXIT_FILE = "exit"  # why the scheduler ended, where it chose to
HEARTBEAT_FILE = "heartbeat"  # touched while the scheduler lives, for other hosts to see
CERTIFICATE_FILE = "tls.crt"
KEY_FILE = "tls.key"
SOCKETS_LINK = "sockets"  # there once the socket folder has had to move

# In the host-local socket folder:
CONTROL_SOCKET = "control"
CALL_SOCKET = "calls"
DASHBOARD_SOCKET = "dashboard"

HEARTBEAT_SECONDS = 5
WALLTIME_EXIT_CODE = 124  # of a Local job, as timeout(1) has it

#: Set by a start's scripts, to a sentence, where a line of the prologue has failed.
PROLOGUE_VARIABLE = "DASK_OFFLOAD_PROLOGUE_WARNING"
#: Set by a job's script, in a cluster that has pools.
POOL_VARIABLE = "DASK_OFFLOAD_POOL"


def close_to_others(folder: Path) -> None:
    """Its setgid bit stays, by which files in a project's folder count against that quota."""
    if (mode := stat.S_IMODE(folder.stat().st_mode)) & 0o777 != 0o700:
        folder.chmod(mode & stat.S_ISGID | 0o700)


def is_private(folder: Path) -> bool:
    """Whether this is a folder of the user's that nobody else can enter.

    Ask at each use of one under /tmp: once a cleaner has removed it, anyone can make it anew.
    """
    try:
        found = folder.lstat()
    except OSError:
        return False
    return stat.S_ISDIR(found.st_mode) and found.st_uid == os.getuid() and not found.st_mode & 0o77


def make_again(folder: Path) -> bool:
    """Make a private folder anew if it has vanished. Returns whether it is private now."""
    with contextlib.suppress(OSError):
        folder.mkdir(mode=0o700)
    return is_private(folder)


def current_sockets(start_folder: Path, first: str) -> Path:
    """A start's socket folder, which is `first` unless the scheduler has had to move it."""
    try:
        return (start_folder / SOCKETS_LINK).readlink()
    except OSError:
        return Path(first)


@dataclass(frozen=True)
class Launch(Message):
    """What the server tells the scheduler and the jobs of one start, in `launch.json`.

    It describes the jobs of the main pool, and holds one more of its kind for each other pool.
    """

    local: bool
    cores: int  # of each node, as are the memory and the GPUs
    memory: int | None
    workers: int  # of all nodes, each of which has as many
    gpus: int
    walltime: int | None
    resources: dict[str, float]
    interface: str | None
    scheduler_interface: str | None
    ports: list[int] | None
    tls: bool
    sockets: str
    stop_after: int | None
    cancel_command: list[str] | None  # ends every job of this start
    logs: str
    cancel_input: str = ""  # for that command
    nodes: int = 1
    threads: int | None = None  # of each worker, if not one a core
    withheld: list[str] = field(default_factory=list)  # patterns of variables that jobs do not get
    kept: list[str] = field(default_factory=list)  # and the exceptions to those
    places: list[Place] = field(default_factory=list)  # of the store
    # How a job's environment describes it:
    id_forms: list[str] = field(default_factory=list)  # its id is the first whose $names are set
    node_variable: str | None = None  # has the name of its node
    node_number_variable: str | None = None  # has that node's place in the job, from 0
    end_variable: str | None = None  # has its end, in seconds since the epoch
    memory_variables: dict[str, str] = field(default_factory=dict)  # MiB a "job", "core" or "gpu"
    may_only_count_gpus: bool = False  # so where no variable names them, others may use some
    pool: str = MAIN
    pools: dict[str, Launch] = field(default_factory=dict)

    @classmethod
    def read(cls, folder: Path) -> Launch:
        return decode(cls, json.loads((folder / LAUNCH_FILE).read_text()))

    @classmethod
    def of_this_job(cls, folder: Path) -> Launch:
        launch = cls.read(folder)
        return launch.pools.get(os.environ.get(POOL_VARIABLE, MAIN), launch)

    @property
    def all_pools(self) -> dict[str, Launch]:
        return {MAIN: self, **self.pools}

    @property
    def has_gpu(self) -> bool:
        return self.gpus > 0 or "GPU" in self.resources

    @property
    def node_workers(self) -> int:
        return self.workers // self.nodes

    def node_of(self, share: int) -> int:
        """Shares count from 0 within the job, one node after the other."""
        return share // self.node_workers

    def shares_on(self, node: int) -> range:
        return range(node * self.node_workers, (node + 1) * self.node_workers)

    @property
    def slots(self) -> int:
        """How many tasks a job runs at once."""
        cores = self.nodes * self.cores
        return self.workers * self.threads if self.threads else max(cores, self.workers)

    @property
    def protocol(self) -> str:
        return "tls" if self.tls else "tcp"

    def security(self, folder: Path) -> Security:
        """The TLS settings for this start's connections, from the key in its folder."""
        return mutual_tls(*self.tls_files(folder))

    def tls_files(self, folder: Path) -> tuple[str | None, str | None]:
        """The certificate and its key."""
        return (
            (str(folder / CERTIFICATE_FILE), str(folder / KEY_FILE)) if self.tls else (None, None)
        )


def mutual_tls(certificate: str | None, key: str | None) -> Security:
    """Every party shows the same certificate and trusts no other. Without one: plain TCP."""
    from .compat.messaging import GuardedSecurity

    roles = ("scheduler", "worker", "client")
    return GuardedSecurity(  # type: ignore[no-untyped-call]
        require_encryption=certificate is not None,
        tls_ca_file=certificate,
        **{f"tls_{role}_cert": certificate for role in roles},
        **{f"tls_{role}_key": key for role in roles},
    )
