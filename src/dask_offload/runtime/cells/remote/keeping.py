"""Where saved variables are kept: in the store or, where that has no room, in the notebook.

Runs in the remote kernel. The notebook keeps the same pieces in its memory that a file would have.
"""

from __future__ import annotations

import contextlib
import itertools
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import Any

from ...protocol.store import Place
from ...store import kept, owners, saves
from ...store.folders import FreeSpace, NoRoom, sizes_in, why_unwritable
from ...wording import describe_bytes, names_in_words
from ..channel import Channel
from ..dialogue import Note, Piece, Recall, Saved, Welcome
from ..sync.memory import digest
from .inbox import Inbox

Pieces = Callable[[], Iterator[Any]]

_HEADROOM = 2**30
_MOST_OPEN = 64  # drafts that wait for the disk
_LOOK_SHARE = 0.05  # of a run of saves, for measuring what others have put in the store


def read_saved(places: list[Place], stamp: str) -> Iterator[Any]:
    """The pieces of a saved group, from whichever of a notebook's folders has it."""
    paths = [Path(place.folder, stamp) for place in places]
    return saves.read(next((path for path in paths if path.exists()), paths[0]))


class _Outdated:
    """The saves that variables had before they changed. Each stays until theirs are whole again."""

    def __init__(self, stamps: dict[str, list[str]]) -> None:
        self._stamps, self._lock = dict(stamps), threading.Lock()
        self._waiting = Counter(stamp for each in stamps.values() for stamp in each)

    def of(self, names: Iterable[str]) -> set[str]:
        return {stamp for name in names for stamp in self._stamps.get(name, ())}

    def size_in(self, folder: Path) -> int:
        found = sizes_in(folder) if self._stamps else ()
        return sum(size for name, size in found if self._waiting[saves.save_of(name)])

    def remove(self, folder: Path, names: Iterable[str] | None = None) -> bool:
        """Those that only these variables had, or all. Returns whether there were any."""
        with self._lock:
            names = list(self._stamps if names is None else names)
            stamps = [stamp for name in names for stamp in self._stamps.pop(name, ())]
            self._waiting.subtract(stamps)
            for stamp in {stamp for stamp in stamps if not self._waiting[stamp]}:
                saves.remove(folder / stamp)
        return bool(stamps)


class Keeping:
    """Tells the user of each variable that does not go to the store."""

    def __init__(self, welcome: Welcome, inbox: Inbox, channel: Channel) -> None:
        self._places, self._at_home = welcome.places, welcome.at_home
        self._inbox, self._channel = inbox, channel
        self._publisher = ThreadPoolExecutor(1, "offload")  # since a pause need not wait for a disk
        self._failed: dict[str, str] = {}  # why the disk did not take a finished draft, by stamp
        self._said: dict[str, str | None] = {}  # by name: the stamp that fits nowhere, if any
        self._outdated = _Outdated({})
        self._open: set[Future[bool]] = set()  # each has a file open
        self._room: FreeSpace | None = None
        self._measure_at = 0.0
        self._is_alone = False
        self.room_at_home = 0

    def folder(self) -> Path:
        """Raises NoRoom."""
        return FreeSpace(self._places).folder

    def go_on_alone(self) -> Path:
        """With no notebook to take copies, the store's limit gives way. Raises NoRoom."""
        self._is_alone, self.room_at_home, self._room = True, 0, None
        return self.folder()

    def make_room(self) -> None:
        """On a disk that is full: delete one thing that is spare."""
        with contextlib.suppress(NoRoom):
            FreeSpace(self._places).clear(1)

    def keep_showing_life(self) -> None:
        """On a thread, from when the notebook has gone."""
        with contextlib.suppress(NoRoom, OSError):
            sign = self.folder() / kept.GONE
            while True:
                sign.touch(mode=0o600)
                time.sleep(owners.HEARTBEAT_SECONDS)

    def note_outdated(self, stamps: dict[str, list[str]]) -> None:
        """By variable. The notebook has no more use for these."""
        self._outdated, self._room = _Outdated(stamps), None

    def keep(self, stamp: str, names: list[str], size: int, pieces: Pieces) -> Future[bool]:
        """Raises NoRoom. The future says whether it is kept. If not, call this again."""
        try:
            draft = self._write_draft(stamp, names, size, pieces)
        except NoRoom as error:
            if not self._fits_at_home(stamp, names, size, self.room_at_home, error):
                raise
            self._send_home(stamp, pieces)
            self.room_at_home -= size
            return self._publisher.submit(lambda: True)
        publishing = self._publisher.submit(self._publish, draft, names, self._outdated)
        self._open.add(publishing)
        publishing.add_done_callback(self._open.discard)
        return publishing

    def foretell(self, groups: dict[str, list[str]], size_of: Callable[[list[str]], int]) -> None:
        """Say now what will not fit in the store."""
        room, room_at_home = None, self.room_at_home
        for stamp, names in groups.items():
            size = size_of(names)
            try:
                if room is None:
                    room = FreeSpace(self._places)
                    room.left += self._outdated.size_in(room.folder)
                room.take(size)
            except NoRoom as error:
                room_at_home -= size * self._fits_at_home(stamp, names, size, room_at_home, error)
        if room:
            self._tell_of_clearing(room)

    def _tell_of_clearing(self, room: FreeSpace) -> None:
        while room.cleared:
            whose = room.cleared.pop()
            self._channel.send(Note(f"To make room, what was kept of {whose} has been deleted."))

    def read(self, stamp: str) -> Iterator[Any]:
        if stamp not in self._at_home:
            yield from read_saved(self._places, stamp)
            return
        for number in itertools.count():
            self._channel.send(Recall(stamp, number))
            if (data := self._inbox.pieces.get().data) is None:
                return
            yield data

    def _free_space(self, size: int) -> FreeSpace:
        """Measuring takes a look at every file, which a run of small saves must not repeat."""
        began = time.monotonic()
        if self._room is None or size > self._room.left or began > self._measure_at:
            self._room = FreeSpace(self._places)
            if self._is_alone:
                self._room.left = max(self._room.left, size + _HEADROOM)
            self._measure_at = began + (time.monotonic() - began) / _LOOK_SHARE
        return self._room

    def _write_draft(self, stamp: str, names: list[str], size: int, pieces: Pieces) -> saves.Draft:
        why, room = self._failed.pop(stamp, None), self._free_space(size)
        try:
            if why:
                raise NoRoom(why)
            if not (earlier := [room.folder / each for each in self._outdated.of(names)]):
                room.check(size)
            try:
                draft = saves.Draft(room.folder / stamp, max(min(size, room.left), 0))
                draft.write(pieces(), digest, earlier, room.check if earlier else lambda _: None)
                if len(self._open) >= _MOST_OPEN:
                    draft.close()
            except OSError as error:
                raise NoRoom(why_unwritable(error, room.folder.parent)) from None
        except NoRoom:
            is_disk = size <= room.left
            if not (self._outdated.remove(room.folder) or (is_disk and room.clear(max(size, 1)))):
                raise
            self._room = None
            return self._write_draft(stamp, names, size, pieces)
        finally:
            self._tell_of_clearing(room)
        room.left -= draft.written
        return draft

    def _publish(self, draft: saves.Draft, names: list[str], outdated: _Outdated) -> bool:
        """A network file system may report a full quota only now."""
        try:
            draft.publish()
        except OSError as error:
            self._failed[draft.path.name] = why_unwritable(error, draft.path.parents[1])
            return False
        outdated.remove(draft.path.parent, names)
        self._channel.send(Saved(draft.path.name))
        return True

    def _send_home(self, stamp: str, pieces: Pieces) -> None:
        is_whole = False
        try:
            for piece in pieces():
                self._channel.send(Piece(bytes(piece)))
            is_whole = True
        finally:
            self._channel.send(Saved(stamp, is_at_home=True) if is_whole else Piece(None))

    def _fits_at_home(
        self, stamp: str, names: list[str], size: int, room: int, why: NoRoom
    ) -> bool:
        """It says so once for a variable that does, and after each change for one that does not."""
        fits = size <= room
        news = dict.fromkeys(names, None if fits else stamp)
        if not news.items() <= self._said.items():
            self._said |= news
            way = "A copy comes home instead, to this notebook's memory."
            if not fits:
                way = (
                    f"This notebook has only {describe_bytes(max(room, 0))} of memory left for a "
                    "copy. So the job is kept, but no longer than its walltime or stop_after."
                )
            self._channel.send(Note(f"{names_in_words(names)} cannot be saved: {why}. {way}"))
        return fits
