"""JAX's arrays and config, and what `jax.jit` has compiled in. For both sides.

An array never changes, so it is known by its identity, and is read only when it has to travel.
"""

from __future__ import annotations

import contextlib
import enum
import functools
import importlib
import itertools
import re
import sys
import types
import uuid
import weakref
from collections.abc import Callable, Mapping
from typing import Any

from ...form import Form, Side
from ...memory import HostMemory, chunk_count
from ...wrapping import wrap
from .. import compiled_in, instances, iterators

_EACH_SIDES_OWN = re.compile("platform|device|backend|xla|cuda|rocm|gpu|tpu|cpu|cluster|pjrt")
_PLAIN = (bool, int, float, str, enum.Enum, type(None))
_SMALL = 1024
_IDENTITY = "JAX's array"
_ADDRESS = re.compile("0x[0-9a-f]+")
_ALL, _ONE = "clear_caches", "clear_cache"

_serials = itertools.count()
_contents: dict[int, Content] = {}  # by the array's id
#: A new word for each call of those two, so that the other side forgets its traces too.
_cleared = {_ALL: "", _ONE: ""}
_this_cache = uuid.uuid4().hex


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


FORMS: dict[str, Callable[[Any, Side], Form]] = {
    "jaxlib.ArrayImpl": _array,
    f"{__name__.partition('.')[0]}.Content": lambda content, _: Form(
        (Content, content.size), memory=_Memory
    ),
}


def _key(function: Any, info: Any, avals: Any, args: Any, kwargs: Any) -> str:
    """Equal for the calls that share a trace. A wrapper gets the notes of what it wraps."""
    static = [args[place] for place in info.static_argnums if -len(args) <= place < len(args)]
    static += [kwargs.get(name) for name in info.static_argnames]
    shape = sys.modules["jax"].tree_util.tree_structure((args, kwargs))
    name = getattr(getattr(function, "__code__", None), "co_name", None)
    parts = name, _cleared[_ALL], avals, shape, compiled_in.mark_of(static)
    return _ADDRESS.sub("", repr(parts))


def _trace(trace: Any, function: Any, info: Any, *rest: Any) -> Any:
    """What was traced in this process is in JAX's own cache, so only another's can differ."""
    __tracebackhide__ = True
    key = None
    with contextlib.suppress(Exception):  # noting must never fail a call
        if _can_be_noted(function) and (marks := compiled_in.marks_of(function)):
            key = _key(function, info, *rest[-3:])
    if key is None:
        return trace(function, info, *rest)
    table, place = _notes(function)
    traces = table.get(place, ())
    for earlier, cache, then in traces:
        if earlier == key:
            if cache != _this_cache and (stale := compiled_in.changed(then, marks)):
                raise compiled_in.CompiledWithOther(function, min(stale))
            return trace(function, info, *rest)
    traced = trace(function, info, *rest)
    written = compiled_in.changed(marks, compiled_in.marks_of(function))  # as by a counter
    marks = tuple(pair for pair in marks if pair[0] not in written)
    table[place] = (*traces, (key, _this_cache, marks))
    return traced


def _notes(function: Any) -> tuple[dict[str, Any], str]:
    is_named = "<" not in getattr(function, "__qualname__", "<")
    return compiled_in.place_of_notes(function, function, is_named)


def _can_be_noted(function: Any) -> bool:
    """A bound method has no attributes. JAX's own functions are many, and read no user's global."""
    if type(function) is types.FunctionType:
        return bool(function.__closure__) or compiled_in.is_users(function)
    return type(function) is not types.MethodType and instances.attributes_of(function) is not None


def _clear_all(clear: Any) -> None:
    _cleared[_ALL] = uuid.uuid4().hex
    clear()


def _clear_one(clear: Any, compiled: Any) -> None:
    _cleared[_ONE] = uuid.uuid4().hex
    if _can_be_noted(compiled._fun):
        table, place = _notes(compiled._fun)
        table[place] = ()
    clear(compiled)


@functools.cache
def watch() -> None:
    """From now on, what a trace reads is noted. An older JAX has no place to see that."""
    jax, pjit = sys.modules["jax"], sys.modules.get("jax._src.pjit")
    if hasattr(pjit, "_trace_for_jit") and hasattr(pjit, "jit_evict_fn"):
        wrap(pjit, "_trace_for_jit", _trace)
        wrap(pjit, "jit_evict_fn", _clear_one)
        wrap(jax, _ALL, _clear_all)


def _config(jax: Any) -> dict[str, Any]:
    values = jax.config.values.items()
    return {n: v for n, v in values if isinstance(v, _PLAIN) and not _EACH_SIDES_OWN.search(n)}


def read(jax: Any) -> dict[str, Any]:
    return _config(jax) | _cleared


def write(jax: Any, values: Mapping[str, Any]) -> None:
    global _this_cache
    for name, now in _config(jax).items():
        if values.get(name, now) != now:
            jax.config.update(name, values[name])
    if (cleared := {name: values[name] for name in _cleared}) != _cleared:
        jax.clear_caches()
        _cleared.update(cleared)
        _this_cache = uuid.uuid4().hex
