"""NumPy's arrays. For both sides.

An array that owns memory travels as that memory. A view travels as its place in its owner, which
may also be a tensor's storage or a bytearray, so views stay views.
"""

from __future__ import annotations

import array
import contextlib
import gc
import importlib
import mmap
import pickle
import sys
from collections.abc import Callable
from typing import Any

import cloudpickle  # type: ignore[import-untyped]

from ..form import Form, Side, Step
from ..memory import HostMemory, view_at
from . import devices, tensors


def _numpy() -> Any:
    return sys.modules.get("numpy") or importlib.import_module("numpy")


def is_array(value: object) -> bool:
    return type(value) is getattr(sys.modules.get("numpy"), "ndarray", None)


def _bare(value: Any) -> Any:
    """A subclass may give `ravel`, `size` and `flags` other meanings."""
    numpy = _numpy()
    return value if type(value) is numpy.ndarray else numpy.ndarray.view(value, numpy.ndarray)


def address(value: Any) -> int:
    return int(_bare(value).ctypes.data)


def _is_dense(value: Any) -> bool:
    """Whether its items fill one block of memory that begins with the first of them."""
    if value.flags.forc:
        return True
    step = value.itemsize
    for stride, length in sorted(zip(value.strides, value.shape, strict=True)):
        if length > 1 and stride != step:
            return False
        step *= length
    return True


def _holds_pointers(value: Any) -> bool:
    return bool(value.dtype.hasobject or value.dtype.kind == "T")


def _owner(value: Any) -> Any:
    """The last object in the chain of bases whose memory we can send whole."""
    ndarray, owner, link = _numpy().ndarray, value, value
    while link is not None:
        if isinstance(link, ndarray):
            owner = link if _is_dense(_bare(link)) else owner
            link = _bare_base(link)
        elif isinstance(link, memoryview):
            link = link.obj
        elif type(link) in (bytearray, array.array):
            return link
        elif (storage := tensors.storage_behind(link)) is not None:
            return storage
        else:  # `as_strided` puts an object of its own in between
            link = getattr(link, "base", None) if hasattr(link, "__array_interface__") else None
    return owner


def lenders(value: Any) -> list[Any]:
    """What an array can write to, if its memory is that of something like a `BytesIO`."""
    link = _bare_base(value)
    if link is None or not _bare(value).flags.writeable:
        return []
    link = link.obj if isinstance(link, memoryview) else link
    if (
        not _bare(value).size
        or isinstance(link, _numpy().ndarray)
        or tensors.storage_behind(link) is not None
    ):
        return []
    return gc.get_referents(link) if type(link).__name__ == "_BytesIOBuffer" else [link]


def _bare_base(value: Any) -> Any:
    return _numpy().ndarray.base.__get__(value)


def flat_bytes(owner: Any) -> Any:
    """All of an owner's memory, as an array of bytes."""
    numpy = _numpy()
    if isinstance(owner, numpy.ndarray):
        return _bare(owner).ravel("K").view(numpy.uint8)
    if type(owner) in (bytearray, array.array):
        return numpy.frombuffer(owner, numpy.uint8)
    return devices.as_bytes(owner).numpy()


def _read_only_buffer(value: Any) -> Any:
    """The bytes or the map that an array lies in, if that keeps it from being made writable."""
    base = _bare_base(value)
    base = base.obj if isinstance(base, memoryview) else base
    is_fixed = isinstance(base, bytes | mmap.mmap) and memoryview(base).readonly
    return base if is_fixed else None


def memory_of(value: Any) -> HostMemory:
    bare = _bare(value)
    if not _is_dense(bare):  # the other side's is, as that was made from a copy
        raise ValueError("the array has gaps, in memory that is not NumPy's")
    view = view_at(address(value), bare.nbytes)
    is_protected = isinstance(_read_only_buffer(value), mmap.mmap)  # a write would end the process
    return HostMemory(view.toreadonly() if is_protected else view, value)


def _new_owner(cls: Any, shape: Any, dtype: Any, strides: Any) -> Any:
    return _numpy().ndarray.__new__(cls, shape, dtype, strides=strides)


def _new_empty_view(cls: Any, shape: Any, dtype: Any, strides: Any) -> Any:
    """It shares nothing, but PyTorch still judges it by its strides."""
    return _numpy().ndarray.__new__(cls, shape, dtype, bytearray(), 0, strides)


def _new_view(cls: Any, owner: Any, offset: int, shape: Any, dtype: Any, strides: Any) -> Any:
    numpy = _numpy()
    if _holds_pointers(numpy.empty(0, dtype)):
        start = _bare(owner).ravel("K")[offset // dtype.itemsize :]
        return numpy.lib.stride_tricks.as_strided(start, shape, strides).view(cls)
    is_simple = isinstance(owner, numpy.ndarray) and _bare(owner).flags.forc
    return numpy.ndarray.__new__(
        cls, shape, dtype, owner if is_simple else flat_bytes(owner), offset, strides
    )


def _fill(value: Any, shape: Any, writeable: bool, pairs: Any, items: Any = None) -> None:
    ndarray = _numpy().ndarray
    if _bare(value).shape != shape:
        ndarray.shape.__set__(value, shape)
    if items is not None:
        ndarray.setflags(value, write=True)
        bare = _bare(value)
        if isinstance(items, tuple):
            for index, item in zip(_numpy().ndindex(shape), items, strict=True):
                bare[index] = item
        else:
            bare[...] = items[0]
    if writeable and _read_only_buffer(value) is not None:
        raise ValueError("the array lies in read-only memory")
    with contextlib.suppress(ValueError):  # its owner has been made read-only since
        ndarray.setflags(value, write=writeable)
    if pairs:
        vars(value).update(pairs)


def _mapped_file(value: Any) -> Step | None:
    """A map of a file is opened again: it may be far larger than memory, and writes go to it."""
    is_whole = isinstance(_bare_base(value), mmap.mmap) and getattr(value, "filename", None)
    if not is_whole or value.mode == "c":
        return None
    mode, order = "r" if value.mode == "r" else "r+", "C" if value.flags.c_contiguous else "F"
    if mode == "r+":
        value.flush()
    return _numpy().memmap, str(value.filename), value.dtype, mode, value.offset, value.shape, order


def _place(value: Any) -> Step | None:
    """Where it lies in its owner. None for an owner."""
    bare = _bare(value)
    if _bare_base(value) is None or not bare.size or (owner := _owner(value)) is value:
        return None
    if _holds_pointers(bare) != (hasattr(owner, "dtype") and _holds_pointers(owner)):
        return None
    if _holds_pointers(bare) and owner.dtype != bare.dtype:
        return None
    start = address(owner if isinstance(owner, _numpy().ndarray) else flat_bytes(owner))
    return owner, address(bare) - start, bare.shape, bare.dtype, bare.strides


def _array(value: Any, _: Side) -> Form:
    if mapped := _mapped_file(value):
        return Form(mapped)
    cls, bare = type(value), _bare(value)
    pairs = tuple(pair for pair in getattr(value, "__dict__", {}).items() if pair[0] != "_mmap")
    fill = (_fill, bare.shape, bare.flags.writeable, pairs)
    if place := _place(value):
        return Form((_new_view, cls, *place), fill)
    if not (bare.size or _bare_base(value) is None or _holds_pointers(bare)):
        return Form((_new_empty_view, cls, bare.shape, bare.dtype, bare.strides), fill)
    dense, plain = _is_dense(bare), bare.flags.c_contiguous
    strides = bare.strides if dense and not plain else None
    build = (_new_owner, cls, bare.shape, bare.dtype, strides)
    identity = (id(cls), bare.dtype, bare.nbytes, strides and (bare.shape, strides))
    if _holds_pointers(bare):
        return Form(build, (*fill, tuple(bare.ravel().tolist())), identity)
    if not dense:
        return Form(build, (*fill, [bare.copy()]), identity)
    return Form(build, fill, identity, memory_of)


def reduce_temporary(value: Any) -> Step | None:
    """A view stays a view of its owner. Any other array goes by value, as NumPy pickles it."""
    place = _place(value)
    return place and (_new_view, type(value), *place)


def _new_record(*place: Any) -> Any:
    return _new_view(_numpy().ndarray, *place)[()]


def _record(record: Any, _: Side) -> Any:
    """An item of a structured array is a view of it, unlike NumPy's other scalars."""
    place = record.dtype.names and record.base is not None and _place(_numpy().asarray(record))
    return place and (_new_record, *place)


def _dtype(dtype: Any, _: Side) -> Step:
    """In one piece: an array is built before any dict, such as that of its fields, is filled."""
    if dtype.isbuiltin == 1:
        return _numpy().dtype, dtype.char
    return pickle.loads, cloudpickle.dumps(dtype)


FORMS: dict[str, Callable[[Any, Side], Form]] = {"numpy.ndarray": _array}
INLINE: dict[str, Callable[[Any, Side], Step] | None] = {
    "numpy.dtype": _dtype,
    "numpy.void": _record,
    **dict.fromkeys(("numpy.generic", "numpy.ufunc", "numpy.MaskedConstant")),
}
