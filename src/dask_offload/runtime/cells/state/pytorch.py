"""PyTorch's random states and global settings. For both sides.

A notebook with no GPU keeps what concerns one, so that it reaches the next job.
"""

from __future__ import annotations

import functools
import inspect
from collections.abc import Mapping
from typing import Any

from ..sync.kinds import devices, tensors

_FLAGS = (
    *("backends.cudnn.enabled", "backends.cudnn.benchmark", "backends.cudnn.deterministic"),
    *("backends.cudnn.allow_tf32", "backends.cudnn.fp32_precision", "backends.fp32_precision"),
    *("backends.cuda.matmul.fp32_precision", "backends.cudnn.conv.fp32_precision"),
    # Or a hook that is added on one side would take the place of one from the other.
    "utils.hooks.RemovableHandle.next_id",
    *(f"_tensor_str.PRINT_OPTS.{name}" for name in ("precision", "threshold", "edgeitems")),
    *(f"_tensor_str.PRINT_OPTS.{name}" for name in ("linewidth", "sci_mode")),
)
_CALLS = {
    "get_default_dtype": "set_default_dtype",
    "is_grad_enabled": "set_grad_enabled",
    "is_anomaly_enabled": "set_anomaly_enabled",
    "get_float32_matmul_precision": "set_float32_matmul_precision",
    "get_deterministic_debug_mode": "set_deterministic_debug_mode",
}
_DEVICE = "default device"

_missing_device: dict[str, str] = {}


def _as_bytes(state: Any) -> bytes:
    return bytes(tensors.memory_of(state.untyped_storage()).read(0))


def _as_tensor(torch: Any, data: bytes) -> Any:
    return torch.frombuffer(bytearray(data), dtype=torch.uint8)


def random_state(torch: Any) -> bytes:
    return _as_bytes(torch.get_rng_state())


def set_random_state(torch: Any, state: bytes) -> None:
    torch.set_rng_state(_as_tensor(torch, state))


def _read(torch: Any, name: str) -> Any:
    try:
        if name in _CALLS:
            return getattr(torch, name)()
        return functools.reduce(getattr, name.split("."), torch)
    except (AttributeError, RuntimeError):  # this version lacks it, or a newer flag overrules it
        return NotImplemented


def _default_device(torch: Any) -> str | None:
    context = getattr(torch._GLOBAL_DEVICE_CONTEXT, "device_context", None)
    return str(context.device) if context else _missing_device.get(_DEVICE)


def settings(torch: Any) -> dict[str, Any]:
    values = {name: _read(torch, name) for name in (*_CALLS, *_FLAGS)}
    known = {name: value for name, value in values.items() if value is not NotImplemented}
    return {**known, _DEVICE: _default_device(torch)}


def set_settings(torch: Any, values: Mapping[str, Any]) -> None:
    for name in (*_CALLS, *_FLAGS):
        if name not in values or _read(torch, name) in (values[name], NotImplemented):
            continue
        if name in _CALLS:
            getattr(torch, _CALLS[name])(values[name])
        else:
            *path, last = name.split(".")
            setattr(functools.reduce(getattr, path, torch), last, values[name])
    if (device := values[_DEVICE]) != _default_device(torch):
        _missing_device.clear()
        if device and not devices.exists(device):
            _missing_device[_DEVICE], device = device, None
        torch.set_default_device(device)


class CudaRandom:
    """The GPUs' generators. Until CUDA has started, PyTorch queues the calls that seed them."""

    def __init__(self) -> None:
        self._value: Any = None
        self._queued: list[Any] = []
        self._seedings = 0

    def _queue(self, torch: Any) -> list[Any]:
        return [each[0] for each in torch.cuda._lazy_seed_tracker.get_calls() if each]

    def read(self, torch: Any) -> Any:
        if torch.cuda.is_initialized():
            return "states", [_as_bytes(state) for state in torch.cuda.get_rng_state_all()]
        if (queued := self._queue(torch)) != self._queued:
            self._queued, self._seedings = queued, self._seedings + 1
            # With a count, since to give the same seed again is to start over.
            seed = inspect.getclosurevars(queued[-1]).nonlocals.get("seed")
            self._value = None if seed is None else ("seed", seed, self._seedings)
        return self._value

    def write(self, torch: Any, value: Any) -> None:
        if value and torch.cuda.is_available():
            if value[0] == "seed":
                torch.cuda.manual_seed_all(value[1])
            else:
                torch.cuda.init()
                for index, state in enumerate(value[1][: torch.cuda.device_count()]):
                    torch.cuda.set_rng_state(_as_tensor(torch, state), index)
        self._value, self._queued = value, self._queue(torch)


CUDA_RANDOM = CudaRandom()
