"""The variables that the notebook lacks: in the store, lost, or unable to come home.

Runs in the user's kernel.
"""

from __future__ import annotations

import contextlib
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import psutil

from ...runtime.cells.remote.keeping import read_saved
from ...runtime.cells.sync.local_end import LocalEnd
from ...runtime.cells.sync.saving import CannotLoad
from ...runtime.cells.sync.whereabouts import Away
from ...runtime.compat.helpers import MEMORY_LIMIT
from ...runtime.protocol.store import Place
from ...runtime.store import files, kept, saves
from ...runtime.store.folders import VARIABLES, OwnFolders, sizes_in
from ...runtime.wording import describe_bytes
from ..waiting_line import Line
from . import interrupts, memory_limits, predecessors
from .spool import Spool

_QUIET_SECONDS = 1
_DRAW_SECONDS = 0.25


def room_in_memory() -> int:
    """The bytes that this kernel can still take, with a margin."""
    used = psutil.Process().memory_info()
    limited = *memory_limits.left_in_cgroups(), *memory_limits.left_by_ulimit(used)
    left = min(MEMORY_LIMIT - used.rss, psutil.virtual_memory().available, *limited)
    return max(0, int(0.9 * left))


class Absent:
    """For one cluster."""

    def __init__(self, local_end: LocalEnd, place: str, session: str) -> None:
        self._local_end, self._place, self._session = local_end, place, session
        self._cluster = place.partition("/")[0]
        self.is_kept: Callable[[], bool] = lambda: False  # asked as the kernel exits
        self._folders: OwnFolders | None = None
        self._stamps: set[str] = set()
        self._history: dict[str, set[str]] = {}  # each variable's stamps, since its last save
        self.places: list[Place] = []
        self.copies: dict[str, Sequence[bytes]] = {}  # saves that the store had no room for
        self.lost: dict[str, str] = {}  # the sentence for each name
        self.unloadable: dict[str, str] = {}  # why it did not load here when it was last tried

    def make_folders(self, places: list[Place]) -> list[Place]:
        name = f"{VARIABLES}-{self._session}"
        if self._folders is None:
            self._folders = OwnFolders(name, VARIABLES, self._place, predecessors.this_notebook())
            self._folders.is_kept = self.is_kept
        made = self._folders.make(places)
        self.places = [*made, *(p for p in self.places if p.folder not in {m.folder for m in made})]
        predecessors.note_session(self._session, self.places)
        return made

    def remove_notes(self, *names: str) -> None:
        """Of those that a remote kernel leaves for a notebook that is gone."""
        for place in self.places:
            for name in names:
                with contextlib.suppress(OSError):
                    Path(place.folder, name).unlink()

    def stored(self) -> set[str]:
        return {name for place in self.places for name, _ in sizes_in(place.folder)}

    def unsaved(self, announced: set[str]) -> list[str]:
        """What would be lost with the remote kernel."""
        saved = announced | self.stored() | {*self.copies}
        return [
            name
            for name, away in self._local_end.away.items()
            if away.is_loaded and (away.remote.broken or away.remote.stamp not in saved)
        ]

    def lose(self, names: Iterable[str], how: str) -> None:
        """`how` follows the words "was lost"."""
        for name in list(names):
            self.note_lost(name, self._local_end.away.pop(name).cell, how)

    def note_lost(self, name: str, cell: int | None, how: str) -> None:
        source = f", from cell [{cell}]," if cell else ""
        self.lost[name] = f"{name}{source} was lost {how}. Run the cells that make it again."

    def tidy(self, announced: set[str], *, drafts_too: bool = False) -> None:
        """Delete the saves that no variable refers to any more, also those that came late.

        One whose variable has changed stays until the next is whole, which takes pieces from it.
        """
        for name in (
            self.lost.keys() & {*self._local_end.away, *self._local_end.namespace}
            if self.lost
            else ()
        ):
            del self.lost[name]
        stamps = {away.remote.stamp for away in self._local_end.away.values()}
        for stamp in self.copies.keys() - stamps:
            del self.copies[stamp]
        earlier, self._history = self._history, {}
        for name, away in self._local_end.away.items():
            stamp = away.remote.stamp
            is_due = away.is_loaded and not (
                away.remote.broken or stamp in announced or stamp in self.copies
            )
            self._history[name] = {stamp, *(earlier.get(name, ()) if is_due else ())}
        stamps = stamps.union(*self._history.values())
        if drafts_too or self._stamps - stamps or announced - stamps:
            for place in self.places:
                for name, _ in sizes_in(place.folder):
                    is_kept = saves.save_of(name) in stamps
                    is_due = drafts_too if name.endswith(files.DRAFT) else not is_kept
                    if is_due and not name.startswith(kept.PICTURE):
                        with contextlib.suppress(OSError):
                            Path(place.folder, name).unlink()
        announced -= announced - stamps
        self._stamps = stamps

    def outdated(self) -> dict[str, list[str]]:
        """By variable, the saves that only wait for its next one."""
        stamps = {away.remote.stamp for away in self._local_end.away.values()}
        return {name: old for name, had in self._history.items() if (old := sorted(had - stamps))}

    def can_come(self, name: str) -> bool:
        away = self._local_end.away[name]
        return not away.remote.broken and _size_to_bring(away) <= room_in_memory()

    def make_room(self, name: str) -> bool:
        """Returns whether it can come. Its own packed copy must not be what keeps it from that."""
        remote = self._local_end.away[name].remote
        copy = self.copies.get(remote.stamp)
        if isinstance(copy, list) and not self.can_come(name):
            with contextlib.suppress(OSError):  # the error then says that it does not fit
                self.copies[remote.stamp] = Spool(copy)
        return self.can_come(name)

    def read_from_store(self, name: str) -> None:
        if not self.can_come(name):  # beside those that have just come
            return
        remote = self._local_end.away[name].remote
        try:
            copy = self.copies.get(remote.stamp)
            pieces = iter(copy) if copy else read_saved(self.places, remote.stamp)
            with contextlib.closing(_with_progress(pieces, name, remote.size)) as shown:
                self._local_end.restore(name, shown)
        except OSError as error:
            self.unloadable[name] = files.why_unreadable(error)
        except CannotLoad as error:
            self.unloadable[name] = str(error)

    def reasons(self) -> dict[str, str]:
        """For each name, why the notebook cannot use it."""
        return {**self.lost, **{name: self._reason(name) for name in self._local_end.away}}

    def where_saved(self, name: str) -> str:
        is_copy = self._local_end.away[name].remote.stamp in self.copies
        return "packed in this notebook's memory" if is_copy else "in the store"

    def _reason(self, name: str) -> str:
        away = self._local_end.away[name]
        remote = f"in the remote kernel on {self._cluster}"
        where = remote if away.is_loaded else self.where_saved(name)
        advice = "Use it in an offloaded cell."
        if away.remote.broken:
            return f"{name} is {where}, and cannot be pickled ({away.remote.broken}). {advice}"
        if not self.can_come(name):
            sizes = describe_bytes(_size_to_bring(away)), describe_bytes(room_in_memory())
            why = "its {} do not fit in the {} of memory that this notebook has left".format(*sizes)
            return f"{name} is {where}, since {why}. {advice}"
        if name in self.unloadable:
            source = f", from cell [{away.cell}]," if away.cell else ""
            return (
                f"{name}{source} is {where}, and cannot be loaded here ({self.unloadable[name]})."
            )
        return f"{name} is {where}. To bring it here, name it in this cell."


def _size_to_bring(away: Away) -> int:
    return away.remote.size if away.is_loaded else away.remote.group_size


def _with_progress(pieces: Iterator[Any], name: str, total: int) -> Any:
    line, done, due = Line(), 0, time.monotonic() + _QUIET_SECONDS
    try:
        for piece in pieces:
            if interrupts.take_pending():
                raise KeyboardInterrupt
            done = min(done + len(piece), total)
            if time.monotonic() > due:
                due = time.monotonic() + _DRAW_SECONDS
                doing = f"Reading {name} from the store"
                line.draw(f"{doing}: {describe_bytes(done)} of {describe_bytes(total)}", doing)
            yield piece
    finally:
        line.draw("", "")
