"""A save of variables, which writes only the pieces that an earlier one lacks.

Runs in remote kernels and in notebooks. A file of format 2 has a line with the format, its new
pieces, a table with the place of every piece, and that table's length and checksum. The other
pieces lie in files of earlier saves, to which it has hard links of its own: `NAME.1`, `NAME.2` and
so on. So no file is ever changed, and removing one save cannot harm another.
"""

from __future__ import annotations

import contextlib
import os
import struct
import threading
import zlib
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

from . import files

FIRST_LINE = b"dask-offload store, format 2\n"

_ROW = struct.Struct("!IQQI16s")
_TRAILER = struct.Struct("!QI")
_WORTH_A_THREAD = 2**20


class _Row(NamedTuple):
    file: int  # 0 is the save's own
    start: int
    length: int
    checksum: int
    digest: bytes


def save_of(file_name: str) -> str:
    """The name of the save that a file, a link or a draft belongs to."""
    return file_name.partition(".")[0]


def _file_of(path: Path, number: int) -> Path:
    return path.with_name(f"{path.name}.{number}") if number else path


def _take(file: BinaryIO, start: int, length: int, checksum: int) -> bytearray:
    if 0 <= start <= os.fstat(file.fileno()).st_size - length:
        file.seek(start)
        count = file.readinto(data := bytearray(length))  # type: ignore[attr-defined]
        if count == length and zlib.crc32(data) == checksum:
            return data
    raise OSError(f"{file.name} is torn")


def _table(path: Path) -> list[_Row] | None:
    """None for a file of another format."""
    files.check_place(path)
    with path.open("rb") as file:
        if file.read(len(FIRST_LINE)) != FIRST_LINE:
            return None
        end = file.seek(-_TRAILER.size, os.SEEK_END)  # the first line is longer than that
        length, checksum = _TRAILER.unpack(file.read())
        table = _take(file, end - length, length, checksum)
    if not table or len(table) % _ROW.size:  # zeros are their own checksum
        raise OSError(f"{path} is torn")
    return list(map(_Row._make, _ROW.iter_unpack(table)))


def _pieces(path: Path, rows: Iterable[_Row]) -> Iterator[bytearray]:
    with contextlib.ExitStack() as opened:
        number = None
        for row in rows:
            if row.file != number:
                opened.close()
                file = opened.enter_context(_file_of(path, number := row.file).open("rb"))
            yield _take(file, row.start, row.length, row.checksum)


def read(path: Path) -> Iterator[bytearray]:
    """The pieces of a save of either format, each once it has been checked. Raises OSError."""
    rows = _table(path)
    yield from files.read(path) if rows is None else _pieces(path, rows)


def remove(path: Path) -> None:
    """With its links. What is left of one that is torn goes when the notebook next tidies."""
    with contextlib.suppress(OSError):
        for number in sorted({0, *(row.file for row in _table(path) or ())}):
            _file_of(path, number).unlink(missing_ok=True)


class Draft:
    """A save that counts for nothing until `publish`. Its methods raise OSError.

    `reserve` is about how many bytes it will write, which other writers then count at once.
    """

    def __init__(self, path: Path, reserve: int) -> None:
        files.check_place(path)
        self.path, self._draft = path, path.with_name(path.name + files.DRAFT)
        self._draft.touch(mode=0o600)
        self._file, self._reserve = self._draft.open("wb"), reserve
        self._links: dict[Path, int | None] = {}  # None where a file cannot be linked
        self.written = 0

    def write(
        self,
        pieces: Iterable[Any],
        digest: Callable[[Any], bytes],
        earlier: Iterable[Path] = (),
        check_room: Callable[[int], object] = lambda _: None,
    ) -> None:
        """`check_room` is told how many bytes there are about to be, and may raise."""
        self._check_room = check_room
        try:
            self._file.truncate(self._reserve)
            self._append(FIRST_LINE)
            with ThreadPoolExecutor(1) as self._adder:
                known = _pieces_of(earlier)
                rows = [self._row(piece, digest(piece)[:16], known) for piece in pieces]
                self._leave_wasteful_files(rows)
            self._append(table := b"".join(_ROW.pack(*row) for row in rows))
            self._append(_TRAILER.pack(len(table), zlib.crc32(table)))
            self._file.flush()
        except BaseException:
            self._discard()
            raise

    def close(self) -> None:
        """A network file system sends the bytes only now, so this may take long."""
        try:
            if not self._file.closed:
                self._file.truncate()  # which also waits for them
                self._file.close()
        except BaseException:
            self._discard()
            raise

    def publish(self) -> None:
        """Once it is on the disk, one rename makes it a save."""
        self.close()
        try:
            files.publish(self._draft)
        except BaseException:
            self._discard()
            raise

    def _append(self, data: Any) -> None:
        self._check_room(written := self.written + memoryview(data).nbytes)
        self._file.write(data)
        self.written = written

    def _new_row(self, piece: Any, digest: bytes) -> _Row:
        start, length = self.written, memoryview(piece).nbytes
        adding = None
        with contextlib.suppress(RuntimeError):  # a notebook that exits gets no new thread
            adding = self._adder.submit(zlib.crc32, piece) if length >= _WORTH_A_THREAD else None
        self._append(piece)
        return _Row(0, start, length, adding.result() if adding else zlib.crc32(piece), digest)

    def _row(self, piece: Any, digest: bytes, known: dict[bytes, tuple[Path, _Row]]) -> _Row:
        if digest in known:
            file, row = known[digest]
            if row.length == memoryview(piece).nbytes and (number := self._link(file)):
                return row._replace(file=number)
        return self._new_row(piece, digest)

    def _link(self, file: Path) -> int | None:
        if file not in self._links:
            self._links[file], number = None, len(self._links) + 1
            with contextlib.suppress(OSError):  # it has just gone, or the disk has no hard links
                os.link(file, _file_of(self.path, number))
                self._links[file] = number
        return self._links[file]

    def _leave_wasteful_files(self, rows: list[_Row]) -> None:
        """Copy what is used of a file that is mostly outdated, so that the rest can go."""
        used, ends = Counter[int](), Counter[int]()
        for row in set(rows):
            used[row.file] += row.length
            ends[row.file] = max(ends[row.file], row.start + row.length)
        for number in filter(None, used):
            size = (link := _file_of(self.path, number)).stat().st_size
            if ends[number] > size:
                raise OSError(f"{link} is torn")
            if 2 * used[number] < size:
                places = [place for place, row in enumerate(rows) if row.file == number]
                pieces = _pieces(self.path, [rows[place] for place in places])
                for place, piece in zip(places, pieces, strict=True):
                    rows[place] = self._new_row(piece, rows[place].digest)
                link.unlink()

    def _discard(self) -> None:
        links = (_file_of(self.path, number) for number in self._links.values() if number)
        for path in (self._draft, *links):
            with contextlib.suppress(OSError):
                path.unlink()
        threading.Thread(target=self._close_quietly, daemon=True, name="offload").start()

    def _close_quietly(self) -> None:
        with contextlib.suppress(OSError):
            self._file.close()


def _pieces_of(saves: Iterable[Path]) -> dict[bytes, tuple[Path, _Row]]:
    known = {}
    for path in saves:
        with contextlib.suppress(OSError):  # it was never finished, or has been removed
            rows = _table(path) or []
            paths = {number: _file_of(path, number) for number in {row.file for row in rows}}
            known.update({row.digest: (paths[row.file], row) for row in rows})
    return known
