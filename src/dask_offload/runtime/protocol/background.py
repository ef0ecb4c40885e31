"""Messages about cells in the background, between a notebook, the scheduler and a server.

A queue is one notebook's cells on one pool. Its id is that of the notebook's session there.
"""

from dataclasses import dataclass
from typing import Literal

from .wire import Message, Request

#: How a cell has ended. With `ended`, it had no notebook, and more is not known.
Outcome = Literal["completed", "failed", "cancelled", "ended"]

_LONGEST_ERROR = 300


@dataclass(frozen=True)
class CellReport:
    """One cell. Records store it, so new fields need defaults."""

    id: str
    queue: str
    kernel: str  # the remote kernel's id: the queue's, unless the cell was attached
    number: int
    title: str
    sent: float
    began: float | None = None  # by which a kernel that attaches names the same cell
    behind: int | None = None  # the number of the cell that it waits for
    notebook: str | None = None
    kernel_id: str | None = None  # Jupyter's, as is the next
    cell_id: str | None = None
    is_alone: bool = False  # its notebook's kernel has gone
    ended: float | None = None
    outcome: str | None = None
    error: str | None = None


def outcome_of(name: str, text: str) -> tuple[Outcome, str | None]:
    """The `outcome` and the `error` of a cell that has raised that."""
    if name == "KeyboardInterrupt":
        return "cancelled", None
    line = text.strip().partition("\n")[0]
    line = line if name == "OffloadError" else ": ".join(filter(None, [name, line]))
    return "failed", sendable(line[:_LONGEST_ERROR] + "…" * (len(line) > _LONGEST_ERROR))


def sendable(text: str) -> str:
    """A path may not be UTF-8, and Dask's connections take nothing else."""
    return text.encode(errors="replace").decode()


@dataclass(frozen=True)
class CellsChanged(Message):
    """From a notebook: news of these. They are its own for as long as its connection lasts."""

    cells: list[CellReport]


@dataclass(frozen=True)
class CancelCells(Message):
    """A server's call, which goes on to the notebook: interrupt all the cells of that queue."""

    queue: str


@dataclass(frozen=True)
class JobsTime(Request[float | None]):
    """From a notebook: the seconds that are left to that job, if it has a walltime."""

    job: str
