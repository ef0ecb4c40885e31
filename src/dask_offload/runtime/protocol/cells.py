"""Messages about remote kernels, between a notebook, the scheduler, a launcher and such a kernel.

A remote kernel's link to its launcher carries a line of JSON for each message.

A session is one notebook's use of one pool. An instance is one process that serves it.
"""

from dataclasses import dataclass, field

from .jobs import Meeting, Rank, Source
from .server import KernelReport
from .store import Place
from .wire import Message, Request

#: The `farewell` of a kernel that `SaveKernels` has told to leave.
GIVEN_BACK = "ended when its job was given back"
#: Why a kernel ends whose notebook's connection has closed.
NOTEBOOK_GONE = "its notebook has gone"


def ended_since(why: str) -> str:
    """The `farewell` of a kernel that `SaveKernels` has given that reason to end."""
    return f"ended, since {why}"


@dataclass(frozen=True)
class QueueCell(Message):
    """From a notebook: ask for a lease, which lasts until `EndCell` or the connection's end."""

    session: str
    key: str  # the same for each try of one cell
    pool: str
    notebook: str | None
    kernel_id: str | None  # Jupyter's
    hash_seed: str | None = None  # the notebook's, where it is known
    is_background: bool = False  # once it runs, it outlasts the connection
    #: How many GPUs a new remote kernel is to see. None for its share's, and 0 to lead ranks.
    view: int | None = None
    ranks: int = 0


@dataclass(frozen=True)
class EndCell(Message):
    """From a notebook: its cell is over, or waits no longer."""

    session: str


@dataclass(frozen=True)
class HasKernel(Request[bool]):
    """From a notebook that attaches: whether that session's remote kernel is still there."""

    session: str


@dataclass(frozen=True)
class CellRefused(Message):
    """To the notebook: that cell will get no lease."""

    key: str
    why: str


@dataclass(frozen=True)
class RankAddress(Message):
    """Where a rank waits for the remote kernel that leads it."""

    host: str
    port: int
    secret: str


@dataclass(frozen=True)
class KernelReady(Message):
    """To the notebook: its cell has its lease, and this is where to send it."""

    key: str  # the scheduler fills in this, and the fields that have defaults
    instance: str
    host: str
    port: int
    secret: str
    job: str
    gpus: int = 0
    withheld: list[str] = field(default_factory=list)  # patterns of environment variables
    kept: list[str] = field(default_factory=list)  # and the exceptions to those
    places: list[Place] = field(default_factory=list)
    view: int | None = None
    seen: int = 0  # of the `gpus`, which are those of one node
    meeting: str = ""  # the key of that of its `ranks`
    ranks: list[RankAddress] = field(default_factory=list)


@dataclass(frozen=True)
class OpenKernel(Request[KernelReady]):
    """To a launcher: start that session's kernel, on this share of the job."""

    session: str
    share: int
    notebook: str | None
    kernel_id: str | None
    hash_seed: str | None = None
    shares: list[int] = field(default_factory=list)  # all whose memory and GPUs it may use
    devices: list[int] | None = None  # that it sees, if not its share's


@dataclass(frozen=True)
class OpenRank(Request[RankAddress]):
    """To a launcher: start a process for that rank of a cell."""

    session: str
    rank: Rank
    place: Meeting
    hash_seed: str | None


@dataclass(frozen=True)
class CloseRanks(Message):
    """To the launchers: end what is left of the ranks of that meeting."""

    key: str


@dataclass(frozen=True)
class RankEnded(Message):
    """From a launcher, and on to the remote kernel. With no `rank`, their meeting has failed."""

    session: str
    key: str
    rank: int | None
    cause: str
    last_words: str = ""


@dataclass(frozen=True)
class KernelEnded(Message):
    """To the notebook. `cause` follows the words "The remote kernel"."""

    session: str
    instance: str
    cause: str
    went_with_job: bool = False  # so a cell that was running is not to blame
    last_words: str = ""  # what it had printed but not yet sent
    is_requeued: bool = False  # it has left its cell to the next job
    give_up: str | None = None  # why that cell must not be tried again


@dataclass(frozen=True)
class KernelsChanged(Message):
    """From a launcher: all of its remote kernels, and the user's modules that they have."""

    kernels: list[KernelReport]
    sources: dict[str, Source]


@dataclass(frozen=True)
class SaveKernels(Request[list[KernelReport]]):
    """To a launcher, and from it to each kernel: save now. The answer has those that are left."""

    leave: bool = False  # then end, if nothing would be lost
    why: str | None = None  # interrupt its cell, save and end in any case. It follows "since"
    shares: list[int] | None = None  # only the kernels of these
    but: str = ""  # and not that of this session


@dataclass(frozen=True)
class Interrupted(Message):
    """From a launcher to a kernel: a signal has been sent, which any thread may have taken."""


@dataclass(frozen=True)
class KernelStart(Message):
    """From a launcher, the first line to a kernel. The numbers are descriptors that it inherits."""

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
    """From a kernel to its launcher, whenever it changes."""

    cell: str | None = None  # the key of the one that it is running
    is_requeued: bool = False  # it has left that one to the next job
    clients: list[str] = field(default_factory=list)  # the Dask clients that its cells have made
    variables: int = 0  # that the notebook does not have
    is_saving: bool = False  # some are yet to be written
    hold: str | None = None  # why it keeps its job
    unsavable: list[str] = field(default_factory=list)  # what would be lost with it, even so
    processes: list[str] = field(default_factory=list)  # the commands that cells have left at work
    farewell: str | None = None  # why it is about to end
    start_seconds: float = 0  # to start, import and restore
    gpu_memory: int | None = None
    sources: dict[str, Source] = field(default_factory=dict)  # of the user's modules
