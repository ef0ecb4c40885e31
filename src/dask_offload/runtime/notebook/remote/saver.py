"""Save the variables that only the remote kernel has, between cells. Runs there."""

from __future__ import annotations

import functools
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import Any

from ...protocol.store import Place
from ...store import files
from ...store.folders import NoRoom, Room, why_unwritable
from ...wording import names_in_words
from ..sync.far import Far
from ..sync.form import reason

#: How long a value that cannot be pickled keeps its job, from the end of the last cell.
UNSAVABLE_SECONDS = 300
_RETRY_SECONDS = 10


class _Abandoned(Exception):
    """A cell has come, and a save that went on would mix two states."""


def read_saved(places: list[Place], stamp: str) -> Iterator[Any]:
    """The pieces of a saved group, from whichever of a notebook's folders has it."""
    paths = [Path(place.folder, stamp) for place in places]
    return files.read(next((path for path in paths if path.exists()), paths[0]))


class Saver:
    """`is_wanted` says that the notebook has sent something. `on_saved` is called on a thread."""

    def __init__(
        self,
        far: Far,
        places: list[Place],
        is_wanted: Callable[[], bool],
        on_saved: Callable[[str | None], object],
    ) -> None:
        self._far, self._places, self._is_wanted, self._on_saved = far, places, is_wanted, on_saved
        self._publisher = ThreadPoolExecutor(1, "offload")  # since nothing may wait for a disk
        self._publishing: dict[str, tuple[bytes, Future[Path]]] = {}
        self._refused: dict[str, tuple[str, float]] = {}  # why, and when, by stamp
        self._unsavable: dict[str, str] = {}
        self.last_cell = time.monotonic()
        self.has_callbacks = False  # of widgets

    def due(self) -> dict[str, list[str]]:
        """The groups to write now."""
        self._collect()
        recently = time.monotonic() - _RETRY_SECONDS
        waiting = {stamp for stamp, (_, at) in self._refused.items() if at > recently}
        passed = waiting | self._publishing.keys() | self._unsavable.keys()
        return {stamp: names for stamp, names in self._far.unsaved().items() if stamp not in passed}

    @property
    def is_saving(self) -> bool:
        return bool(self.due().keys() - self._refused.keys() or self._publishing)

    def save(self, *, to_the_end: bool = False) -> None:
        """Write what is due, unless a cell comes first."""
        for stamp, names in self.due().items():
            try:
                self._write(stamp, names, to_the_end)
            except _Abandoned:
                return
            except NoRoom as error:
                self._refused[stamp] = str(error), time.monotonic()
            except Exception as error:  # such as a GPU whose context is broken
                self._unsavable[stamp] = reason(error)
        if to_the_end:
            self._publisher.submit(int).result()
            self._collect()

    def _write(self, stamp: str, names: list[str], to_the_end: bool) -> None:
        def pieces() -> Iterator[Any]:
            for piece in picture.pieces():
                if self._is_wanted() and not to_the_end:
                    raise _Abandoned
                yield piece

        if self._is_wanted() and not to_the_end:
            raise _Abandoned
        room, picture = Room(self._places), self._far.picture(names)
        if picture.broken:
            raise RuntimeError(picture.broken)
        room.take(picture.size)
        try:
            draft = files.write_draft(room.folder / stamp, pieces(), picture.size)
        except OSError as error:
            raise NoRoom(why_unwritable(error, room.folder.parent)) from None
        published = self._publisher.submit(files.publish, draft)
        self._publishing[stamp] = picture.digest(), published
        published.add_done_callback(functools.partial(self._announce, stamp))

    def _announce(self, stamp: str, published: Future[Path]) -> None:
        self._on_saved(None if published.exception() else stamp)

    def _collect(self) -> None:
        live = self._far.unsaved()
        for stamp, (digest, published) in list(self._publishing.items()):
            if published.done():
                del self._publishing[stamp]
                if isinstance(error := published.exception(), OSError):
                    why = why_unwritable(error, Path(self._places[0].folder).parent)
                    self._refused[stamp] = why, time.monotonic()
                elif stamp in live:
                    self._far.held.saved[stamp] = digest
                    del live[stamp]
                else:  # a cell has changed the group meanwhile
                    published.result().unlink(missing_ok=True)
        self._refused = {stamp: why for stamp, why in self._refused.items() if stamp in live}
        self._unsavable = {stamp: why for stamp, why in self._unsavable.items() if stamp in live}

    def _unpicklable(self) -> list[str]:
        unsaved, held = self._far.unsaved(), self._far.held
        names = [name for name, own in held.own.items() if own.remote.broken]
        names += [name for stamp in self._unsavable for name in unsaved[stamp]]
        names += [f"a {type(hold.obj).__name__} inside a variable" for hold in held.stand_ins]
        return names + ["a widget's callback"] * self.has_callbacks

    def unsavable(self) -> list[str]:
        """What would be lost with this process, though it saved all that it can."""
        self._collect()
        unsaved = self._far.unsaved()
        return sorted({*self._unpicklable(), *(n for each in self._refused for n in unsaved[each])})

    def hold(self) -> str | None:
        """Why this process should keep its job, in words for the card."""
        self._collect()
        for stamp, (why, _) in self._refused.items():
            return f"{names_in_words(self._far.unsaved()[stamp])} cannot be saved: {why}"
        names = self._unpicklable()
        if names and time.monotonic() < self.last_cell + UNSAVABLE_SECONDS:
            return (
                f"{names_in_words({*names})} cannot be pickled, and will go with the job after "
                f"{UNSAVABLE_SECONDS // 60} idle minutes"
            )
        return None
