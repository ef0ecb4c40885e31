"""Bulk bytes, read, written and fingerprinted a chunk at a time with no copy. For both sides."""

from __future__ import annotations

import ctypes
import hashlib
from collections.abc import Callable
from typing import Any, Protocol

CHUNK = 4 * 2**20

digest: Callable[[Any], bytes]
try:
    import xxhash

    digest = xxhash.xxh3_128_digest
except ImportError:  # a cluster's environment need not have it

    def digest(data: Any) -> bytes:
        return hashlib.sha1(data, usedforsecurity=False).digest()


_WRITABLE = 0x200
_view_at = ctypes.PYFUNCTYPE(ctypes.py_object, ctypes.c_void_p, ctypes.c_ssize_t, ctypes.c_int)(
    ("PyMemoryView_FromMemory", ctypes.pythonapi)
)


class Memory(Protocol):
    """The bytes that an object owns. Chunks are counted from 0."""

    size: int

    def read(self, chunk: int) -> Any:
        """Anything with the buffer interface."""

    def write(self, chunk: int, data: Any) -> None: ...

    def fingerprints(self) -> list[Any]:
        """One for each chunk. They are only compared with others of this process."""


def view_at(address: int, size: int) -> memoryview:
    """The caller keeps that memory alive."""
    return _view_at(address, size, _WRITABLE) if size else memoryview(b"")


def chunk_count(size: int) -> int:
    return -(-size // CHUNK)


class HostMemory:
    """Bytes in this process's own memory. It keeps their owner alive."""

    def __init__(self, view: memoryview, owner: object = None) -> None:
        self._view, self._owner, self.size = view, owner, view.nbytes

    @classmethod
    def at(cls, address: int, size: int, owner: object) -> HostMemory:
        return cls(view_at(address, size), owner)

    def read(self, chunk: int) -> memoryview:
        return self._view[chunk * CHUNK : (chunk + 1) * CHUNK]

    def write(self, chunk: int, data: Any) -> None:
        self._view[chunk * CHUNK : (chunk + 1) * CHUNK] = data

    def fingerprints(self) -> list[Any]:
        return [digest(self.read(chunk)) for chunk in range(chunk_count(self.size))]
