"""JAX's arrays and config, and the functions that `jax.jit` returns. For both sides.

An array never changes, so it is known by its identity, and is read only when it has to travel.
"""

from __future__ import annotations

import enum
import functools
import importlib
import itertools
import re
import types
import weakref
from collections.abc import Callable, Mapping
from typing import Any

from ...form import Form, Role, Side
from ...memory import HostMemory, chunk_count
from .. import attached, instances, iterators
from . import jax_traces
from .jax_traces import watch as watch

_EACH_SIDES_OWN = re.compile("platform|device|backend|xla|cuda|rocm|gpu|tpu|cpu|cluster|pjrt")
_PLAIN = (bool, int, float, str, enum.Enum, type(None))
_SMALL = 1024
_IDENTITY = "JAX's array"

_serials = itertools.count()
_contents: dict[int, Content] = {}  # by the array's id


class Content:
    """An array's bytes. It has them itself only between their arrival and the array's making."""

    def __init__(self, size: int) -> None:
        self.size, self.serial = size, next(_serials)
        self.data: Any = None
        self.array: Callable[[], Any] = lambda: None

    def join(self, array: Any) -> None:
        self.array = weakref.ref(array, functools.partial(_contents.pop, id(array)))
        _contents[id(array)], self.data = self, None


class _Memory:
    def __init__(self, content: Content) -> None:
        self._content, self._array, self.size = content, content.array(), content.size

    @functools.cached_property
    def _host(self) -> HostMemory:
        numpy, content = importlib.import_module("numpy"), self._content
        if self._array is not None:
            return HostMemory(memoryview(numpy.asarray(self._array).ravel().view(numpy.uint8)))
        if content.data is None:
            content.data = numpy.empty(self.size, numpy.uint8)
        return HostMemory(memoryview(content.data))

    def read(self, chunk: int) -> Any:
        return self._host.read(chunk)

    def write(self, chunk: int, data: Any) -> None:
        self._host.write(chunk, data)

    def fingerprints(self) -> list[Any]:
        return [self._content.serial] * chunk_count(self.size)


def _new_array(content: Content, dtype: str, shape: tuple[int, ...], is_weak: bool) -> Any:
    if (array := content.array()) is None:
        jax = importlib.import_module("jax")
        array = jax.device_put(content.data.view(jax.numpy.dtype(dtype)).reshape(shape))
        if is_weak:
            array.aval = array.aval.update(weak_type=True)
        content.join(array)
    return array


def _new_deleted(dtype: str, shape: tuple[int, ...]) -> Any:
    """It takes no memory for long."""
    return importlib.import_module("jax.numpy").zeros(shape, dtype)


def _delete(array: Any) -> None:
    array.delete()


setattr(_delete, iterators.ONE_WAY, True)


def _array(array: Any, side: Side) -> Form:
    """One that was donated to a computation is deleted on the other side too."""
    if array.is_deleted():
        return Form((_new_deleted, array.dtype.name, array.shape), (_delete,), _IDENTITY)
    if array.nbytes < _SMALL or not array.is_fully_addressable:
        return instances.by_pickle(array, side)._replace(identity=_IDENTITY)
    if id(array) not in _contents:
        Content(array.size * array.dtype.itemsize).join(array)
    build = (_new_array, _contents[id(array)], array.dtype.name, array.shape, array.weak_type)
    return Form(build, identity=_IDENTITY)


def _new_jitted(function: Any, info: Any) -> Any:
    return importlib.import_module("jax._src.pjit")._cpp_pjit(function, info)


def _fill_jitted(jitted: Any, notes: Any, pairs: tuple[tuple[str, Any], ...]) -> None:
    vars(jitted).update(pairs)
    if type(jitted._fun) is types.MethodType:
        jax_traces.adopt(jitted, notes)


def _jitted(jitted: Any, side: Side) -> Form:
    """Its pickle drops what `lower` needs. An update keeps its function, and so its traces."""
    own = dict(vars(jitted))
    if not {"_fun", "_jit_info"} <= own.keys():
        return instances.by_pickle(jitted, side)
    function, info = own.pop("_fun"), own.pop("_jit_info")
    pairs = tuple(pair for pair in own.items() if pair[0] != "__wrapped__")
    notes = attached.find_notes(function) if type(function) is types.MethodType else None
    fill = (_fill_jitted, notes, pairs)
    return Form((_new_jitted, function, info), fill, "jax.jit", role=Role.CODE)


FORMS: dict[str, Callable[[Any, Side], Form]] = {
    "jaxlib.PjitFunction": _jitted,
    "jaxlib.ArrayImpl": _array,
    f"{__name__.partition('.')[0]}.Content": lambda content, _: Form(
        (Content, content.size), memory=_Memory
    ),
}


def _config(jax: Any) -> dict[str, Any]:
    values = jax.config.values.items()
    return {n: v for n, v in values if isinstance(v, _PLAIN) and not _EACH_SIDES_OWN.search(n)}


def read(jax: Any) -> dict[str, Any]:
    return _config(jax) | jax_traces.cleared


def write(jax: Any, values: Mapping[str, Any]) -> None:
    for name, now in _config(jax).items():
        if values.get(name, now) != now:
            jax.config.update(name, values[name])
    jax_traces.follow(values)
