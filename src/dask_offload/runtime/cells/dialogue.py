"""What a notebook and its remote kernel say to each other. Runs in both.

Both run the notebook's copy of this package, so these need no version. A cell goes:

    Run, chunks, End      ->
                          <-  Trouble, or Withdrawn, or else:
                          <-  Started
    Go                    ->
                          <-  what the cell shows, Finished
                          <-  Reply, chunks, End
    Commit                ->
                          <-  Committed, where variables have stayed

`Stop` ends a transfer early. After one on the way home, `Again` asks for the reply anew. After
`Trouble` comes another `Run`, or else `GiveUp`. `Needed` or `Decline`, in place of `Commit`, asks
for another reply.
"""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

from ..protocol.cells import RankAddress
from ..protocol.store import Place
from .sync.messages import Answer, Remote, Request
from .sync.names import Uses


@dataclass
class Welcome:
    """The notebook's first message."""

    withheld: list[str]
    kept: list[str]
    places: list[Place]  # its own folders in the store
    at_home: set[str]  # the stamps of the saves that it has in its memory
    instance: str = ""
    only_leads: bool = False  # it has left the job's GPUs to the ranks


@dataclass
class Replay:
    """Goes with a `%%offload --setup` cell that is run again."""

    folder: str
    number: int
    inputs: dict[str, str] = field(default_factory=dict)  # their names, by those they travel under
    devices: list[str] = field(default_factory=list)
    #: The names with a value that cannot travel, and whether that is all of it or some parts.
    own: dict[str, bool] = field(default_factory=dict)
    in_modules: set[str] = field(default_factory=set)  # the module variables that it has changed
    registers: set[tuple[str, str]] = field(default_factory=set)  # it or a later one, for inputs


@dataclass
class Ranks:
    """Goes with a cell that runs in several processes, which wait for the remote kernel."""

    key: str
    addresses: list[RankAddress]
    entry: bytes  # the code that they are to run
    sure: set[str]  # the variables that the cell cannot do without
    read: set[str]  # and those that it may read
    uneven: dict[str, str]  # the `Finished.marks` of earlier cells


@dataclass
class Code:
    """A cell, as IPython has turned it into Python."""

    source: str
    filename: str
    count: int
    is_quiet: bool  # it ends in a semicolon
    parent: dict[str, Any]  # the header of Jupyter's request, by which widgets catch output
    counts: dict[str, int]  # of the cells that functions come from, by file name
    absent: dict[str, str]  # why the notebook's other variables are not there
    devices: list[str] | None = None  # the names that are each side's own. None for no change
    replay: Replay | None = None
    is_background: bool = False
    ranks: Ranks | None = None
    is_rank: bool = False  # it has come to one of them


@dataclass
class CommMessage:
    """One of Jupyter's messages between a widget and the browser."""

    kind: str
    comm: str
    content: dict[str, Any]
    metadata: Any = None
    buffers: list[bytes] = field(default_factory=list)


@dataclass
class Run:
    """With neither `code` nor `event`, it only fetches variables."""

    request: Request
    settings: dict[str, bytes]
    key: str | None  # of the task that stands for it
    code: Code | None
    event: CommMessage | None
    save_first: bool


@dataclass
class End:
    """No more chunks follow."""

    is_whole: bool = True


class Stop:
    """The user has interrupted."""


class Interrupt:
    """For a rank, whose cell is to be interrupted."""


class GiveUp:
    """The request that had `Trouble` does not come again."""


@dataclass
class Leave:
    """Save what can be saved, and end. Without `force`, a loss is answered with `NotRestarted`."""

    force: bool


@dataclass
class NotRestarted:
    """What would be lost."""

    losses: list[str]


class Withdrawn:
    """The request was stopped before anything ran."""


class Started:
    """The request is loaded, and a signal now interrupts the cell."""


class Go:
    """No code runs before this, so the notebook knows whether a lost cell may have begun."""


class Heard:
    """The cell is running Python, so it has had the chance to act on an interrupt."""


class Requeued:
    """The cell is for the next job: it has raised Requeue, or it came as this one was ending."""


@dataclass
class Finished:
    """The user's code has ended. `error` is the name and text of what it raised."""

    error: tuple[str, str] | None = None
    notes: list[str] = field(default_factory=list)
    callbacks: Uses | None = None  # of the user's code that widgets there may call
    failure: str | None = None  # why it counts as failed, whatever its code did
    #: A rank's, of all its variables. For the notebook, rank 0's of those that differed.
    marks: dict[str, str] = field(default_factory=dict)


@dataclass
class Reply:
    """What the cell has done."""

    answer: Answer
    settings: dict[str, bytes]
    notes: list[str]


@dataclass
class Again:
    """Send the reply with no new variable, unless even that is over `most` bytes."""

    most: int = 2**62


@dataclass
class Keep:
    """The notebook cannot load these variables. It is answered with `Kept`."""

    names: list[str]
    tokens: list[int]


@dataclass
class Kept:
    """All the cell's variables that stay."""

    remote: dict[str, Remote]


class Decline:
    """The notebook cannot apply the reply. It is answered with one that changes nothing there."""


@dataclass
class Needed:
    """The notebook cannot let go of these objects. It is answered with another reply."""

    tokens: list[int]


@dataclass
class Commit:
    """The notebook has loaded the reply."""

    room: int | None  # where variables have stayed: the bytes that its memory can take
    outdated: dict[str, list[str]]  # by variable, the stamps of the saves that its next replaces


class Committed:
    """All has been said of the variables that stay."""


@dataclass
class Progress:
    """What a cell waits for, and how far that is in bytes."""

    doing: str
    done: int = 0
    total: int = 0


@dataclass
class Piece:
    """Of a save that the notebook keeps. None ends one that is read, or drops one half written."""

    data: bytes | None


@dataclass
class Saved:
    """A group of variables is in the store, or else in the pieces that have just come."""

    stamp: str
    is_at_home: bool = False


@dataclass
class Recall:
    """Asks the notebook for a `Piece`."""

    stamp: str
    number: int


@dataclass
class Note:
    """A line of our own for the user."""

    text: str


@dataclass
class Text:
    """What was written to `stdout` or `stderr`."""

    stream: str
    text: str


@dataclass
class Logged:
    """The fields of a log record, for the notebook's handlers."""

    fields: dict[str, Any]


@dataclass
class Display:
    """Rich output. `kind` is `display`, `update` or `result`."""

    kind: str
    data: dict[str, Any]
    metadata: dict[str, Any] | None = None
    transient: dict[str, Any] | None = None


@dataclass
class Magic:
    """A line magic for the notebook to run."""

    name: str
    line: str


@dataclass
class Clear:
    """`clear_output`."""

    wait: bool


@dataclass
class Traceback:
    """An error, as IPython has formatted it."""

    name: str
    text: str
    lines: list[str]


@dataclass
class Prompt:
    """`input` or `getpass`. It is answered with `Typed`."""

    text: str
    is_password: bool


@dataclass
class Typed:
    """The user's line, or else the name and text of the error that the prompt raised."""

    line: str = ""
    error: tuple[str, str] | None = None
