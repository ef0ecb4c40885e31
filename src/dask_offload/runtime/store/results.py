"""A Dask result as a file of the store. Workers write it, and workers and clients read it.

It travels by value to clients that lack this package, with `files`.
"""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from ..compat.helpers import deserialize_bytes, serialize_bytelist
from . import files

_PIECE_BYTES = 4 * 2**20


def pieces_of(value: object) -> tuple[int, Iterator[Any]]:
    """Its size, and the pieces of its file. Arrays are not copied."""
    parts = serialize_bytelist(value, compression=False, on_error="raise")
    views = [memoryview(part) for part in parts]
    size = sum(view.nbytes for view in views)

    def pieces() -> Iterator[Any]:
        yield str(size).encode()
        for view in views:
            flat = view.cast("B") if view.c_contiguous and view.nbytes else view.tobytes()
            for start in range(0, view.nbytes, _PIECE_BYTES):
                yield flat[start : start + _PIECE_BYTES]

    return size, pieces()


def unreadable(key: Any, why: str) -> Exception:
    """Not an OSError, which Dask would take for a fault of the network and try again for ever."""
    return RuntimeError(f"The result {key!r} cannot be read from the store: {why}. Make it again.")


def read(path: str) -> object:
    """Raises OSError, and whatever the value raises as it is unpickled."""
    return deserialize_bytes(files.read_whole(Path(path)))


def read_on_client(key: Any, path: str) -> object:
    try:
        content = files.read_whole(Path(path))
    except OSError as error:
        raise unreadable(key, files.why_unreadable(error)) from None
    return deserialize_bytes(content)
