"""How JAX flattens a class of the notebook's, as read from its registry. For both sides."""

from __future__ import annotations

import contextlib
import dataclasses
import functools
import gc
import inspect
import sys
import types
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from ..compiled_in import cells_of

_DATACLASS, _NODE = "register_dataclass", "register_pytree_node"
_MODULES = ("jax._src.tree_util", "jax.tree_util")

Call = tuple[str, tuple[Any, ...]]  # a function of `jax.tree_util`, and its arguments but the first

_calls: dict[type, Call] = {}  # JAX keeps these classes for good too
_held: dict[type, Callable[[], object]] = {}
_blanks: list[object] = []  # they must not be finalized


class _Called(BaseException):
    """With the code that was about to run, and its variables."""


def _inside() -> Any:
    return sys.modules[_MODULES[0]]


def _first_call(method: str, blank: object) -> tuple[Any, ...] | None:
    """The Python code, if any, that the registry's method calls with `blank`. None of it runs."""

    def stop(frame: types.FrameType, event: str, _: object) -> None:
        if event == "call" and any(each is blank for each in _arguments(frame)[0]):
            raise _Called(frame.f_code, dict(frame.f_locals), *_arguments(frame))

    def look() -> tuple[Any, ...] | None:
        sys.setprofile(stop)
        try:
            with contextlib.suppress(Exception):  # as from `attrgetter`, which names no children
                getattr(_inside().default_registry, method)(blank)
        except _Called as called:
            return called.args
        return None

    with ThreadPoolExecutor(1) as thread:  # this one may have a profiler already
        return thread.submit(look).result()


def _arguments(frame: types.FrameType) -> tuple[list[Any], dict[str, Any]]:
    names, more, more_by_name, values = inspect.getargvalues(frame)
    count = frame.f_code.co_argcount
    in_order = [*(values.get(name) for name in names[:count]), *values.get(more or "", ())]
    by_name = {name: values.get(name) for name in names[count:]}
    return in_order, by_name | values.get(more_by_name or "", {})


def _call_with(function: Any, before: Any, after: Any, by_name: Any, tree: Any) -> Any:
    return function(*before, tree, *after, **dict(by_name))


def _keys_function(cls: type) -> Any:
    """JAX does not tell which function names the children, so see which one it calls."""
    if inspect.isabstract(cls):
        return None
    native = next(b for b in cls.__mro__ if type(vars(b).get("__new__")) is type(len))
    _blanks.append(blank := native.__new__(cls))  # type: ignore[call-overload]
    named, plain = _first_call("flatten_with_path", blank), _first_call("flatten", blank)
    if named is None:
        return None
    code, values, in_order, by_name = named
    if plain and code is plain[0] and [*map(id, values.values())] == [*map(id, plain[1].values())]:
        return None
    function = next(
        each
        for each in gc.get_referrers(code)
        if type(each) is types.FunctionType and _has_closure(each, values)
    )
    place = [*map(id, in_order)].index(id(blank))
    before, after = tuple(in_order[:place]), tuple(in_order[place + 1 :])
    return functools.partial(_call_with, function, before, after, tuple(by_name.items()))


def _has_closure(function: Any, values: dict[str, Any]) -> bool:
    return all(values.get(name, held) is held for name, held in cells_of(function).items())


def registration(cls: type) -> Call | None:
    """The call that registers it as it is registered here."""
    if cls not in _calls and (entry := _inside()._registry.get(cls)):
        flatten, unflatten = entry
        if getattr(flatten, "__qualname__", "").startswith(f"{_DATACLASS}."):
            given = cells_of(flatten)
            fields = given["data_fields"], given["meta_fields"]
            every = dataclasses.fields(cls) if dataclasses.is_dataclass(cls) else ()
            extra = tuple(f.name for f in every if f.init and f.name not in fields[0] + fields[1])
            name, arguments = _DATACLASS, fields
        else:
            name, arguments, extra = _NODE, (flatten, unflatten), _keys_function(cls)
        _calls[cls] = name, (*arguments, extra) if extra else arguments  # older releases take none
    return _calls.get(cls)


@contextlib.contextmanager
def held_back(name: str) -> Iterator[None]:
    """A library's base class registers a new class at once, by the fields that it has so far.

    JAX takes no registration back, so that one must wait to see whether the true one comes.
    """

    def hold(real: Any, nodetype: type, *arguments: Any, **options: Any) -> Any:
        call = functools.partial(real, nodetype, *arguments, **options)
        if not (is_holding and nodetype.__name__ == name):  # an import may have kept this
            return call()
        _held[nodetype] = call
        return nodetype

    is_holding = True
    real = {n: getattr(_inside(), n) for n in (_DATACLASS, _NODE) if hasattr(_inside(), n)}
    for module in _MODULES:
        vars(sys.modules[module]).update({n: functools.partial(hold, f) for n, f in real.items()})
    try:
        yield
    finally:
        is_holding = False
        for module in _MODULES:
            vars(sys.modules[module]).update(real)


def register(cls: type, call: Call | None) -> None:
    held = _held.pop(cls, None)
    if cls in _inside()._registry:
        return
    if call:
        _calls[cls] = call
        getattr(_inside(), call[0])(cls, *call[1])
    elif held:
        held()
