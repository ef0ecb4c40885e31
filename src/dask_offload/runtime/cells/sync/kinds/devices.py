"""All that touches a GPU: where a storage is, and its bytes there. For both sides.

A storage whose device is missing on this side lies on the CPU, and remembers where it belongs.
Where only its number is missing, it lies on the first device of that kind.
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


has_marked = False  # whether this process has ever had a storage that belongs elsewhere
missing_default: str | None = None  # the default device, where this process lacks it
own_index = 0  # of a rank's GPU, which gets what belongs on the first
_stand_ins: dict[str, Any] = {}


def torch() -> Any:
    return sys.modules.get("torch") or importlib.import_module("torch")


def usual_kind() -> str:
    """Of the GPUs that this PyTorch is built for. Asking starts no device."""
    accelerator = getattr(torch(), "accelerator", None)
    # Before it had this function, PyTorch started the driver to find its accelerator.
    found = accelerator.current_accelerator() if hasattr(accelerator, "empty_cache") else None  # type: ignore[union-attr]
    return str(found.type) if found and found.type != "mps" else "cuda"


def backend() -> Any:
    """`torch.cuda`, which is ROCm's too, or the module like it of another kind of GPU."""
    return getattr(torch(), usual_kind())


def missing_kinds() -> list[str]:
    """The words by which code may name a GPU, if this process has none. It starts no device."""
    return [] if backend().device_count() else sorted({"cuda", usual_kind()})


def _count(kind: str) -> int:
    module = getattr(torch(), kind, None)
    return module.device_count() if module and module.is_available() else 0


def home_of(storage: Any) -> str:
    """The device that a storage is on, or would be on if there were one."""
    return str(getattr(storage, _BELONGS_ON, None) or storage.device)


def mark(storage: Any, device: str) -> None:
    """Note where a storage belongs."""
    global has_marked
    has_marked |= device != "cpu"
    setattr(storage, _BELONGS_ON, None if device == "cpu" else device)


def allocate(size: int, device: str) -> Any:
    kind, _, index = device.partition(":")
    if own_index and kind not in ("cpu", "meta") and not int(index or 0) and _count(kind):
        getattr(torch(), kind).set_device(own_index)
        device = f"{kind}:{own_index}"
    if kind in ("cpu", "meta") or int(index or 0) < (count := _count(kind)):
        return torch().UntypedStorage(size, device=device)
    mark(storage := torch().UntypedStorage(size, device=f"{kind}:0" if count else "cpu"), device)
    return storage


def stand_in(device: str) -> Any:
    """A `torch.device` that reads `cpu`, and that we know by its identity to mean that one."""
    if device not in _stand_ins:
        _stand_ins[device] = torch().device("cpu")
    return _stand_ins[device]


def meant_by(value: object) -> str | None:
    return next((device for device, each in _stand_ins.items() if each is value), None)


def default() -> str | None:
    context = getattr(torch()._GLOBAL_DEVICE_CONTEXT, "device_context", None)
    return str(context.device) if context else missing_default


def set_default(device: str | None) -> None:
    global missing_default
    kind = (device or "cpu").partition(":")[0]
    is_missing = kind not in ("cpu", "meta") and not getattr(torch(), kind).device_count()
    missing_default = device if is_missing else None
    torch().set_default_device(None if is_missing else device)


def as_bytes(storage: Any) -> Any:
    """A tensor of all of a storage's bytes."""
    return torch().empty(0, dtype=torch().uint8, device=storage.device).set_(storage)


def _in_use() -> Any:
    spec = getattr(sys.modules.get("torch"), "__spec__", None)
    gpus = backend() if spec and not getattr(spec, "_initializing", False) else None
    return gpus if gpus and gpus.is_initialized() else None


def finish_work() -> None:
    """Wait for the GPU's queued work, on every stream. Raises where its context is broken."""
    if gpus := _in_use():
        for index in range(gpus.device_count()):
            if gpus.memory_reserved(index):
                gpus.synchronize(index)


def empty_cache() -> None:
    """Give the driver back the memory that no tensor uses."""
    if gpus := _in_use():
        gpus.empty_cache()


def memory_in_use() -> int | None:
    """The bytes that this process has taken on its GPUs. None until it has used one."""
    gpus = _in_use()
    return gpus and sum(map(gpus.memory_reserved, range(gpus.device_count())))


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
