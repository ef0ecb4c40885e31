"""Let a task return tensors that are on a GPU, and free the GPU after it. Runs on a worker."""

from __future__ import annotations

import contextlib
import copyreg
import importlib
import traceback
from collections.abc import Iterator
from typing import Any

from ..cells.sync.kinds import devices
from ..compat.helpers import dask_serialize
from ..importing import when_imported


def _on_a_device_that_exists() -> Any:
    def rebuild(data: bytearray, device: str, dtype: Any) -> Any:  # so that it travels by value
        torch = importlib.import_module("torch")
        kind, _, index = device.partition(":")
        backend = getattr(torch, kind, None)
        exists = backend and backend.is_available() and int(index or 0) < backend.device_count()
        on_host = (
            torch.frombuffer(data, dtype=torch.uint8) if data else torch.empty(0, device="cpu")
        )
        storage = on_host.to(device if exists else "cpu", copy=True).untyped_storage()
        if not exists:
            storage._offload_device = device  # as `devices.allocate` marks it
        return torch.storage.TypedStorage(wrap_storage=storage, dtype=dtype, _internal=True)

    return rebuild


_rebuild = _on_a_device_that_exists()


def _is_on_a_gpu(storage: Any) -> bool:
    return devices.home_of(storage) not in ("cpu", "meta")


def _reduce_storage(typed: Any) -> Any:
    storage = typed._untyped_storage
    if not _is_on_a_gpu(storage):
        return typed.__reduce__()
    data = bytearray(storage.nbytes())
    if data:
        torch = devices.torch()
        torch.frombuffer(data, dtype=torch.uint8).copy_(devices.as_bytes(storage))
    return _rebuild, (data, devices.home_of(storage), typed.dtype)


def _adjust_pickling() -> None:
    """Dask's own way fails for such a tensor, and PyTorch's cannot be loaded without its device."""
    torch = devices.torch()
    as_array = dask_serialize.dispatch(torch.Tensor)

    def serialize(tensor: Any) -> Any:
        if tensor.layout != torch.strided or _is_on_a_gpu(tensor.untyped_storage()):
            raise NotImplementedError  # so Dask pickles it
        return as_array(tensor)

    dask_serialize.register(torch.Tensor, serialize)
    copyreg.pickle(torch.storage.TypedStorage, _reduce_storage)


def prepare() -> None:
    when_imported("torch", _adjust_pickling)


@contextlib.contextmanager
def freeing_the_gpu() -> Iterator[None]:
    """Dask keeps a task's error, whose frames would keep every tensor that the task had."""
    try:
        yield
    except BaseException as error:
        link: BaseException | None = error
        for _ in range(100):  # a chain may go in a circle
            if link:
                traceback.clear_frames(link.__traceback__)
                link = link.__cause__ or link.__context__
        raise
    finally:
        with contextlib.suppress(RuntimeError):
            devices.empty_cache()
