"""PyTorch's `DistributedDataParallel`, whose process group ends with its cell. For both sides.

It travels as its module and its options. Where there is no group, calling it calls that module.
Where there is one, its first call joins it, so that gradients are never left unaveraged.
"""

from __future__ import annotations

import functools
import inspect
import os
from collections.abc import Callable
from typing import Any

from ...form import Form, Side
from ..devices import torch

_OPTIONS = (
    *("dim", "find_unused_parameters", "gradient_as_bucket_view"),
    *("static_graph", "skip_all_reduce_unused_params", "batched_grad_copy"),
)
_FLAGS = {"require_backward_grad_sync": True, "require_forward_param_sync": True}
_WAITING = "_offload_waiting"  # for a group: the options, and whether they are all that it had


def _forward(wrapper: Any, *args: Any, **kwargs: Any) -> Any:
    if torch().distributed.is_initialized():
        _join(wrapper)
        return wrapper.forward(*args, **kwargs)
    if "TORCHELASTIC_RUN_ID" in os.environ and torch().is_grad_enabled():
        raise RuntimeError(
            "This DistributedDataParallel is of an earlier cell. Call init_process_group first."
        )
    return wrapper.module(*args, **kwargs)


def _join(wrapper: Any) -> None:
    own = vars(wrapper)
    pairs, has_device, is_whole = own[_WAITING]
    if not is_whole:
        raise RuntimeError(
            "This DistributedDataParallel is of an earlier cell, and its hooks or its own group "
            "ended with that. Wrap its .module anew."
        )
    del own[_WAITING], own["forward"]
    kept, real = dict(own), torch().nn.parallel.DistributedDataParallel
    options = {k: v for k, v in pairs if k in inspect.signature(real.__init__).parameters}
    device = next(wrapper.module.parameters()).device
    real.__init__(wrapper, wrapper.module, [device] if has_device else None, **options)
    own.update(kept)


def _waiting(wrapper: Any) -> tuple[Any, ...]:
    pairs = [(name, getattr(wrapper, name)) for name in _OPTIONS if hasattr(wrapper, name)]
    if not wrapper.broadcast_buffers:  # newer releases warn if it is given at all
        pairs.append(("broadcast_buffers", False))
    if not getattr(wrapper, "bucket_bytes_cap_default", False):
        pairs.append(("bucket_cap_mb", wrapper.bucket_bytes_cap / 2**20))
    extras = ("_comm_hooks", "buffer_hook", "mixed_precision", "_delay_all_reduce_params")
    is_everyones = wrapper.process_group.size() == int(os.environ.get("WORLD_SIZE", "1"))
    is_whole = is_everyones and not any(getattr(wrapper, name, None) for name in extras)
    return tuple(pairs), bool(wrapper.device_ids), is_whole


def _new(cls: Any) -> Any:
    return object.__new__(cls)


def _fill(wrapper: Any, waiting: Any, pairs: Any) -> None:
    vars(wrapper).clear()
    vars(wrapper).update(pairs, **_FLAGS, forward=functools.partial(_forward, wrapper))
    vars(wrapper)[_WAITING] = waiting


def _wrapper(wrapper: Any, _: Side) -> Form:
    own = vars(wrapper)
    pairs = tuple((name, own[name]) for name in vars(torch().nn.Module()) if name in own)
    return Form((_new, type(wrapper)), (_fill, own.get(_WAITING) or _waiting(wrapper), pairs))


FORMS: dict[str, Callable[[Any, Side], Form]] = {"torch.DistributedDataParallel": _wrapper}
