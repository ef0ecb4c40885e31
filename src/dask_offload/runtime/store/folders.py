"""The store's folders: each belongs to one scheduler or one notebook.

Runs in those owners, in the jobs that write there, and in the server, which sweeps. Results go with
their scheduler. Variables stay for some days, unless their room is needed.
"""

from __future__ import annotations

import atexit
import contextlib
import errno
import os
import re
import shutil
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from ..launch import close_to_others
from ..protocol.store import Place
from ..wording import describe_bytes
from . import files, kept, owners
from .owners import OWNER_FILE, RESULTS, VARIABLES, Notebook, Owner

__all__ = ["OWNER_FILE", "RESULTS", "VARIABLES", "FreeSpace", "NoRoom", "OwnFolders"]

_OURS = re.compile(f"({RESULTS}|{VARIABLES})-[0-9a-f]{{32}}")  # nothing else is counted or removed


class NoRoom(Exception):
    """Values cannot be saved. Its text is the cause, with the setting that helps."""


class OwnFolders:
    """This process's folder in each of the store's places.

    They are removed as it exits, unless `is_kept` says otherwise then.
    """

    def __init__(self, name: str, kind: str, place: str, notebook: Notebook | None = None) -> None:
        self._name, self._owner = name, owners.this_process(kind, place, notebook or Notebook())
        self.folders: list[Path] = []
        self.is_kept: Callable[[], bool] = lambda: False
        atexit.register(self._at_exit)
        threading.Thread(target=self._beat, daemon=True, name="dask-offload-store").start()

    def make(self, places: Iterable[Place]) -> list[Place]:
        """Returns where jobs are to write. One that cannot be made here says why, in `trouble`."""
        made = []
        for place in places:
            folder, trouble = Path(place.folder, self._name), None
            try:
                self._make(folder)
            except OSError as error:
                trouble = why_unwritable(error, folder.parent)
            made.append(Place(str(folder), place.limit, trouble))
        return made

    def _make(self, folder: Path) -> None:
        for each in (folder.parent, folder):
            each.mkdir(mode=0o700, parents=True, exist_ok=True)
            if not _entries(each) and each.lstat().st_uid == os.getuid():  # made for the purpose
                close_to_others(each)
            files.check_private(each)
        if folder not in self.folders:
            self.folders.append(folder)
        owners.write(folder, self._owner)

    def _at_exit(self) -> None:
        if os.getpid() == self._owner.pid:  # and not a fork of it
            (self.leave if self.is_kept() else self.remove)()

    def leave(self) -> None:
        """For a later kernel to take."""
        while self.folders:
            with contextlib.suppress(OSError):
                owners.leave(self.folders.pop(), self._owner)

    def remove(self) -> None:
        while self.folders and os.getpid() == self._owner.pid:
            shutil.rmtree(self.folders.pop(), ignore_errors=True)

    def _beat(self) -> None:
        while True:
            time.sleep(owners.HEARTBEAT_SECONDS)
            for folder in self.folders:
                with contextlib.suppress(OSError):
                    os.utime(folder / OWNER_FILE)


def why_unwritable(error: OSError, store: Path) -> str:
    if error.errno in (errno.ENOSPC, errno.EDQUOT):
        full = "the disk is full" if error.errno == errno.ENOSPC else "your quota is used up"
        return f"{full} at {store}. Free some room, or set store_directory"
    return f"the store cannot be written ({files.why_unreadable(error)}). Set store_directory"


def _entries(folder: Path | str) -> list[os.DirEntry[str]]:
    try:
        with os.scandir(folder) as entries:
            return list(entries)
    except OSError:
        return []


def _folders_in(store: Path) -> list[Path]:
    return [Path(entry.path) for entry in _entries(store) if _OURS.fullmatch(entry.name)]


def sizes_in(folder: Path | str) -> Iterator[tuple[str, int]]:
    """The name and size of each value's file or draft. The links to one file share its size."""
    for entry in _entries(folder):
        with contextlib.suppress(OSError):
            if entry.name != OWNER_FILE and not entry.name.startswith(kept.NOTES):
                yield entry.name, entry.stat().st_size // max(entry.stat().st_nlink, 1)


def _is_picture(name: str) -> bool:
    return name.startswith(kept.PICTURE)


def _has_second_copies(folder: Path) -> bool:
    """Its pictures are the only ones where it is being attached, or its kernel's end is unknown."""
    return not any((folder / name).exists() for name in (kept.GONE, kept.REMOTES, kept.LOCK))


class FreeSpace:
    """The first of an owner's folders that this host sees, and what is left of its limit."""

    def __init__(self, places: list[Place]) -> None:
        """Raises NoRoom. The owner's file is the proof: a node may have its own folder there."""
        seen = (p for p in places if OWNER_FILE in (entry.name for entry in _entries(p.folder)))
        place = next((each for each in seen if not each.trouble), None)
        if place is None:
            where = " or ".join(str(Path(each.folder).parent) for each in places) or "a store"
            unseen = f"the job cannot see {where}. Set store_directory to a shared folder"
            raise NoRoom(next((each.trouble for each in places if each.trouble), unseen))
        self.folder, self._limit = Path(place.folder), place.limit
        everyone = _folders_in(self.folder.parent)
        self.left = place.limit - sum(size for each in everyone for _, size in sizes_in(each))
        self._lock = threading.Lock()
        self.cleared: list[str] = []  # the notebooks whose kept variables have made room

    def _spare(self) -> list[tuple[Path, Owner, list[tuple[str, int]]]]:
        """What is only kept in case: of notebooks that are gone, and then of the others."""
        gone, pictures = [], []
        for folder in _folders_in(self.folder.parent):
            owner, sizes = owners.read(folder), list(sizes_in(folder))
            with contextlib.suppress(OSError):
                if owner is None or owner.kind != VARIABLES or not sizes:
                    continue
                if owners.has_died(folder, owner):
                    if folder != self.folder and not owners.is_at_work(folder):
                        gone.append((owners.last_sign(folder), folder, owner, sizes))
                elif _has_second_copies(folder):
                    pictures.append((folder, owner, [s for s in sizes if _is_picture(s[0])]))
        return [each[1:] for each in sorted(gone, key=lambda each: each[0])] + pictures

    def clear(self, wanted: int) -> bool:
        """Delete what is spare, the oldest first, if that frees so many bytes."""
        spare = self._spare()
        if sum(size for _, _, sizes in spare for _, size in sizes) < wanted:
            return False
        for folder, owner, sizes in spare:
            if wanted <= 0:
                break
            if owners.has_died(folder, owners.read(folder)):
                shutil.rmtree(folder, ignore_errors=True)
                self.cleared.append(owner.notebook.path or "an earlier kernel")
            elif not _has_second_copies(folder):  # it has just been attached
                continue
            for name, size in sizes:
                with contextlib.suppress(OSError):
                    (folder / name).unlink()
                wanted, self.left = wanted - size, self.left + size
        return wanted <= 0

    def check(self, size: int) -> None:
        """Raises NoRoom."""
        if size > self.left and not self.clear(size - self.left):
            raise NoRoom(
                f"{describe_bytes(size)} do not fit in the store, which has "
                f"{describe_bytes(max(self.left, 0))} left of {describe_bytes(self._limit)}. "
                "Delete what you no longer need, or raise store_limit"
            )

    def take(self, size: int) -> None:
        """Raises NoRoom."""
        with self._lock:
            self.check(size)
            self.left -= size


def sweep(store: Path) -> list[tuple[Path, Owner]]:
    """Remove the folders that are no longer kept. Returns the others."""
    living = []
    with contextlib.suppress(OSError):
        files.check_private(store)
        for folder in _folders_in(store):
            with contextlib.suppress(OSError):
                if owners.has_expired(folder, owner := owners.read(folder)):
                    shutil.rmtree(folder)
                elif owner:
                    living.append((folder, owner))
                    owners.note_if_dead(folder, owner)
    return living
