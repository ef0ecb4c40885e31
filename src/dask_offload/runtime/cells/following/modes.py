"""Have tensors belong where they would be on a machine with their GPU. For both sides.

All of them lie on the CPU, and only their storages' marks differ. `_Requests` sees the calls of
PyTorch's Python API, and so those that name a device. `_Results` sees each operation below that,
also in `backward()` and under `vmap`, and marks what it makes. Importing this imports PyTorch.
"""

from __future__ import annotations

import contextlib
import importlib
import sys
import threading
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from ..sync.kinds import devices, tensors
from ..sync.wrapping import wrap

torch = devices.torch()
_Tensor = torch.Tensor
_defaults: Any = importlib.import_module("torch.utils._device")
_FunctionMode: Any = torch.overrides.TorchFunctionMode
_modes: Any = importlib.import_module("torch.utils._python_dispatch")
_DispatchMode: Any = _modes.TorchDispatchMode
_FACTORIES = _defaults._device_constructors()
_DRAWS = torch.Tag.nondeterministic_seeded

Arguments = tuple[Any, ...]
Options = dict[str, Any]


class _Call(threading.local):
    """The call of the Python API that is under way."""

    target: str | None = None  # the device that it has named
    inputs: Arguments = ()


_call = _Call()
_has_told_of_draws = False
_missing_kinds: list[str] = []  # asked once a cell, since CUDA's build looks for its driver


def _make(target: str | None, inputs: Arguments, function: Any, args: Any, kwargs: Any) -> Any:
    __tracebackhide__ = True
    outer = _call.target, _call.inputs
    _call.target, _call.inputs = target, inputs
    try:
        return function(*args, **kwargs)
    finally:
        _call.target, _call.inputs = outer


def _tensors_in(values: Iterable[Any]) -> Iterator[Any]:
    for value in values:
        if isinstance(value, _Tensor):
            yield value
        elif isinstance(value, list | tuple) and value and not isinstance(value[0], int | float):
            yield from _tensors_in(value)


def _first_missing(inputs: Iterable[Any]) -> str | None:
    return next(filter(None, map(tensors.missing_device, inputs)), None)


def _home(tensor: Any) -> str:
    return tensors.missing_device(tensor) or "cpu"


def _target(given: Any) -> str | None:
    """What an argument names: the CPU or a missing device. None for all else."""
    if isinstance(given, _Tensor):
        return tensors.missing_device(given) or _target(given.device)
    if type(given) is int:
        given = f"{devices.usual_kind()}:{given}"
    if not isinstance(given, str | torch.device):
        return None
    if meant := devices.meant_by(given):
        return meant
    device = torch.device(given)
    if device.type in _missing_kinds:
        return f"{device.type}:{device.index or 0}"
    return "cpu" if device.type == "cpu" else None


def _moved(tensor: Any, target: str) -> Any:
    if tensor is None or _home(tensor) == target or not tensor.is_cpu:
        return tensor
    return _make(target, (), tensor.to, (), {"copy": True})


def _make_on(target: str, function: Any, args: Arguments, kwargs: Options) -> Any:
    """The arguments now ask for the CPU. Where that has copied nothing, the real device would."""
    __tracebackhide__ = True
    made = _make(target, (), function, args, kwargs)
    if not isinstance(made, _Tensor):
        return made
    with tensors.as_plain_tensors():
        source = _home(args[0]) if args and isinstance(args[0], _Tensor) else target
        was_cheap = _home(made) != target
    made = _moved(made, target) if was_cheap else made
    with tensors.as_plain_tensors():
        if source != target and made.grad_fn is not None:
            made.grad_fn.register_hook(lambda grads, _: tuple(_moved(g, source) for g in grads))
    return made


def _with_cpu(given: Any) -> Any:
    return given if isinstance(given, _Tensor) else "cpu"


def _to(function: Any, args: Arguments, kwargs: Options) -> Any:
    """`to` and `type_as`."""
    __tracebackhide__ = True
    if len(args) > 1 and (target := _target(args[1])):
        return _make_on(target, function, (args[0], _with_cpu(args[1]), *args[2:]), kwargs)
    for name in ("device", "other", "tensor"):
        if target := _target(kwargs.get(name)):
            return _make_on(target, function, args, {**kwargs, name: _with_cpu(kwargs[name])})
    return function(*args, **kwargs)


def _cpu(function: Any, args: Arguments, kwargs: Options) -> Any:
    return _make_on("cpu", function, args, kwargs)


def _cuda(function: Any, args: Arguments, kwargs: Options) -> Any:
    """Or the method that is named after another kind of GPU."""
    given = args[1] if len(args) > 1 else kwargs.get("device")
    named = given if isinstance(given, str | torch.device) else f"{function.__name__}:{given or 0}"
    if (target := _target(named)) in (None, "cpu"):
        return function(*args, **kwargs)
    layout = {"memory_format": kwargs.get("memory_format", torch.preserve_format)}
    return _make_on(str(target), _Tensor.to, (args[0], "cpu"), layout)


def _type(function: Any, args: Arguments, kwargs: Options) -> Any:
    """As in `x.type(torch.cuda.FloatTensor)`, which names a device too."""
    given = args[1] if len(args) > 1 else kwargs.get("dtype")
    name = f"{given.__module__}.{given.__name__}" if isinstance(given, type) else given
    if not isinstance(name, str):
        return function(*args, **kwargs)
    target: str | None = "cpu"
    if ".cuda." in name:
        target = tensors.missing_device(args[0]) or _target("cuda")
    if target is None:
        return function(*args, **kwargs)
    return _make_on(target, function, (args[0], name.replace(".cuda.", ".")), {})


def _numpy(function: Any, args: Arguments, kwargs: Options) -> Any:
    """An array never shares a GPU's memory."""
    __tracebackhide__ = True
    return function(_moved(args[0], "cpu"), *args[1:], **kwargs)


def _device(function: Any, args: Arguments, _: Options) -> Any:
    missing = tensors.missing_device(args[0])
    return devices.stand_in(missing) if missing else function(*args)


def _same_device(function: Any, args: Arguments, kwargs: Options) -> Any:
    """`torch.device(x.device)`."""
    return args[0] if len(args) == 1 and devices.meant_by(args[0]) else function(*args, **kwargs)


def _parse_to(function: Any, args: Arguments, kwargs: Options) -> Any:
    """How a module's `to` reads its arguments. It would make a new `device` of a stand-in."""
    given = args[0] if args else kwargs.get("device")
    if isinstance(given, str) or (target := _target(given)) in (None, "cpu"):
        return function(*args, **kwargs)
    if type(given) is not torch.device:
        args = (_with_cpu(given), *args[1:]) if args else args
        kwargs = {**kwargs, "device": "cpu"} if "device" in kwargs else kwargs
        given = devices.stand_in(str(target))
    return given, *function(*args, **kwargs)[1:]


def _deepcopy(function: Any, args: Arguments, kwargs: Options) -> Any:
    """Its storage is made with no operation."""
    _mark(copy := function(*args, **kwargs), _home(args[0]))
    return copy


def _with_lengths(function: Any, args: Arguments, kwargs: Options) -> Any:
    """The lengths of packed sequences are always on the CPU."""
    data, lengths = _make(None, args, function, args, kwargs)
    _mark(lengths, "cpu")
    return data, lengths


def _mark(tensor: Any, device: str) -> None:
    for storage in tensors.storages_of(tensor):
        if storage.device.type == "cpu":
            devices.mark(storage, device)


_RULES: dict[Any, Callable[[Any, Arguments, Options], Any]] = {
    _Tensor.to: _to,
    _Tensor.type_as: _to,
    _Tensor.cpu: _cpu,
    **{getattr(_Tensor, kind, _Tensor.cuda): _cuda for kind in ("cuda", devices.usual_kind())},
    _Tensor.type: _type,
    _Tensor.numpy: _numpy,
    _Tensor.__array__: _numpy,
    _Tensor.__deepcopy__: _deepcopy,
    _Tensor.device.__get__: _device,
    torch.device: _same_device,
    torch._C._nn._parse_to: _parse_to,
    torch._pack_padded_sequence: _with_lengths,
    torch._pad_packed_sequence: _with_lengths,
}


class _Requests(_FunctionMode):  # type: ignore[misc]
    def __torch_function__(
        self, function: Any, _: Any, args: Arguments = (), kwargs: Options | None = None
    ) -> Any:
        __tracebackhide__ = True
        kwargs = kwargs or {}
        if rule := _RULES.get(function):
            return rule(function, args, kwargs)
        given, is_factory = kwargs.get("device"), function in _FACTORIES
        if given is None and is_factory:
            given = _defaults.CURRENT_DEVICE
        if given is not None and (target := _target(given)):
            return _make_on(target, function, args, {**kwargs, "device": "cpu"})
        return _make(None, () if is_factory else (*args, *kwargs.values()), function, args, kwargs)


def _tell_of_draws(before: Any, device: str) -> None:
    global _has_told_of_draws
    with tensors.as_plain_tensors():
        _has_told_of_draws = not torch.equal(before, torch.get_rng_state())
    if _has_told_of_draws:
        print(
            f"[dask-offload] The CPU has drawn random numbers in place of {device}, so they and "
            "later draws are not those of a run on a GPU. To get those, run this cell on one.",
            file=sys.stderr,
        )


class _Results(_DispatchMode):  # type: ignore[misc]
    supports_higher_order_operators = True

    def __torch_dispatch__(
        self, operation: Any, _: Any, args: Arguments = (), kwargs: Options | None = None
    ) -> Any:
        __tracebackhide__ = True
        may_draw = not _has_told_of_draws and _DRAWS in getattr(operation, "tags", ())
        with tensors.as_plain_tensors():
            before = torch.get_rng_state() if may_draw else None
            result = operation(*args, **(kwargs or {}))
        if _call.target == "cpu" or not (made := list(_tensors_in([result]))):
            return result
        inputs = list(_tensors_in((*args, *(kwargs or {}).values())))
        # An operation such as `one_hot` begins with a new tensor that is made from none.
        home = _call.target or _first_missing(inputs) or _first_missing(_tensors_in(_call.inputs))
        if home:
            if before is not None:
                _tell_of_draws(before, home)
            is_fresh = operation is torch.ops.aten.lift_fresh.default  # as `torch.tensor` makes it
            old = () if is_fresh else [s for each in inputs for s in tensors.storages_of(each)]
            for storage in (s for each in made for s in tensors.storages_of(each)):
                if storage not in old and storage.device.type == "cpu" and storage.resizable():
                    devices.mark(storage, home)
        return result


def _overlooking_ours(has_torch_function: Any, values: Any) -> bool:
    """Any mode turns off the fast path of attention, whose results differ where there is a mask."""
    if not isinstance(torch.overrides._get_current_function_mode(), _Requests):
        return bool(has_torch_function(values))
    with torch.overrides._pop_mode_temporarily():
        return bool(has_torch_function(values))


def _backward(run: Any, outputs: Any, *args: Any, **kwargs: Any) -> Any:
    """Autograd puts each gradient beside its tensor, with no operation where both are here."""
    __tracebackhide__ = True
    if not _is_followed():
        return run(outputs, *args, **kwargs)  # another thread's
    with _Requests():  # which is off within a call that it handles, but hooks are the user's code
        grads = _make(None, (), run, (outputs, *args), kwargs)
    if not kwargs.get("accumulate_grad"):
        pairs = zip(grads, args[3], strict=True)
        return tuple(_moved(g, _home(x)) if isinstance(x, _Tensor) else g for g, x in pairs)
    for leaf in (each for output in _tensors_in(outputs) for each in tensors.graph_leaves(output)):
        if leaf.grad is not None:
            _mark(leaf.grad, _home(leaf))
    return grads


def _unfollowed(function: Any, *args: Any, **kwargs: Any) -> Any:
    """For `torch.jit.trace`'s check, which fails under any mode, and keeps no result."""
    with _modes._disable_current_modes():
        return function(*args, **kwargs)


def _start_followed(start: Any, thread: Any) -> None:
    """Modes are a thread's own. Entering one would also set flags that all threads share."""
    run, own = thread.run, vars(thread).get("run")

    def followed() -> None:
        vars(thread).update(run=own) if own else vars(thread).pop("run")
        torch._C._push_on_torch_function_stack(_Requests())
        torch._C._push_on_torch_dispatch_stack(_Results())
        try:
            run()
        finally:
            torch._C._pop_torch_dispatch_stack(None)
            torch._C._pop_torch_function_stack()

    if _is_followed() and thread.ident is None:
        thread.run = followed
    start(thread)


def _is_followed() -> bool:
    """Of this thread."""
    return any(isinstance(each, _Results) for each in _modes._get_current_dispatch_mode_stack())


def _restore_on_cpu(storage: Any, location: str) -> Any:
    """For `torch.load`. None leaves the storage to PyTorch's own rules."""
    if location.partition(":")[0] not in _missing_kinds:
        return None
    devices.mark(storage, str(_target(location)))
    return storage


@contextlib.contextmanager
def _wrapped(module: Any, name: str, wrapper: Any) -> Iterator[None]:
    real = getattr(module, name)
    wrap(module, name, wrapper)
    try:
        yield
    finally:
        setattr(module, name, real)


@contextlib.contextmanager
def following() -> Iterator[None]:
    _missing_kinds[:] = devices.missing_kinds()
    loaders, loader = torch.serialization._package_registry, (0, lambda _: None, _restore_on_cpu)
    if devices.missing_default:  # so that the cell can read it, and take it back
        torch.set_default_device(devices.missing_default)
        devices.missing_default = None
    loaders.insert(0, loader)
    try:
        with (
            _wrapped(torch.overrides, "has_torch_function", _overlooking_ours),
            _wrapped(torch.autograd, "_engine_run_backward", _backward),
            _wrapped(torch.jit._trace, "_check_trace", _unfollowed),
            _wrapped(threading.Thread, "start", _start_followed),
            _Requests(),
            _Results(),
        ):
            yield
    finally:
        loaders.remove(loader)
        if default := devices.default():  # a missing one would fail outside a followed cell
            devices.set_default(default)
