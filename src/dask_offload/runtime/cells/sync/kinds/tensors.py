"""PyTorch's tensors, with their storages, gradients and hooks. For both sides.

A tensor is its place in a storage, so tensors that share memory go on sharing it. The graph that
computed a tensor cannot travel: on the other side, `backward()` through it raises.
"""

from __future__ import annotations

import array
import ctypes
import functools
import sys
from collections.abc import Callable, Iterator
from typing import Any

from ..form import Form, Role, Side, Step, call
from ..memory import HostMemory, Memory, view_at
from . import devices, instances
from .devices import torch

_LENDER = "_offload_lender"
_HOOKS = ("_backward_hooks", "_post_accumulate_grad_hooks")
_SMALL_TENSOR = 2**16
_NO_GRAPH = (
    "backward() cannot go through a tensor that was computed on the other side of %%offload, "
    "since its graph stayed there. Put the forward and the backward pass on the same side."
)


def storage_behind(link: object) -> Any:
    """The storage of the tensor that is an array's base, as after `tensor.numpy()`."""
    if "torch" not in sys.modules or not isinstance(link, torch().Tensor):
        return None
    storage = link.untyped_storage()
    # On its real device, `.cpu().numpy()` would have been a copy.
    return storage if devices.home_of(storage) == "cpu" else None


def memory_of(storage: Any) -> Memory:
    if storage.device.type == "cpu":
        return HostMemory.at(storage.data_ptr(), storage.nbytes(), storage)
    return devices.DeviceMemory(storage)


def is_borrowed(storage: Any) -> bool:
    """Its memory is another object's, as after `torch.from_numpy`, and it does not say whose."""
    return storage.device.type == "cpu" and not storage.resizable() and storage.nbytes() > 0


def lend(storage: Any, owner: Any, offset: int) -> None:
    """Note whose memory a borrowed storage lies in."""
    setattr(storage, _LENDER, (owner, offset))


def address_of(owner: Any) -> int:
    """Of the memory of a storage, an array or a bytearray."""
    if isinstance(owner, torch().UntypedStorage):
        return int(owner.data_ptr())
    if isinstance(owner, bytearray | array.array):
        return ctypes.addressof(ctypes.c_char.from_buffer(owner))
    return int(owner.ctypes.data)


def _borrow(owner: Any, offset: int, size: int) -> Any:
    view = view_at(address_of(owner) + offset, size)
    storage = torch().frombuffer(view, dtype=torch().uint8).untyped_storage()
    lend(storage, owner, offset)  # which also keeps that memory alive
    return storage


def _storage(storage: Any, _: Side) -> Form:
    if lender := getattr(storage, _LENDER, None):
        return Form((_borrow, *lender, storage.nbytes()))
    memory = None if storage.device.type == "meta" else memory_of
    return Form((devices.allocate, storage.nbytes(), devices.home_of(storage)), memory=memory)


@functools.cache
def _graph_end(name: str) -> Any:
    """A step of a graph that raises. It has the name of the real one, so a tensor prints alike."""

    def forward(context: Any, tensor: Any, _: Any) -> Any:
        context.mark_dirty(tensor)
        return tensor

    def backward(*_: object) -> None:
        raise RuntimeError(_NO_GRAPH)

    steps = {"forward": staticmethod(forward), "backward": staticmethod(backward)}
    function: Any = type("GraphEnd", (torch().autograd.Function,), steps)
    function._backward_cls.__name__, function._backward_cls.is_graph_end = name, True
    return function


def graph_leaves(tensor: Any) -> Iterator[Any]:
    seen, steps = set(), [tensor.grad_fn]
    while steps:
        if (step := steps.pop()) is not None and step not in seen:
            seen.add(step)
            steps += [following for following, _ in step.next_functions]
            if hasattr(step, "variable"):
                yield step.variable


def _as_plain_tensors() -> Any:
    """Within it, no subclass and no default device has a say."""
    return torch()._C.DisableTorchFunction()


def _place(tensor: Any) -> tuple[Any, ...]:
    shape = tuple(tensor.size()), tensor.stride()
    flags = tensor.is_conj(), tensor.is_neg()
    return tensor.untyped_storage(), tensor.dtype, tensor.storage_offset(), *shape, *flags


def _view(storage: Any, dtype: Any, offset: int, size: Any, stride: Any, *flags: bool) -> Any:
    view = torch().empty(0, dtype=dtype, device=storage.device).set_(storage, offset, size, stride)
    view = view.conj() if flags[0] else view
    return torch()._neg_view(view) if flags[1] else view


def _new_tensor(cls: Any, is_inference: bool, *place: Any) -> Any:
    with torch().inference_mode(is_inference):
        return torch().Tensor._make_subclass(cls, _view(*place))


def fill_tensor(
    tensor: Any, cls: Any, place: Any, gradient: Any, graph: Any, hooks: Any, pairs: Any
) -> None:
    requires_grad, grad = gradient
    with _as_plain_tensors(), torch().inference_mode(tensor.is_inference()):
        now = _place(tensor)
        if now[0] is not place[0] or now[1:] != place[1:]:
            if tensor.is_leaf:
                tensor.requires_grad_(False)
            tensor.data = _view(*place)
        _set_graph(tensor, requires_grad, graph)
        if grad is not None and grad.device != tensor.device:  # it was computed with no GPU
            grad.data = grad.data.to(tensor.device)
        if tensor.is_leaf or tensor.retains_grad or grad is not None:
            if not tensor.is_leaf:
                tensor.retain_grad()
            _set_grad(tensor, grad)
        for name, table in zip(_HOOKS, hooks, strict=True):
            if graph is None and getattr(tensor, name, None) is not table:
                setattr(tensor, name, table)
    if type(tensor) is not cls:  # as when a lazy module's parameter gets its shape
        tensor.__class__ = cls
    vars(tensor).clear()
    vars(tensor).update(pairs)


def _set_grad(tensor: Any, grad: Any) -> None:
    if grad is None or (grad.dtype, grad.shape) == (tensor.dtype, tensor.shape):
        tensor.grad = grad
        return
    # The two came to differ through `.data`, which PyTorch allows, and that is the only way.
    real, grad.data = grad.data, tensor.data
    tensor.grad = grad
    grad.data = real


def _set_graph(tensor: Any, requires_grad: bool, graph: tuple[str, int | None] | None) -> None:
    if graph is None:
        if not tensor.is_leaf:
            tensor.detach_()
        tensor.requires_grad_(requires_grad)
    elif tensor.is_leaf or graph[1] is not None:  # else the sender only has our own graph's end
        if tensor.is_leaf:
            tensor.requires_grad_(False)
        with torch().enable_grad():
            _graph_end(graph[0]).apply(tensor, torch().zeros((), device="cpu", requires_grad=True))


def _fill_unusual(tensor: Any, requires_grad: bool, grad: Any, *state: Any) -> None:
    """Such as a sparse one, whose pickle drops these two."""
    instances.fill_reduced(tensor, False, *state)
    if tensor.is_leaf:
        tensor.requires_grad_(requires_grad)
        tensor.grad = grad


def _tensor(tensor: Any, side: Side) -> Form:
    cls = type(tensor)
    with _as_plain_tensors():
        wraps = cls.__torch_dispatch__ is not torch().Tensor.__torch_dispatch__
        if wraps or tensor.layout != torch().strided or tensor.is_quantized or tensor.is_nested:
            build, arguments, *rest = instances.reduced(tensor)
            grad = tensor.grad if tensor.is_leaf else None
            fill = (_fill_unusual, tensor.requires_grad and tensor.is_leaf, grad, *rest)
            return Form((call, build, *arguments), fill, role=Role.OWN_PICKLING)
        place, step = _place(tensor), tensor.grad_fn
        is_real = step is not None and not hasattr(step, "is_graph_end")
        graph = step and (type(step).__name__, step._sequence_nr() if is_real else None)
        gradient = tensor.requires_grad, tensor.grad if not step or tensor.retains_grad else None
        hooks = tuple(None if step else getattr(tensor, name, None) for name in _HOOKS)
        return Form(
            (_new_tensor, cls, tensor.is_inference(), *place),
            (fill_tensor, cls, place, gradient, graph, hooks, tuple(vars(tensor).items())),
            ("tensor", tensor.is_inference()),
            links=graph_leaves if is_real else None,
        )


def held_ids(tensor: Any) -> list[int]:
    """Of the objects that a tensor holds in C++, where Python's collector does not see them."""
    with _as_plain_tensors():
        grad = tensor.grad if tensor.is_leaf else None
        return [id(tensor.untyped_storage()), id(grad), id(tensor._base)]


def _from_bytes(data: bytes, dtype: Any, shape: tuple[int, ...]) -> Any:
    return torch().frombuffer(bytearray(data), dtype=dtype).reshape(shape).clone()


def reduce_temporary(tensor: Any) -> Step:
    """Such as a generator's state. A small one goes by value, since its storage is new too."""
    if tensor.layout != torch().strided or tensor.is_quantized:
        return (call, *_flattened(tensor.__reduce_ex__(5)))
    if tensor.device.type == "cpu" and 0 < tensor.nbytes <= _SMALL_TENSOR:
        copy = tensor.detach().resolve_conj().resolve_neg().contiguous().clone()
        data = bytes(memory_of(copy.untyped_storage()).read(0))
        return _from_bytes, data, tensor.dtype, tuple(tensor.shape)
    return (_view, *_place(tensor))


def _flattened(reduced: Any) -> Step:
    return reduced[0], *reduced[1]


def _typed(storage: Any, dtype: Any) -> Any:
    return torch().storage.TypedStorage(wrap_storage=storage, dtype=dtype, _internal=True)


FORMS: dict[str, Callable[[Any, Side], Form]] = {
    "torch.Tensor": _tensor,
    "torch.UntypedStorage": _storage,
}

INLINE: dict[str, Callable[[Any, Side], Step] | None] = {
    "torch.TypedStorage": lambda value, _: (_typed, value._untyped_storage, value.dtype),
    **dict.fromkeys(("torch.dtype", "torch.device", "torch.layout", "torch.memory_format")),
}
