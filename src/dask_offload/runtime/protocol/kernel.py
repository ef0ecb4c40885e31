"""Messages between a notebook's kernel and a cluster, on Dask's connections.

The answer to `Hello` tells the kernel the cluster's version. The cluster learns the kernel's from
each message.
"""

from dataclasses import dataclass
from typing import Any

from .wire import Message, Request

#: Some of a task's output: `(kind, text, details)`.
Piece = tuple[str, str, Any]

#: Some names, and their values in one pickle. Values that share an object go in one parcel.
Parcel = tuple[list[str], bytes]


@dataclass(frozen=True)
class Greeting(Message):
    """The cluster's Python, as `versions.this_side` describes it."""

    executable: str
    python: str
    distributed: str
    installer: str
    reloaded: bool  # some module has been reloaded since the cluster started


@dataclass(frozen=True)
class Hello(Request[Greeting]):
    """A kernel's first message. It is sent as to version 0, so it can never have a field."""

    op = "offload_hello"


@dataclass(frozen=True)
class ShareFolders(Request[None]):
    """The notebook's working folder, and its `sys.path` before and after its packages."""

    op = "offload_folders"

    working: str
    before: list[str]
    after: list[str]


@dataclass(frozen=True)
class GraphNote(Message):
    """Where a graph comes from. It travels inside Dask's own message that submits the graph."""

    folders: ShareFolders
    # The fields of `Origin` after `client`. Older clusters take no more than these four.
    origin: tuple[int, bool, str, tuple[tuple[str, int], ...]]


@dataclass(frozen=True)
class CellBegan(Message):
    """A cell has made its first call, so it is time to warn of stale code."""

    op = "offload-cell"

    cell: int


@dataclass(frozen=True)
class WaitForWorkers(Request[bool]):
    """Ask for `n` workers. The answer says whether they came within `patience` seconds."""

    op = "offload_wait_for_workers"

    n: int
    patience: float


@dataclass(frozen=True)
class Interrupt(Request[None]):
    """To every worker: stop the call that runs under this token."""

    op = "offload_interrupt"

    token: str


@dataclass(frozen=True)
class Output(Message):
    """To the kernel: what to show under that cell."""

    op = "offload-output"

    cell: int
    task: str
    pieces: list[Piece]


@dataclass(frozen=True)
class ModulesReloaded(Message):
    """To every kernel, as an event with `op` for its topic."""

    op = "offload-reloaded"

    modules: list[str]


@dataclass(frozen=True)
class RunCell(Message):
    """A `%%offload` cell. It travels pickled, as the argument of a task."""

    source: str
    filename: str
    inputs: list[Parcel]
    outputs: list[str] | None  # None for all that the cell assigns or changes
    modules: list[str]  # to import first


@dataclass(frozen=True)
class CellRan(Message):
    """The answer to `RunCell`: the variables that come back, and why the others do not."""

    parcels: list[Parcel]
    failures: dict[str, str]
    texts: dict[str, str]  # of the value or the error, in case that cannot travel


@dataclass(frozen=True)
class CellRefused(Message):
    """The answer to `RunCell` where inputs cannot be loaded: why, by name."""

    refused: dict[str, str]
