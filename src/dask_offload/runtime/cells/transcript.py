"""All that a background cell shows, in a file, for a kernel that attaches later. For both sides.

It has a line with the format, and then each message's length and pickle.
"""

from __future__ import annotations

import contextlib
import io
import re
import secrets
import struct
from collections.abc import Iterable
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


def shortened(messages: Iterable[Any]) -> list[Any]:
    """What leaves the same under a cell, as far as its end goes: bars are drawn once."""
    found: list[Any] = []
    updates: dict[tuple[str, str], Any] = {}
    for each in (each for each in messages if isinstance(each, _SHOWN)):
        match each, found[-1:]:
            case Text(stream, text), [Text() as last] if last.stream == stream:
                done, line_end, line = last.text.rpartition("\n")
                line = _REDRAWN.sub("\r", line + text)
                found[-1] = Text(stream, (done + line_end + line)[-_MOST_TEXT:])
            case Clear(), _:
                found = [*(earlier for earlier in found if type(earlier) is CommMessage), each]
            case Display("update", transient={"display_id": name}), _:
                updates["display", name] = each
            case CommMessage(content={"data": {"method": "update", "state": state}}), _ if (
                not each.buffers
            ):
                updates.setdefault(("comm", each.comm), each).content["data"]["state"] |= state
            case _:
                found.append(each)
    cut = max(len(found) - _MOST_MESSAGES, 0)
    head = [each for each in found[:cut] if type(each) is CommMessage]
    note = [Note("Earlier output is left out.")] if len(head) < cut else []
    return [*head, *note, *found[cut:], *updates.values()]


class Reader:
    """Gives what has been added since it last looked."""

    def __init__(self, path: Path) -> None:
        self._path, self._first, self._end = path, b"", 0

    def news(self) -> list[Any]:
        found: list[Any] = []
        with contextlib.suppress(OSError), self._path.open("rb") as file:
            if not (first := file.readline()).startswith(_FIRST_LINE + b" "):
                return []
            if first != self._first:  # its writer has shortened it
                found, self._first, self._end = (
                    [Clear(False)] * bool(self._first),
                    first,
                    len(first),
                )
            file.seek(self._end)
            while len(header := file.read(_LENGTH.size)) == _LENGTH.size:
                (length,) = _LENGTH.unpack(header)
                if not length or len(data := file.read(length)) < length:
                    break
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
            draft.touch(mode=0o600)
            self._file = draft.open("wb", buffering=0)
            self._file.write(b"%s %s\n" % (_FIRST_LINE, secrets.token_hex(8).encode()))
            for message in messages:
                self._write(pickled(message))
            self._left = _LARGEST_FILE
            draft.replace(self._path)

    def _write(self, data: bytes) -> None:
        self._left -= len(data)
        try:
            if self._file:
                self._file.write(_LENGTH.pack(len(data)) + data)
        except OSError:
            self.close()

    def add(self, data: bytes) -> None:
        self._write(data)
        if self._file and self._left < 0:
            self._begin(Reader(self._path).news())

    def close(self) -> None:
        file, self._file = self._file, None
        with contextlib.suppress(OSError):
            if file:
                file.close()
