"""Move a run's files into the user's folders, and never over a file that is there.

Used by the launcher, the scheduler and the server. These calls block.
"""

from __future__ import annotations

import contextlib
import errno
import filecmp
import itertools
import os
import secrets
import shutil
import stat
from collections.abc import Callable, Iterator
from pathlib import Path

BYTECODE = "__pycache__"

#: Given a file and the place that it finds taken, the place to try next. None drops the file.
WhenTaken = Callable[[Path, Path], "Path | None"]


def is_folder(path: Path) -> bool:
    """A link to one is not."""
    return stat.S_ISDIR(path.lstat().st_mode)


def walk(folder: Path) -> Iterator[Path]:
    """Files, links and folders, each folder ahead of what it holds. Raises OSError."""
    for path in sorted(folder.iterdir()):
        mode = path.lstat().st_mode
        if stat.S_ISREG(mode) or stat.S_ISLNK(mode):
            yield path
        elif stat.S_ISDIR(mode) and path.name != BYTECODE:
            if ~mode & stat.S_IRWXU:  # or nothing could be taken out of it
                path.chmod(mode | stat.S_IRWXU)
            yield path
            yield from walk(path)


def free_name(path: Path) -> Path:
    others = (Path(f"{path}-{n}") for n in itertools.count(2))
    return next(each for each in itertools.chain([path], others) if not os.path.lexists(each))


def are_equal(one: Path, other: Path) -> bool:
    if one.is_symlink() or other.is_symlink():
        return one.is_symlink() and other.is_symlink() and one.readlink() == other.readlink()
    filecmp.clear_cache()
    return filecmp.cmp(one, other, shallow=False)


def beside(suffix: str) -> WhenTaken:
    """Leave what is there, and take its name with that suffix."""
    return lambda file, taken: (
        None if are_equal(file, taken) else free_name(Path(f"{taken}{suffix}"))
    )


def move(source: Path, target: Path, when_taken: WhenTaken) -> None:
    """Move a file or link. It appears whole, and only then goes from `source`. Raises OSError."""
    target.parent.mkdir(parents=True, exist_ok=True)
    draft = target.with_name(f".dask-offload-draft-{secrets.token_hex(8)}")
    try:
        _duplicate(source, draft)
        place: Path | None = target
        while place and not _name_if_free(draft, place):
            place = when_taken(draft, place)
        source.unlink(missing_ok=True)
    finally:
        with contextlib.suppress(OSError):
            draft.unlink()


def _duplicate(source: Path, draft: Path) -> None:
    if source.is_symlink():
        draft.symlink_to(source.readlink())
        return
    try:
        os.link(source, draft)
    except OSError:  # as between two file systems
        before = source.stat()
        shutil.copyfile(source, draft)
        with draft.open("rb") as file:
            os.fsync(file.fileno())
        with contextlib.suppress(OSError):  # not every file system has modes
            shutil.copystat(source, draft)
        after = source.stat()
        if (before.st_size, before.st_mtime_ns) != (after.st_size, after.st_mtime_ns):
            raise OSError(errno.EBUSY, "It is still being written", str(source)) from None


def _name_if_free(draft: Path, place: Path) -> bool:
    """A rename would overwrite what another trial has put there a moment ago."""
    try:
        os.link(draft, place, follow_symlinks=False)
    except OSError:
        if os.path.lexists(place):
            return False
        draft.rename(place)  # this file system has no hard links
    return True
