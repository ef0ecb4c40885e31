"""Messages about remote kernels, between a notebook, the scheduler, a worker and such a kernel.

A remote kernel's link to its worker carries a line of JSON for each message.

A session is one notebook's use of one cluster. An instance is one process that serves it.
"""

import re
from dataclasses import dataclass, field
from typing import Any

from .jobs import Source
from .server import KernelReport
from .store import Place
from .wire import Message, Request

#: The `farewell` of a kernel that `SaveKernels` has told to leave.
GIVEN_BACK = "ended when its job was given back"

_CELL_KEY = re.compile(r"cell-([0-9a-f]{32})-\d+")


def ended_since(why: str) -> str:
    """The `farewell` of a kernel that `SaveKernels` has given that reason to end."""
    return f"ended, since {why}"


def cell_key(session: str, number: int) -> str:
    """The key of the task that stands for a running cell."""
    return f"cell-{session}-{number}"


def session_of(key: Any) -> str | None:
    """The reverse of `cell_key`. None for any other task."""
    found = _CELL_KEY.fullmatch(key) if isinstance(key, str) else None
    return found[1] if found else None


@dataclass(frozen=True)
class OpenCell(Message):
    """The argument of a cell's task, which starts the session's kernel if there is none."""

    notebook: str | None
    kernel_id: str | None  # Jupyter's


@dataclass(frozen=True)
class KernelReady(Message):
    """To the notebook: its cell has its turn, and this is where to send it."""

    op = "offload-kernel-ready"

    key: str
    instance: str
    host: str
    port: int
    secret: str
    job: str
    # The scheduler adds the rest.
    gpus: int = 0
    withheld: list[str] = field(default_factory=list)  # patterns of environment variables
    kept: list[str] = field(default_factory=list)  # and the exceptions to those
    places: list[Place] = field(default_factory=list)


@dataclass(frozen=True)
class KernelEnded(Message):
    """To the notebook. `cause` follows the words "The remote kernel"."""

    op = "offload-kernel-ended"

    session: str
    instance: str
    cause: str
    went_with_job: bool = False  # so a cell that was running is not to blame
    last_words: str = ""  # what it had printed but not yet sent


@dataclass(frozen=True)
class KernelsChanged(Message):
    """From a worker: all of its remote kernels."""

    op = "offload-kernels"

    kernels: list[KernelReport]


@dataclass(frozen=True)
class SaveKernels(Request[list[KernelReport]]):
    """To a worker, and from it to each kernel: save now. The answer has those that are left."""

    op = "offload_save_kernels"

    leave: bool = False  # then end, if nothing would be lost
    why: str | None = None  # interrupt its cell, save and end in any case. It follows "since"


@dataclass(frozen=True)
class Interrupted(Message):
    """From a worker to a kernel: a signal has been sent, which any thread may have taken."""

    op = "offload_interrupted"


@dataclass(frozen=True)
class KernelStart(Message):
    """From a worker, the first line to a kernel. The numbers are descriptors that it inherits."""

    secret: str
    listener: int
    stdout: int  # the reading ends of its own two streams
    stderr: int
    log: int
    certificate: str | None
    key: str | None
    scheduler: str
    lib: str  # the folder with the stand-in for `dask_offload`


@dataclass(frozen=True)
class KernelState(Message):
    """From a kernel to its worker, whenever it changes."""

    cell: str | None = None  # the key of the one that it is running
    requeued: str | None = None  # the key of the one that it has left to the next job
    uses_dask: bool = False
    variables: int = 0  # that the notebook does not have
    is_saving: bool = False  # some are yet to be written
    hold: str | None = None  # why it keeps its job
    unsavable: list[str] = field(default_factory=list)  # what would be lost with it, even so
    processes: list[str] = field(default_factory=list)  # the commands that cells have left at work
    farewell: str | None = None  # why it is about to end
    start_seconds: float = 0  # to start, import and restore
    gpu_memory: int | None = None
    sources: dict[str, Source] = field(default_factory=dict)  # of the user's modules
