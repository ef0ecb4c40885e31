"""What a notebook's folder in the store says, so that a later kernel can take it over.

Runs in notebooks and in remote kernels. The notebook keeps an inventory up to date, and a remote
kernel that outlives it writes a second. Each names saves of remote variables, and pictures, which
have the objects that were in the notebook.
"""

from __future__ import annotations

import json
from dataclasses import dataclass, field
from pathlib import Path

from ..protocol.wire import decode, encode
from . import files

#: The names of all but the pictures begin so. They are small, and count for nothing in the store.
NOTES = "kept."
NOTEBOOKS, REMOTES = f"{NOTES}json", f"{NOTES}remote.json"
GONE = f"{NOTES}gone"  # a remote kernel touches it for as long as it goes on alone
DEAD = f"{NOTES}dead-"  # and the owner, for hosts that cannot see its process
OUTPUT, LOCK = f"{NOTES}output", f"{NOTES}lock"
PICTURE = "kept_"

_FORMAT = 1


@dataclass
class Variable:
    """One that was remote has a `stamp`, and only its anchors in the picture."""

    type: str
    size: int
    cell: int | None = None  # that last changed it
    picture: str = ""
    missing: str | None = None  # why it is not kept
    #: The remote kernel's last cell could reach it, or in the notebook's inventory a background
    #: cell has changed it. So it stays kept once it has come home.
    is_cells: bool = False
    stamp: str = ""
    anchors: int = 0
    group: list[str] = field(default_factory=list)
    group_size: int = 0
    left_out: bool = False
    uses: dict[str, list[str]] = field(default_factory=dict)  # of the code in it
    picture_size: int = 0


@dataclass
class Cell:
    """One in the background that has not ended, or whose error no cell has raised."""

    count: int
    title: str
    names: list[str]  # that it may bind or change
    began: float | None = None
    error: list[str] = field(default_factory=list)  # its name and text


@dataclass
class Inventory:
    """`commits` counts the replies that the notebook had taken from that remote kernel."""

    instance: str = ""  # of the remote kernel, if there is one
    commits: int = 0
    variables: dict[str, Variable] = field(default_factory=dict)
    states: dict[str, str] = field(default_factory=dict)  # random ones to go on from, in base64
    cells: list[Cell] = field(default_factory=list)
    before_cell: int | None = None  # the pictures may lack the changes from that one on
    # Only the remote kernel's has these, of its last cell.
    last_cell: int | None = None
    deleted: list[str] = field(default_factory=list)
    handed_over: list[int] = field(default_factory=list)
    error: list[str] = field(default_factory=list)  # its name and text
    format: int = _FORMAT


def write(path: Path, inventory: Inventory) -> None:
    """Raises OSError."""
    files.write_text(path, json.dumps(encode(inventory)))


def read(path: Path) -> Inventory | None:
    """None where there is none. Raises OSError for one that cannot be used."""
    try:
        fields = json.loads(path.read_text())
        if fields["format"] > _FORMAT:
            raise OSError(f"{path} is of a later release of dask-offload")
        return decode(Inventory, fields)
    except FileNotFoundError:
        return None
    except (ValueError, KeyError, TypeError):
        raise OSError(f"{path} is torn") from None
