"""PyTorch's random states and global settings. For both sides.

A notebook with no GPU keeps what concerns one, so that it reaches the next job.
"""

from __future__ import annotations

import functools
import inspect
from collections.abc import Mapping
from typing import Any

from ..sync.kinds import devices, tensors

FLAGS = (
    *("backends.cudnn.enabled", "backends.cudnn.benchmark", "backends.cudnn.deterministic"),
    *("backends.cudnn.allow_tf32", "backends.cudnn.fp32_precision", "backends.fp32_precision"),
    *("backends.cuda.matmul.fp32_precision", "backends.cudnn.conv.fp32_precision"),
    *(
        f"backends.cuda.matmul.allow_{kind}_reduced_precision_reduction"
        for kind in ("fp16", "bf16")
    ),
    *("backends.cuda.matmul.allow_fp16_accumulation", "backends.cudnn.rnn.fp32_precision"),
    *("backends.mkldnn.enabled", "backends.mkldnn.deterministic"),
    *("utils.deterministic.fill_uninitialized_memory", "hub._hub_dir"),
    *("distributions.Distribution._validate_args", "multiprocessing._sharing_strategy"),
    *(f"__future__._{kind}_module_params_on_conversion" for kind in ("overwrite", "swap")),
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
    **{
        f"backends.cuda.{kind}_sdp_enabled": f"backends.cuda.enable_{kind}_sdp"
        for kind in ("flash", "mem_efficient", "math", "cudnn")
    },
    "backends.cuda.fp16_bf16_reduction_math_sdp_allowed": (
        "backends.cuda.allow_fp16_bf16_reduction_math_sdp"
    ),
    "backends.mha.get_fastpath_enabled": "backends.mha.set_fastpath_enabled",
}
_DEVICE, _AUTOCAST = "default device", "autocast"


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
        found = functools.reduce(getattr, name.split("."), torch)
        return found() if name in _CALLS else found
    except (AttributeError, RuntimeError):  # this version lacks it, or a newer flag overrules it
        return NotImplemented


def settings(torch: Any) -> dict[str, Any]:
    values = {name: _read(torch, name) for name in (*_CALLS, *FLAGS)}
    known = {name: value for name, value in values.items() if value is not NotImplemented}
    return {**known, _DEVICE: devices.default(), _AUTOCAST: _autocast(torch)}


def _autocast(torch: Any) -> list[tuple[str, bool, Any]]:
    kinds = ("cpu", "cuda") if hasattr(torch, "get_autocast_dtype") else ()
    return [(k, torch.is_autocast_enabled(k), torch.get_autocast_dtype(k)) for k in kinds]


def set_settings(torch: Any, values: Mapping[str, Any]) -> None:
    for name in (*_CALLS, *FLAGS):
        if name not in values or _read(torch, name) in (values[name], NotImplemented):
            continue
        if name in _CALLS:
            functools.reduce(getattr, _CALLS[name].split("."), torch)(values[name])
        else:
            *path, last = name.split(".")
            setattr(functools.reduce(getattr, path, torch), last, values[name])
    if values[_DEVICE] != devices.default():
        devices.set_default(values[_DEVICE])
    for kind, is_on, dtype in values[_AUTOCAST] if _autocast(torch) else ():
        torch.set_autocast_enabled(kind, is_on)
        torch.set_autocast_dtype(kind, dtype)


class GpuRandom:
    """The GPUs' generators. Until a GPU has started, PyTorch queues the calls that seed them.

    Ours are queued too, since a cell that has not used its GPU may still fork a child that does.
    """

    def __init__(self) -> None:
        self._value: Any = None
        self._queued: list[Any] = []
        self._seedings = 0

    def _queue(self, gpus: Any) -> list[Any]:
        return [each[0] for each in gpus._lazy_seed_tracker.get_calls() if each]

    def read(self, _: Any) -> Any:
        gpus = devices.backend()
        if gpus.is_initialized():
            return "states", [_as_bytes(state) for state in gpus.get_rng_state_all()]
        if (queued := self._queue(gpus)) != self._queued:
            self._queued, self._seedings = queued, self._seedings + 1
            # With a count, since to give the same seed again is to start over.
            seed = inspect.getclosurevars(queued[-1]).nonlocals.get("seed")
            self._value = None if seed is None else ("seed", seed, self._seedings)
        return self._value

    def write(self, torch: Any, value: Any) -> None:
        gpus = devices.backend()

        def set_states() -> None:  # not `set_rng_state`, which would wait for the start to end
            for generator, state in zip(gpus.default_generators, value[1], strict=False):
                generator.set_state(_as_tensor(torch, state))

        if value and value[0] == "seed":
            gpus.manual_seed_all(value[1])
        elif value:  # as a seed, so that it replaces an earlier one, and a later one replaces it
            gpus._lazy_call(set_states, seed_all=True)
        self._value, self._queued = value, self._queue(gpus)


GPU_RANDOM = GpuRandom()
