"""Where saved variables are kept: in the store or, where that has no room, in the notebook.

Runs in the remote kernel. The notebook keeps the same pieces in its memory that a file would have.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import Any

from ...protocol.store import Place
from ...store import files
from ...store.folders import FreeSpace, NoRoom, why_unwritable
from ...wording import describe_bytes, names_in_words
from ..channel import Channel
from ..dialogue import Note, Piece, Recall, Saved, Welcome
from .inbox import Inbox

Pieces = Callable[[], Iterator[Any]]


def read_saved(places: list[Place], stamp: str) -> Iterator[Any]:
    """The pieces of a saved group, from whichever of a notebook's folders has it."""
    paths = [Path(place.folder, stamp) for place in places]
    return files.read(next((path for path in paths if path.exists()), paths[0]))


class Keeping:
    """Tells the user of each variable that does not go to the store."""

    def __init__(self, welcome: Welcome, inbox: Inbox, channel: Channel) -> None:
        self._places, self._at_home = welcome.places, welcome.at_home
        self._inbox, self._channel = inbox, channel
        self._publisher = ThreadPoolExecutor(1, "offload")  # since a pause need not wait for a disk
        self._failed: dict[str, str] = {}  # why the disk did not take a finished draft, by stamp
        self._said: dict[str, str | None] = {}  # by name: the stamp that fits nowhere, if any
        self.room_at_home = 0

    def keep(self, stamp: str, names: list[str], size: int, pieces: Pieces) -> Future[bool]:
        """Raises NoRoom. The future says whether it is kept. If not, call this again."""
        try:
            draft = self._write_draft(stamp, size, pieces)
        except NoRoom as error:
            if not self._fits_at_home(stamp, names, size, self.room_at_home, error):
                raise
            self._send_home(stamp, pieces)
            self.room_at_home -= size
            return self._publisher.submit(lambda: True)
        return self._publisher.submit(self._publish, stamp, draft)

    def foretell(self, groups: dict[str, list[str]], size_of: Callable[[list[str]], int]) -> None:
        """Say now what will not fit in the store."""
        room, room_at_home = None, self.room_at_home
        for stamp, names in groups.items():
            size = size_of(names)
            try:
                (room := room or FreeSpace(self._places)).take(size)
            except NoRoom as error:
                room_at_home -= size * self._fits_at_home(stamp, names, size, room_at_home, error)

    def read(self, stamp: str) -> Iterator[Any]:
        if stamp not in self._at_home:
            yield from read_saved(self._places, stamp)
            return
        for number in itertools.count():
            self._channel.send(Recall(stamp, number))
            if (data := self._inbox.pieces.get().data) is None:
                return
            yield data

    def _write_draft(self, stamp: str, size: int, pieces: Pieces) -> Path:
        if why := self._failed.pop(stamp, None):
            raise NoRoom(why)
        room = FreeSpace(self._places)
        room.take(size)
        try:
            return files.write_draft(room.folder / stamp, pieces(), size)
        except OSError as error:
            raise NoRoom(why_unwritable(error, room.folder.parent)) from None

    def _publish(self, stamp: str, draft: Path) -> bool:
        """A network file system may report a full quota only now."""
        try:
            files.publish(draft)
        except OSError as error:
            self._failed[stamp] = why_unwritable(error, draft.parents[1])
            return False
        self._channel.send(Saved(stamp))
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
