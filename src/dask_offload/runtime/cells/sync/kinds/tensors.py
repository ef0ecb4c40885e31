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

from .. import names
from ..form import Form, Role, Side, Step, call
from ..memory import HostMemory, Memory, view_at
from . import devices, instances
from .devices import torch

_LENDER = "_offload_lender"
_HOOKS = ("_backward_hooks", "_post_accumulate_grad_hooks")
_SMALL_TENSOR = 2**16
_BY_ROWS, _BY_COLUMNS = ("crow_indices", "col_indices"), ("ccol_indices", "row_indices")
_SPARSE_PARTS = {
    "torch.sparse_coo": ("_indices", "_values"),
    **dict.fromkeys(("torch.sparse_csr", "torch.sparse_bsr"), (*_BY_ROWS, "values")),
    **dict.fromkeys(("torch.sparse_csc", "torch.sparse_bsc"), (*_BY_COLUMNS, "values")),
}


def _sparse_parts(tensor: Any) -> list[Any]:
    return [getattr(tensor.detach(), name)() for name in _SPARSE_PARTS[str(tensor.layout)]]


def storages_of(tensor: Any) -> list[Any]:
    """One for an ordinary tensor. Those of its parts for a sparse one, or one that wraps others."""
    functorch = torch()._C._functorch
    with as_plain_tensors():
        if functorch.is_functorch_wrapped_tensor(tensor):
            parts = [functorch.get_unwrapped(tensor)]
        elif hasattr(type(tensor), "__tensor_flatten__"):
            parts = [getattr(tensor, name) for name in tensor.__tensor_flatten__()[0]]
        elif tensor.layout is torch().strided:
            return [tensor.untyped_storage()] if torch()._C._has_storage(tensor) else []
        else:
            with torch()._C._DisableTorchDispatch():
                parts = _sparse_parts(tensor) if str(tensor.layout) in _SPARSE_PARTS else []
    return [storage for part in parts for storage in storages_of(part)]


def missing_device(tensor: Any) -> str | None:
    """Where a tensor belongs, if it is on the CPU only for want of that."""
    for storage in storages_of(tensor):
        if storage.device.type == "cpu" and (home := devices.home_of(storage)) != "cpu":
            return home
    return None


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
    storage.data_ptr()  # which raises if a CUDA graph has taken its memory back
    memory = None if storage.device.type == "meta" else memory_of
    return Form((devices.allocate, storage.nbytes(), devices.home_of(storage)), memory=memory)


def _why_no_graph(step: Any) -> str:
    namespace = vars(sys.modules["__main__"])

    def is_its_result(value: object) -> bool:
        return issubclass(type(value), torch().Tensor) and value.grad_fn is step  # type: ignore[attr-defined]

    variables = {name: value for name, value in namespace.items() if not name.startswith("_")}
    own = (name for name, value in variables.items() if is_its_result(value))
    holders = (
        f"a tensor in {name}"
        for name, value in variables.items()
        if names.scan([value], namespace, is_its_result, set())[1]
    )
    what = next(own, None) or next(holders, f"the result of {type(step).__name__}")
    return (
        f"backward() cannot go through {what}, which was computed on the other side of %%offload, "
        "where its graph stayed. Put the forward and the backward pass on the same side."
    )


@functools.cache
def _graph_end(name: str) -> Any:
    """A step of a graph that raises. It has the name of the real one, so a tensor prints alike."""

    def forward(context: Any, tensor: Any, _: Any) -> Any:
        context.mark_dirty(tensor)
        return tensor

    def backward(context: Any, *_: object) -> None:
        with as_plain_tensors():
            raise RuntimeError(_why_no_graph(context))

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


def as_plain_tensors() -> Any:
    """Within it, no subclass and no default device has a say."""
    return torch()._C.DisableTorchFunction()


def _place(tensor: Any) -> tuple[Any, ...]:
    if tensor.layout != torch().strided:
        is_coalesced = tensor.is_sparse and tensor.is_coalesced()
        return (
            tensor.layout,
            tuple(tensor.size()),
            is_coalesced,
            *map(_place, _sparse_parts(tensor)),
        )
    shape = tuple(tensor.size()), tensor.stride()
    flags = tensor.is_conj(), tensor.is_neg()
    return tensor.untyped_storage(), tensor.dtype, tensor.storage_offset(), *shape, *flags


def _view(first: Any, *rest: Any) -> Any:
    """The tensor at a `_place`."""
    return (_sparse if isinstance(first, torch().layout) else _strided)(first, *rest)


def _sparse(layout: Any, size: Any, is_coalesced: bool, *places: Any) -> Any:
    parts = [_strided(*place) for place in places]
    options = {"device": parts[-1].device, "check_invariants": False}
    if layout == torch().sparse_coo:
        return torch().sparse_coo_tensor(*parts, size, is_coalesced=is_coalesced, **options)
    return torch().sparse_compressed_tensor(*parts, size, layout=layout, **options)


def _strided(storage: Any, dtype: Any, offset: int, size: Any, stride: Any, *flags: bool) -> Any:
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
    with as_plain_tensors(), torch().inference_mode(tensor.is_inference()):
        now = _place(tensor)
        if now[0] is not place[0] or now[1:] != place[1:]:
            if tensor.is_leaf:
                tensor.requires_grad_(False)
            tensor.data = _view(*place)
        _set_graph(tensor, requires_grad, graph)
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


def _type_of(tensor: Any) -> tuple[Any, ...]:
    return tensor.dtype, tensor.size(), tensor.device  # a lazy parameter has no `shape`


def _set_grad(tensor: Any, grad: Any) -> None:
    if grad is None or _type_of(grad) == _type_of(tensor):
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
    """Such as a quantized one, whose pickle drops these two."""
    instances.fill_reduced(tensor, False, *state)
    if tensor.is_leaf:
        tensor.requires_grad_(requires_grad)
        tensor.grad = grad


def _gradient(tensor: Any) -> Any:
    """One that a CUDA graph's next run has overwritten is of no use, and counts as none."""
    grad = tensor.grad if tensor.is_leaf or tensor.retains_grad else None
    try:
        if grad is not None and not grad.is_cpu:
            storages_of(grad)[0].data_ptr()
    except RuntimeError:
        return None
    return grad


def _is_usual(tensor: Any) -> bool:
    has_place = tensor.layout == torch().strided or str(tensor.layout) in _SPARSE_PARTS
    return has_place and not (tensor.is_quantized or tensor.is_nested)


def _tensor(tensor: Any, side: Side) -> Form:
    cls = type(tensor)
    with as_plain_tensors():
        wraps = cls.__torch_dispatch__ is not torch().Tensor.__torch_dispatch__
        if wraps or not _is_usual(tensor):
            build, arguments, *rest = instances.reduced(tensor)
            grad = tensor.grad if tensor.is_leaf else None
            fill = (_fill_unusual, tensor.requires_grad and tensor.is_leaf, grad, *rest)
            return Form((call, build, *arguments), fill, role=Role.OWN_PICKLING)
        place, step = _place(tensor), tensor.grad_fn
        is_real = step is not None and not hasattr(step, "is_graph_end")
        graph = step and (type(step).__name__, step._sequence_nr() if is_real else None)
        gradient = tensor.requires_grad, _gradient(tensor)
        hooks = tuple(None if step else getattr(tensor, name, None) for name in _HOOKS)
        return Form(
            (_new_tensor, cls, tensor.is_inference(), *place),
            (fill_tensor, cls, place, gradient, graph, hooks, tuple(vars(tensor).items())),
            ("tensor", tensor.is_inference(), tensor.layout),
            links=graph_leaves if is_real else None,
        )


def held_ids(tensor: Any) -> list[int]:
    """Of the objects that a tensor holds in C++, where Python's collector does not see them."""
    with as_plain_tensors():
        grad = tensor.grad if tensor.is_leaf else None
        return [*map(id, storages_of(tensor)), id(grad), id(tensor._base)]


def _from_bytes(data: bytes, dtype: Any, shape: tuple[int, ...]) -> Any:
    return torch().frombuffer(bytearray(data), dtype=dtype).reshape(shape).clone()


def reduce_temporary(tensor: Any) -> Step:
    """Such as a generator's state. A small one goes by value, since its storage is new too."""
    if not _is_usual(tensor):
        return (call, *_flattened(tensor.__reduce_ex__(5)))
    is_plain = tensor.is_cpu and tensor.layout == torch().strided and not missing_device(tensor)
    if is_plain and 0 < tensor.nbytes <= _SMALL_TENSOR:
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
    "torch.device": lambda value, _: (torch().device, devices.meant_by(value) or str(value)),
    **dict.fromkeys(("torch.dtype", "torch.layout", "torch.memory_format")),
}
