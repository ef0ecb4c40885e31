"""All that touches a GPU: where a storage is, and its bytes there. For both sides.

A storage whose device is missing on this side lies on the CPU, and remembers where it belongs.
"""

from __future__ import annotations

import importlib
import sys
from typing import Any

from ..memory import CHUNK, chunk_count

_BELONGS_ON = "_offload_device"
_CHUNKS_AT_ONCE = 8
# Odd, and within int64. Multiplying by one and folding the high bits down can both be undone.
_MIXERS = (-0x61C8864680B583EB, -0x40A7B892E31B1A47, -0x6B2FB644ECCEEE15)


def torch() -> Any:
    return sys.modules.get("torch") or importlib.import_module("torch")


def exists(device: str) -> bool:
    """Whether this process has that device."""
    kind, _, index = device.partition(":")
    backend = getattr(torch(), kind, None)
    if kind in ("cpu", "meta"):
        return True
    return bool(backend and backend.is_available() and int(index or 0) < backend.device_count())


def home_of(storage: Any) -> str:
    """The device that a storage is on, or would be on if there were one."""
    return str(getattr(storage, _BELONGS_ON, None) or storage.device)


def allocate(size: int, device: str) -> Any:
    here = exists(device)
    storage = torch().UntypedStorage(size, device=device if here else "cpu")
    if not here:
        setattr(storage, _BELONGS_ON, device)
    return storage


def as_bytes(storage: Any) -> Any:
    """A tensor of all of a storage's bytes."""
    return torch().empty(0, dtype=torch().uint8, device=storage.device).set_(storage)


def _cuda_in_use() -> Any:
    cuda = getattr(sys.modules.get("torch"), "cuda", None)
    return cuda if cuda and cuda.is_initialized() else None


def finish_work() -> None:
    """Wait for the GPU's queued work, on every stream. Raises where its context is broken."""
    if cuda := _cuda_in_use():
        for index in range(cuda.device_count()):
            if cuda.memory_reserved(index):
                cuda.synchronize(index)


def empty_cache() -> None:
    """Give the driver back the memory that no tensor uses."""
    if cuda := _cuda_in_use():
        cuda.empty_cache()


def memory_in_use() -> int | None:
    """The bytes that this process has taken on its GPUs. None until it has used one."""
    cuda = _cuda_in_use()
    return cuda and sum(map(cuda.memory_reserved, range(cuda.device_count())))


class DeviceMemory:
    """A storage on a GPU. It is fingerprinted there, so only chunks that changed are copied."""

    def __init__(self, storage: Any) -> None:
        self._bytes, self.size = as_bytes(storage), storage.nbytes()

    def _part(self, chunk: int, chunks: int = 1) -> Any:
        return self._bytes[chunk * CHUNK : (chunk + chunks) * CHUNK]

    def read(self, chunk: int) -> bytearray:
        part = self._part(chunk)
        data = bytearray(len(part))
        torch().frombuffer(data, dtype=torch().uint8).copy_(part)
        return data

    def write(self, chunk: int, data: Any) -> None:
        writable = data if isinstance(data, bytearray) else bytearray(data)
        self._part(chunk).copy_(torch().frombuffer(writable, dtype=torch().uint8))

    def fingerprints(self) -> list[Any]:
        try:
            return self._sums(self._part)
        except torch().cuda.OutOfMemoryError:  # as after a cell that filled the GPU
            return self._sums(lambda chunk, chunks: self._part(chunk, chunks).cpu())

    def _sums(self, part: Any) -> list[Any]:
        whole, sums = self.size // CHUNK, []
        for first in range(0, whole, _CHUNKS_AT_ONCE):
            count = min(_CHUNKS_AT_ONCE, whole - first)
            sums.append(_mix(part(first, count).view(torch().int64).view(count, -1)))
        if whole < chunk_count(self.size):
            rest = part(whole, 1)
            padded = torch().nn.functional.pad(rest, (0, -len(rest) % 8))
            sums.append(_mix(padded.view(torch().int64).view(1, -1)))
        return torch().cat(sums).tolist() if sums else []


def _mix(words: Any) -> Any:
    """One sum a row, in which each word counts with its place. No two changes simply cancel."""
    mixed = words + torch().arange(words.shape[1], device=words.device) * _MIXERS[0]
    for mixer in _MIXERS[1:]:
        mixed ^= (mixed >> 32) & 0xFFFFFFFF
        mixed *= mixer
    mixed ^= (mixed >> 32) & 0xFFFFFFFF
    return mixed.sum(dim=1)
