"""Functions under `functools.cache` or `lru_cache`, with what they remember. For both sides.

A cache has no way in or out but calls. So it is read as the garbage collector sees it, and filled
by calls during which its function returns what it is told to.
"""

from __future__ import annotations

import functools
import gc
import pickle
import sys
import types
from collections.abc import Callable
from typing import Any

from ..form import Form, Role, Side, Step
from .code import module_attribute

Call = tuple[tuple[Any, ...], tuple[Any, ...], Any]  # arguments, names and values in turn, result

_COUNTING = ("cache_info", "cache_clear")
_NOT_THE_USERS = ("__", "cache_parameters", *_COUNTING)


def _remembered(wrapper: Any) -> list[tuple[Any, Any]]:
    """Keys and results, the least recently used first."""
    info, held = wrapper.cache_info(), gc.get_referents(wrapper)
    *_, table = (each for each in held if type(each) is dict and each is not vars(wrapper))
    if info.maxsize is None or not table:
        return list(table.items())
    link = type(next(iter(table.values())))
    flat = [each for each in held if each is not link and each is not type(wrapper)]
    pairs = list(zip(flat[::2], flat[1::2], strict=False))[: len(table)]
    if {id(key) for key, _ in pairs} != set(map(id, table)):
        raise pickle.PicklingError("its cache cannot be read in this version of Python")
    return pairs


@functools.cache
def _keyword_mark() -> object:
    """What stands in a key between the arguments and the keywords."""
    probe = functools.cache(lambda **_: None)
    probe(name=0)
    return _remembered(probe)[0][0][0]


def _as_call(key: Any, result: Any, is_typed: bool) -> Call:
    """A typed key ends with the type of each value."""
    if type(key) is not tuple:
        return (key,), (), result
    mark = next((i for i, each in enumerate(key) if each is _keyword_mark()), None)
    if mark is None:
        return key[: len(key) // (1 + is_typed)], (), result
    rest = key[mark + 1 :]
    return key[:mark], rest[: (len(rest) - mark) // 3 * 2] if is_typed else rest, result


def _told(*_: object, _offload_result: object, **__: object) -> object:
    return _offload_result


def _info(wrapper: Any, hits: int, misses: int) -> Any:
    info = type(wrapper).cache_info(wrapper)
    return info._replace(hits=info.hits + hits, misses=info.misses + misses)


def _clear(wrapper: Any) -> None:
    for name in _COUNTING:
        vars(wrapper).pop(name, None)
    wrapper.cache_clear()


def _count_from(wrapper: Any, hits: int, misses: int) -> None:
    """Its counts cannot be set, so the two methods that know of them are replaced."""
    info = wrapper.cache_info()
    wrapper.cache_info = functools.partial(_info, wrapper, hits - info.hits, misses - info.misses)
    wrapper.cache_clear = functools.partial(_clear, wrapper)


def _fill(wrapper: Any, calls: tuple[Call, ...], pairs: Any, counts: Any = (0, 0)) -> None:
    for name in [name for name in vars(wrapper) if not name.startswith(_NOT_THE_USERS)]:
        del vars(wrapper)[name]
    vars(wrapper).update(pairs)
    _clear(wrapper)
    function = wrapper.__wrapped__
    own = function.__code__, function.__kwdefaults__
    function.__code__ = _told.__code__.replace(co_freevars=own[0].co_freevars)
    try:
        for arguments, keywords, result in calls:
            function.__kwdefaults__ = {"_offload_result": result}
            wrapper(*arguments, **dict(zip(keywords[::2], keywords[1::2], strict=True)))
    finally:
        function.__code__, function.__kwdefaults__ = own
    _count_from(wrapper, *counts)


def _new(function: Any, size: int | None, is_typed: bool) -> Any:
    return functools.lru_cache(size, is_typed)(function)


def _cache(wrapper: Any, _: Side) -> Form:
    module, name = getattr(wrapper, "__module__", ""), getattr(wrapper, "__qualname__", "")
    if module != "__main__" and getattr(sys.modules.get(module), name, None) is wrapper:
        return Form((module_attribute, module, name), role=Role.CODE)
    size, is_typed = wrapper.cache_parameters().values()
    build = (_new, wrapper.__wrapped__, size, is_typed)
    if type(wrapper.__wrapped__) is not types.FunctionType:
        return Form(build, role=Role.CODE)
    calls = tuple(_as_call(*pair, is_typed) for pair in _remembered(wrapper))
    own = (p for p in vars(wrapper).items() if not p[0].startswith(_NOT_THE_USERS))
    return Form(build, (_fill, calls, tuple(own), wrapper.cache_info()[:2]), role=Role.CODE)


FORMS: dict[str, Callable[[Any, Side], Form]] = {"functools._lru_cache_wrapper": _cache}
INLINE: dict[str, Callable[[Any, Side], Step] | None] = {}
