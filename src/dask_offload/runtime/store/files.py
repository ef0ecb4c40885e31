"""One saved value: a line with the format, then pieces, each with its length and checksum.

Runs in jobs and in notebooks. It imports only the standard library, since it also travels by value
to clients that lack this package.
"""

from __future__ import annotations

import os
import stat
import struct
import zlib
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

FIRST_LINE = b"dask-offload store, format 1\n"
DRAFT = ".draft"

_END = 2**64 - 1
_WORTH_A_THREAD = 2**20


def check_private(folder: Path) -> None:
    """Raise PermissionError unless it is a folder of this user's that nobody else can enter."""
    status = folder.lstat()
    if not stat.S_ISDIR(status.st_mode) or status.st_uid != os.getuid():
        raise PermissionError(f"{folder} is not a folder of yours")
    if status.st_mode & 0o077:
        raise PermissionError(f"others can use {folder}, so run: chmod 700 {folder}")


def check_place(path: Path) -> None:
    check_private(path.parent.parent)
    check_private(path.parent)


def write_draft(path: Path, pieces: Iterable[Any], size: int) -> Path:
    """Write a file that `publish` gives its name. `size` is about what the pieces add up to."""
    check_place(path)
    draft = path.with_name(path.name + DRAFT)
    draft.touch(mode=0o600)
    try:
        with draft.open("wb") as file, ThreadPoolExecutor(1) as adder:
            file.truncate(size)  # so that other writers count it against the limit at once
            file.write(FIRST_LINE)
            for piece in pieces:
                length = memoryview(piece).nbytes
                checksum = adder.submit(zlib.crc32, piece) if length >= _WORTH_A_THREAD else None
                file.write(struct.pack("!Q", length))
                file.write(piece)
                file.write(struct.pack("!I", checksum.result() if checksum else zlib.crc32(piece)))
            file.write(struct.pack("!Q", _END))
            file.truncate()
    except BaseException:
        draft.unlink(missing_ok=True)
        raise
    return draft


def publish(draft: Path) -> Path:
    """Once it is on the disk, one rename makes it the value's file."""
    try:
        with draft.open("rb") as file:
            os.fsync(file.fileno())
        return draft.replace(draft.with_name(draft.name.removesuffix(DRAFT)))
    except BaseException:
        draft.unlink(missing_ok=True)
        raise


def write_text(path: Path, text: str) -> None:
    """Raises OSError. The earlier text then stays, also on a disk that is full."""
    draft = path.with_name(path.name + DRAFT)
    try:
        draft.touch(mode=0o600)
        draft.write_text(text)
        draft.replace(path)
    except OSError:
        draft.unlink(missing_ok=True)
        raise


def read(path: Path) -> Iterator[bytearray]:
    """The pieces, each once it has been checked. Raises OSError, which `why_unreadable` words."""
    check_place(path)
    with path.open("rb") as file:
        left = os.fstat(file.fileno()).st_size

        def take(length: int) -> bytearray:
            if length > left or file.readinto(data := bytearray(length)) != length:
                raise OSError(f"{path} is torn")
            return data

        if take(len(FIRST_LINE)) != FIRST_LINE:
            raise OSError(f"{path} is torn, or of a later format")
        while (length := struct.unpack("!Q", take(8))[0]) != _END:
            piece = take(length)
            if struct.unpack("!I", take(4))[0] != zlib.crc32(piece) or not length:
                raise OSError(f"{path} is torn")
            yield piece


def why_unreadable(error: OSError) -> str:
    if isinstance(error, FileNotFoundError):
        return f"{error.filename} is missing"
    return f"{error.filename}: {error.strerror}" if error.strerror else str(error)


def read_whole(path: Path) -> bytearray:
    """For a file whose first piece is the length of the others, in digits."""
    pieces = read(path)
    whole, start = bytearray(int(next(pieces))), 0
    for piece in pieces:
        whole[start : (start := start + len(piece))] = piece
    return whole
