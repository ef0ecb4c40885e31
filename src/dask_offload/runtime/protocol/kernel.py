"""Messages between a notebook's kernel and a cluster, on Dask's connections.

Each side checks the other's version at `Hello`, so all later messages are between equals.
"""

from dataclasses import dataclass, field
from typing import Any

from .wire import Message, Request

#: Some of a task's output: `(kind, text, details)`.
Piece = tuple[str, str, Any]


@dataclass(frozen=True)
class Greeting(Message):
    """The cluster's Python, as `versions.this_side` describes it."""

    executable: str
    python: str
    distributed: str
    installer: str
    reloaded: bool  # some module has been reloaded since the cluster started
    has_gpus: bool = False  # as a resource of its workers
    #: The resources of each pool's workers, in a cluster that has pools.
    pools: dict[str, dict[str, float]] = field(default_factory=dict)


@dataclass(frozen=True)
class Hello(Request[Greeting]):
    """A kernel's first message. Its name and its `version` are the same in every release."""

    op = "offload_hello"

    version: int = field(default=0, kw_only=True)  # for a kernel that names none


@dataclass(frozen=True)
class ShareFolders(Request[None]):
    """The notebook's working folder, and its `sys.path` before and after its packages."""

    working: str
    before: list[str]
    after: list[str]


@dataclass(frozen=True)
class ShareCode(Request[None]):
    """The kernel's own copy of this package, for the scheduler to keep for its workers."""

    package: str
    packed: bytes


@dataclass(frozen=True)
class FetchCode(Request[bytes]):
    """From a worker: what a kernel has shared under that name."""

    package: str


@dataclass(frozen=True)
class GraphNote(Message):
    """Where a graph comes from. It travels inside Dask's own message that submits the graph."""

    folders: ShareFolders
    # The fields of `Origin` after `client`.
    origin: tuple[int, bool, str, tuple[tuple[str, int], ...]]


@dataclass(frozen=True)
class CellBegan(Message):
    """A cell has made its first call, so it is time to warn of stale code."""

    cell: int


@dataclass(frozen=True)
class WaitForWorkers(Request[bool]):
    """Ask for `n` workers. The answer says whether they came within `patience` seconds."""

    n: int
    patience: float
    plain: bool = False  # only those that take plain tasks


@dataclass(frozen=True)
class Interrupt(Request[None]):
    """To every worker: stop the call that runs under this token."""

    token: str


@dataclass(frozen=True)
class Output(Message):
    """To the kernel: what to show under that cell."""

    cell: int
    task: str
    pieces: list[Piece]


@dataclass(frozen=True)
class ModulesReloaded(Message):
    """To every kernel, as an event with `op` for its topic."""

    modules: list[str]
