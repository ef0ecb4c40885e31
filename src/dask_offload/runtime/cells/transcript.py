"""All that a background cell shows, in a file, for a kernel that attaches later. For both sides.

It has a line with the format, and then each message's length and pickle.
"""

from __future__ import annotations

import contextlib
import io
import itertools
import os
import re
import secrets
import struct
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from ..store import files
from .channel import pickled
from .dialogue import Clear, CommMessage, Display, Logged, Note, Text, Traceback
from .sync.loading import loads

_FIRST_LINE = b"dask-offload output, format 1"
_LENGTH = struct.Struct("!Q")
_SHOWN = (Clear, CommMessage, Display, Logged, Note, Text, Traceback)
_LARGEST_FILE = 64 * 2**20
_MOST_TEXT = 2**19  # Jupyter drops what comes faster than twice this a second
_MOST_MESSAGES = 500
_REDRAWN = re.compile(r"^[^\n]*\r(?=[^\r\n])", re.MULTILINE)


def _without_redrawing(messages: Iterable[Any]) -> tuple[list[Any], list[Any]]:
    """What has not been cleared, and the last update of each display and widget."""
    comms: list[Any] = []  # from before the last clearing
    found: list[Any] = []
    updates: dict[tuple[str, str], Any] = {}
    waiting = None  # a clearing, for the next output
    for each in messages:
        match each:
            case Display("update", transient={"display_id": name}):
                updates["display", name] = each
            case CommMessage(content={"data": {"method": "update", "state": state}}) if (
                not each.buffers
            ):
                updates.setdefault(("comm", each.comm), each).content["data"]["state"] |= state
            case CommMessage():
                found += [*filter(None, [updates.pop(("comm", each.comm), None)]), each]
            case Clear(True):
                waiting = each
            case _:
                if clear := each if type(each) is Clear else waiting:
                    comms += (earlier for earlier in found if type(earlier) is CommMessage)
                    found, waiting = [clear], None
                if type(each) is Display and (name := (each.transient or {}).get("display_id")):
                    updates.pop(("display", name), None)
                found += [each] * (each is not clear)
    return comms + found, [*updates.values(), *filter(None, [waiting])]


def _joined(messages: list[Any]) -> Iterator[Any]:
    for stream, run in itertools.groupby(messages, lambda each: type(each) is Text and each.stream):
        if stream:
            yield Text(stream, _REDRAWN.sub("\r", "".join(each.text for each in run)))
        else:
            yield from run


def shortened(messages: Iterable[Any]) -> list[Any]:
    """What leaves the same under a cell, as far as its end goes: bars are drawn once."""
    found, updates = _without_redrawing(each for each in messages if isinstance(each, _SHOWN))
    found, end, text_left = list(_joined(found)), list[Any](), _MOST_TEXT
    while found and len(end) < _MOST_MESSAGES and text_left >= 0:
        end.append(each := found.pop())
        if type(each) is Text:
            end[-1] = Text(each.stream, each.text[max(len(each.text) - text_left, 0) :])
            text_left -= len(each.text)
    head = [each for each in found if type(each) in (CommMessage, Clear)]
    note = [Note("Earlier output is left out.")] * (len(head) < len(found) or text_left < 0)
    return [*head, *note, *reversed(end), *updates]


class Reader:
    """Gives what has been added since it last looked."""

    def __init__(self, path: Path) -> None:
        self._path, self._first, self._end = path, b"", 0

    def news(self) -> list[Any]:
        found: list[Any] = []
        with contextlib.suppress(OSError), self._path.open("rb") as file:
            if not re.fullmatch(_FIRST_LINE + rb" \w+\n", first := file.readline()):
                return []
            if first != self._first:  # its writer has shortened it
                found += [Clear(False)] * bool(self._first)
                self._first, self._end = first, len(first)
            size = os.fstat(file.fileno()).st_size
            file.seek(self._end)
            while len(header := file.read(_LENGTH.size)) == _LENGTH.size:
                (length,) = _LENGTH.unpack(header)
                if not 0 < length <= size or len(data := file.read(length)) < length:
                    break
                with contextlib.suppress(Exception):  # no output is worth the cell's results
                    found.append(loads(data))
                self._end = file.tell()
        return shortened(found)


class Writer:
    """A disk that fails costs only the output."""

    def __init__(self, path: Path) -> None:
        self._path, self._left = path, 0
        self._file: io.FileIO | None = None
        self._begin([])

    def _begin(self, messages: list[Any]) -> None:
        self.close()
        draft = self._path.with_name(self._path.name + files.DRAFT)
        with contextlib.suppress(OSError):
            if not messages:  # another cell's output must not stay for this one's
                self._path.unlink(missing_ok=True)
            draft.touch(mode=0o600)
            self._file = draft.open("wb", buffering=0)
            self._file.write(b"%s %s\n" % (_FIRST_LINE, secrets.token_hex(8).encode()))
            for message in messages:
                self._write(pickled(message))
            self._left = _LARGEST_FILE
            draft.replace(self._path)

    def _write(self, data: bytes) -> None:
        record, self._left = _LENGTH.pack(len(data)) + data, self._left - len(data)
        with contextlib.suppress(OSError):
            if self._file and self._file.write(record) == len(record):
                return
        self.close()  # what followed a torn message could not be found

    def add(self, data: bytes) -> None:
        self._write(data)
        if self._file and self._left < 0:
            self._begin(Reader(self._path).news())

    def close(self) -> None:
        file, self._file = self._file, None
        with contextlib.suppress(OSError):
            if file:
                file.close()
