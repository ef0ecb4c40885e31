"""Whose a folder of the store is, and whether that process is still there.

Runs in owners, in the jobs that write there, and in the server.
"""

from __future__ import annotations

import contextlib
import json
import os
import socket
import time
from dataclasses import asdict, dataclass, field
from pathlib import Path

import psutil

from ..locks import started_at
from ..protocol.wire import decode
from . import files, kept

OWNER_FILE = "owner.json"
RESULTS, VARIABLES = "results", "variables"
HEARTBEAT_SECONDS = 60
KEPT_DAYS = 3

# In format 2, variables outlast their owner.
_FORMATS = {RESULTS: 1, VARIABLES: 2}
_SILENT_SECONDS = 24 * 3600  # after which an owner on another host counts as dead
_ALONE_SECONDS = 10 * HEARTBEAT_SECONDS


@dataclass(frozen=True)
class Notebook:
    """By which a later kernel knows that it is of the same one."""

    path: str | None = None
    kernel_id: str | None = None  # Jupyter's, which lasts through restarts
    inode: int | None = None  # which lasts through a rename


@dataclass(frozen=True)
class Owner:
    """The process whose values a folder holds."""

    kind: str  # RESULTS or VARIABLES
    cluster: str
    host: str
    pid: int
    started: float  # seconds after the host did, which a change of the clock leaves alone
    format: int = 1
    place: str = ""  # the cluster with its pool
    notebook: Notebook = field(default_factory=Notebook)


def this_host() -> str:
    """Containers may share a name, but not their numbers for processes."""
    with contextlib.suppress(OSError):
        return f"{socket.gethostname()} {Path('/proc/self/ns/pid').readlink()}"
    return socket.gethostname()


def this_process(kind: str, place: str, notebook: Notebook) -> Owner:
    who = this_host(), os.getpid(), started_at(psutil.Process())
    return Owner(kind, place.partition("/")[0], *who, _FORMATS[kind], place, notebook)


def write(folder: Path, owner: Owner) -> None:
    """Raises OSError."""
    _death_note(folder, owner).unlink(missing_ok=True)
    if read(folder) != owner:
        files.write_text(folder / OWNER_FILE, json.dumps(asdict(owner)))


def read(folder: Path) -> Owner | None:
    try:
        return decode(Owner, json.loads((folder / OWNER_FILE).read_text()))
    except (OSError, ValueError, KeyError, TypeError):
        return None


def _touched(path: Path) -> float:
    try:
        return path.stat().st_mtime
    except FileNotFoundError:
        return 0


def last_sign(folder: Path) -> float:
    """Of its owner, or of a remote kernel that has outlived that."""
    signs = (_touched(folder / name) for name in (OWNER_FILE, kept.GONE, kept.REMOTES))
    return max(signs) or folder.stat().st_mtime


def _death_note(folder: Path, owner: Owner) -> Path:
    return folder / f"{kept.DEAD}{owner.pid}-{owner.started:.0f}"


def leave(folder: Path, owner: Owner) -> None:
    """As if it had died. An empty file says so, since a full disk may still take that."""
    _death_note(folder, owner).touch(mode=0o600)


def note_if_dead(folder: Path, owner: Owner) -> None:
    """Jobs on other hosts can then take its room. Raises OSError."""
    is_news = owner.host == this_host() and not _death_note(folder, owner).exists()
    if is_news and has_died(folder, owner):
        leave(folder, owner)


def has_died(folder: Path, owner: Owner | None, silence: float = _SILENT_SECONDS) -> bool:
    """Raises OSError where that cannot be told."""
    if owner and owner.format > _FORMATS.get(owner.kind, 1):
        return False  # a later release has its own rule
    if owner and _death_note(folder, owner).exists():
        return True
    if owner and owner.host == this_host():
        try:
            is_zombie = (process := psutil.Process(owner.pid)).status() == psutil.STATUS_ZOMBIE
            return is_zombie or abs(started_at(process) - owner.started) > 2
        except psutil.NoSuchProcess:
            return True
        except psutil.Error:
            pass
    # Also an owner whose file cannot be understood goes on touching it.
    heard = _touched(folder / OWNER_FILE) or folder.stat().st_mtime
    return time.time() > heard + silence


def was_seen_to_go(folder: Path) -> bool:
    """By its remote kernel. This serves where it ran on another host."""
    return _touched(folder / kept.GONE) > _touched(folder / OWNER_FILE)


def is_at_work(folder: Path) -> bool:
    """Whether the remote kernel of a notebook that has died may still write there."""
    is_done = (folder / kept.REMOTES).exists()
    return not is_done and time.time() < last_sign(folder) + _ALONE_SECONDS


def has_expired(folder: Path, owner: Owner | None) -> bool:
    """Raises OSError where that cannot be told."""
    if not has_died(folder, owner):
        return False
    if owner is None or owner.format == 1:
        return True
    names = {path.name for path in folder.iterdir()} - {OWNER_FILE}
    # The saves may lie in another of its folders than the inventory does.
    if any(n in (kept.NOTEBOOKS, kept.REMOTES) or not n.startswith(kept.NOTES) for n in names):
        return time.time() > last_sign(folder) + KEPT_DAYS * 24 * 3600
    return not is_at_work(folder)
