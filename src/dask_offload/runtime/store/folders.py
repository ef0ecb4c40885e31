"""The store's folders: each belongs to one scheduler or one notebook, and goes with its owner.

Runs in those owners, in the jobs that write there, and in the server, which sweeps.
"""

from __future__ import annotations

import atexit
import contextlib
import errno
import json
import os
import re
import shutil
import socket
import threading
import time
from collections.abc import Iterable, Iterator
from dataclasses import asdict, dataclass
from pathlib import Path

import psutil

from ..launch import close_to_others
from ..locks import started_at
from ..protocol.store import Place
from ..wording import describe_bytes
from . import files

OWNER_FILE = "owner.json"
RESULTS, VARIABLES = "results", "variables"

_OURS = re.compile(f"({RESULTS}|{VARIABLES})-[0-9a-f]{{32}}")  # nothing else is counted or removed
_FORMAT = 1
_HEARTBEAT_SECONDS = 300
_SILENT_SECONDS = 24 * 3600  # after which an owner on another host counts as dead


class NoRoom(Exception):
    """Values cannot be saved. Its text is the cause, with the setting that helps."""


@dataclass(frozen=True)
class Owner:
    """The process whose values a folder holds."""

    kind: str  # RESULTS or VARIABLES
    cluster: str
    host: str
    pid: int
    started: float  # seconds after the host did, which a change of the clock leaves alone
    format: int = _FORMAT


def _this_host() -> str:
    """Containers may share a name, but not their numbers for processes."""
    with contextlib.suppress(OSError):
        return f"{socket.gethostname()} {Path('/proc/self/ns/pid').readlink()}"
    return socket.gethostname()


class OwnFolders:
    """This process's folder in each of the store's places. They are removed as it exits."""

    def __init__(self, name: str, kind: str, cluster: str) -> None:
        self._name, self._pid = name, os.getpid()
        self._owner = Owner(kind, cluster, _this_host(), self._pid, started_at(psutil.Process()))
        self.folders: list[Path] = []
        atexit.register(self.remove)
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
        if _owner_of(folder) != self._owner:
            (folder / OWNER_FILE).touch(mode=0o600)
            (folder / OWNER_FILE).write_text(json.dumps(asdict(self._owner)))

    def remove(self) -> None:
        if os.getpid() == self._pid:  # and not a fork of it
            for folder in self.folders:
                shutil.rmtree(folder, ignore_errors=True)

    def _beat(self) -> None:
        while True:
            time.sleep(_HEARTBEAT_SECONDS)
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
            if entry.name != OWNER_FILE:
                yield entry.name, entry.stat().st_size // max(entry.stat().st_nlink, 1)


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

    def check(self, size: int) -> None:
        """Raises NoRoom."""
        if size > self.left:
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


def _owner_of(folder: Path) -> Owner | None:
    try:
        fields = json.loads((folder / OWNER_FILE).read_text())
        return Owner(**{name: fields[name] for name in Owner.__dataclass_fields__})
    except (OSError, ValueError, KeyError, TypeError):
        return None


def _is_abandoned(folder: Path, owner: Owner | None) -> bool:
    """Raises OSError where that cannot be told."""
    if owner and owner.format > _FORMAT:
        return False  # a later release has its own rule
    if owner and owner.host == _this_host():
        try:
            is_zombie = (process := psutil.Process(owner.pid)).status() == psutil.STATUS_ZOMBIE
            return is_zombie or abs(started_at(process) - owner.started) > 2
        except psutil.NoSuchProcess:
            return True
        except psutil.Error:
            pass
    try:  # also an owner whose file cannot be understood goes on touching it
        last_sign = (folder / OWNER_FILE).stat().st_mtime
    except FileNotFoundError:
        last_sign = folder.stat().st_mtime
    return time.time() > last_sign + _SILENT_SECONDS


def sweep(store: Path) -> list[tuple[Path, Owner]]:
    """Remove the folders whose owners have died. Returns the others."""
    living = []
    with contextlib.suppress(OSError):
        files.check_private(store)
        for folder in _folders_in(store):
            with contextlib.suppress(OSError):
                if _is_abandoned(folder, owner := _owner_of(folder)):
                    shutil.rmtree(folder)
                elif owner:
                    living.append((folder, owner))
    return living
