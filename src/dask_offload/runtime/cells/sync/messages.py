"""What the two ends of a cell's exchange tell each other about variables. For both sides.

The notebook sends its own copy of this package to the cluster, so these need no version.
"""

from __future__ import annotations

from dataclasses import dataclass, field

from .names import Uses
from .object_table import Shipment
from .outline import Outline

# A cell's last value and its error travel as variables, under names that no variable can have.
VALUE = "the last value"
ERROR = "the error"
BARE_ERROR = "the bare error"  # for where the error holds something that cannot come home
EXTRAS = (VALUE, ERROR, BARE_ERROR)


@dataclass
class Request:
    """From the notebook: the variables that a cell may use, and how they have changed."""

    shipment: Shipment
    names: dict[str, int]  # each with its token
    remote: list[str]  # the variables that only the remote kernel has
    only_deleted: list[str]  # the cell only deletes these, so their values are not sent
    reach: list[int]  # every token that the cell can get at
    pinned: list[int]  # those that the notebook has other ways to
    submodules: list[str]
    tidy: Tidy
    bring: list[str] | None = None  # only these come back, whatever their size
    limit: int = 0  # the bytes of new variables, and of changes, that come home at once
    room: int = 2**62  # the bytes that the notebook's memory can take
    is_fetch: bool = False
    #: Those of `remote` to make anew around these anchors: from the store, or else from themselves.
    saved: dict[str, Remote] = field(default_factory=dict)
    is_declined: bool = False
    is_last: bool = False  # the other side is a rank, where nothing can stay
    needed: list[int] = field(default_factory=list)  # the notebook cannot let go of these
    left_out: list[str] = field(default_factory=list)  # module variables not to look at
    viewed: list[int] = field(default_factory=list)  # buffers that the cell must not resize

    def decline(self) -> None:
        """The notebook cannot apply the answer. So it keeps all its values, as under `-o`."""
        self.bring, self.is_fetch, self.is_declined = [], False, True


@dataclass
class Tidy:
    """From the notebook: names that it has deleted or bound anew, and the stand-ins that it has."""

    dropped: list[str]
    stand_ins: list[int]


@dataclass
class Trouble:
    """To the notebook, in place of running the cell: send it again, with this in mind."""

    missing: list[int] = field(default_factory=list)  # tokens that it no longer has
    failures: dict[int, str] = field(default_factory=dict)  # objects that it cannot load
    unreadable: dict[str, str] = field(default_factory=dict)  # variables that it cannot restore


@dataclass
class Remote:
    """A variable that stays in the remote kernel."""

    type: str
    size: int
    broken: str | None  # why it cannot be pickled
    left_out: bool  # by `-o`
    group: list[str]  # the other such variables that it shares objects with
    anchors: list[int]  # the objects in that group that the notebook has too
    uses: Uses  # of the code in it that the notebook does not have
    #: Names this state of the group, and so its file in the store. It ends in how many it holds.
    stamp: str = ""
    group_size: int = 0  # a save is read whole
    outline: Outline | None = None


@dataclass
class Answer:
    """To the notebook: what the cell has done."""

    shipment: Shipment
    names: dict[str, int] = field(default_factory=dict)
    deleted: list[str] = field(default_factory=list)
    remote: dict[str, Remote] = field(default_factory=dict)
    links: dict[int, list[int]] = field(default_factory=dict)
    link_uses: dict[int, Uses] = field(default_factory=dict)
    replaced: list[int] = field(default_factory=list)  # they changed, but not in a way we can apply
    discarded: list[int] = field(
        default_factory=list
    )  # they changed, and the notebook's value wins
    imports: dict[str, str] = field(default_factory=dict)  # of the names that `-o` leaves out
    forgotten: list[int] = field(default_factory=list)
    handed_over: list[int] = field(default_factory=list)  # of those: only the remote one counts now
    is_too_large: bool = False  # for the notebook's memory, so none of its changes are in it
    stuck: list[str] = field(default_factory=list)  # the paths to parts that could not come
    overlapping: list[str] = field(default_factory=list)
    hidden_copies: list[tuple[str, str]] = field(default_factory=list)
    kept_alive: list[int] = field(
        default_factory=list
    )  # new, and held there by more than variables
    pulled_home: dict[int, int] = field(
        default_factory=dict
    )  # bytes that came with a changed object
