"""Which notebook this is, and what its earlier kernels have left. Runs in the user's kernel.

Each session that uses the store has a note in Jupyter's data folder, so that no server is needed
to find its folders.
"""

from __future__ import annotations

import contextlib
import functools
import json
import os
import re
import sys
import time
from dataclasses import dataclass
from pathlib import Path

from ...locations import default_state_directory
from ...runtime.protocol.store import Place
from ...runtime.protocol.wire import decode, to_plain
from ...runtime.store import files, kept, owners
from ...runtime.store.folders import sizes_in
from ...runtime.store.owners import Notebook, Owner
from .. import notebook

_FORMAT = 1
_UNSEEN_SECONDS = 30 * 24 * 3600  # for a store that this host lacks, or that is down
_SILENT_SECONDS = 3 * owners.HEARTBEAT_SECONDS


@functools.cache
def this_notebook() -> Notebook:
    """In a terminal, the folder where it began stands for a notebook."""
    if not notebook.in_kernel():
        return Notebook(f"IPython in {Path.cwd()}")
    app = getattr(sys.modules.get("ipykernel.kernelapp"), "IPKernelApp", None)
    found = re.search(r"kernel-([^/]+)\.json$", app.instance().connection_file if app else "")
    path = os.environ.get("JPY_SESSION_NAME") or notebook.shell().user_ns.get("__vsc_ipynb_file__")
    return Notebook(path or None, found[1] if found else None, _inode(path))


def _inode(path: str | None) -> int | None:
    with contextlib.suppress(OSError):
        return Path(path).stat().st_ino if path else None
    return None


def is_this_notebook(other: Notebook) -> bool:
    """One with no file is known by its kernel's id alone."""
    this = this_notebook()
    is_renamed = this.inode and this.inode == other.inode and _inode(other.path) is None
    is_restarted = this.kernel_id and this.kernel_id == other.kernel_id
    return bool(is_renamed or is_restarted or (this.path and this.path == other.path))


def _notes() -> Path:
    return default_state_directory() / "kept"


def note_session(session: str, places: list[Place]) -> None:
    with contextlib.suppress(OSError):  # only a later attach needs it
        _notes().mkdir(mode=0o700, parents=True, exist_ok=True)
        text = json.dumps({"format": _FORMAT, "places": to_plain(places)})
        files.write_text(_notes() / f"{session}.json", text)


@dataclass
class Predecessor:
    """A session of another kernel, which has something to attach."""

    session: str
    places: list[Place]  # its own folders
    owner: Owner
    last_sign: float

    @property
    def folders(self) -> list[Path]:
        return [Path(place.folder) for place in self.places]

    @property
    def stores(self) -> list[Place]:
        return [Place(str(Path(place.folder).parent), place.limit) for place in self.places]

    def find(self, name: str) -> Path | None:
        return next((each / name for each in self.folders if (each / name).exists()), None)

    def read(self, name: str) -> kept.Inventory | None:
        """Raises OSError."""
        return kept.read(path) if (path := self.find(name)) else None

    def has_gone(self) -> bool:
        """By its owner's file as that is now."""
        with contextlib.suppress(OSError):
            first = self.folders[0]
            is_dead = owners.has_died(first, owners.read(first), _SILENT_SECONDS)
            return is_dead or (self.is_elsewhere and any(map(owners.was_seen_to_go, self.folders)))
        return False

    @property
    def is_elsewhere(self) -> bool:
        return self.owner.host != owners.this_host()


def _read(note: Path) -> Predecessor | None:
    fields = json.loads(note.read_text())
    if fields["format"] > _FORMAT:
        return None
    named = decode(list[Place], fields["places"])
    if not (places := [each for each in named if Path(each.folder).exists()]):
        is_seen = all(Path(each.folder).parent.exists() for each in named if not each.trouble)
        if is_seen or time.time() > note.stat().st_mtime + _UNSEEN_SECONDS:
            note.unlink()
        return None
    folders = [Path(place.folder) for place in places]
    for folder in folders:  # its pickles are to be loaded
        files.check_place(folder / kept.NOTEBOOKS)
    if (owner := owners.read(folders[0])) is None:
        return None
    found = Predecessor(note.stem, places, owner, max(map(owners.last_sign, folders)))
    is_ours = (owner.host, owner.pid) == (owners.this_host(), os.getpid()) and not found.has_gone()
    has_some = any(map(found.find, (kept.NOTEBOOKS, kept.REMOTES, kept.GONE)))
    has_some |= any(any(sizes_in(folder)) for folder in folders)  # which no inventory names
    return found if has_some and not is_ours else None


def all_of_them() -> list[Predecessor]:
    """Of any notebook, also one that still runs. The latest comes first."""
    found = []
    for note in _notes().glob("*.json"):
        with contextlib.suppress(OSError, ValueError, KeyError, TypeError):
            found.append(_read(note))
    return sorted(filter(None, found), key=lambda each: -each.last_sign)


def of_this_notebook() -> list[Predecessor]:
    """Those whose kernels have gone."""
    return [p for p in all_of_them() if is_this_notebook(p.owner.notebook) and p.has_gone()]
