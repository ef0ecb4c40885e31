"""Numba's compiled functions, and its random states. For both sides.

Its pickle gives a function a copy of its globals. Here the Python function travels as any other,
and is compiled again. A signature that the other side has compiled gets the globals of that time.
"""

from __future__ import annotations

import contextlib
import functools
import gc
import importlib
import pickle
import sys
import types
import uuid
from collections.abc import Callable, Iterator
from typing import Any

from ... import names
from ...form import Form, Role, Side
from ...wrapping import wrap
from .. import compiled_in
from ..code import module_attribute

Pairs = tuple[tuple[str, Any], ...]

# What each class calls the signatures to compile.
_SIGNATURES = ("sigs", "siglist", "typesigs")
_MARKS, _ROUND = compiled_in.NOTES, "_offload_round"
_UNSEEN = "unseen"  # the mark of a value that was compiled in before we watched

_arriving: dict[Any, Pairs] = {}  # the marks of one that compiles as it is made, by its function


@contextlib.contextmanager
def _given(function: Any, used: Pairs) -> Iterator[None]:
    """Compiling reads the globals, which may have arrived without their names so far."""
    namespace = function.__globals__
    earlier = {name: namespace[name] for name, _ in used if name in namespace}
    namespace.update(used)
    try:
        yield
    finally:
        for name, _ in used:
            del namespace[name]
        namespace.update(earlier)


def _dispatcher(compiled: Any) -> Any:
    """The part that compiles, and on which we note what it has read."""
    builder = getattr(compiled, "gufunc_builder", None)
    return builder.nb_func if builder else getattr(compiled, "_dispatcher", compiled)


def _python_function(compiled: Any) -> Any:
    return _dispatcher(compiled).py_func


def _notes(dispatcher: Any) -> tuple[dict[str, Any], str]:
    function = dispatcher.py_func
    named = function.__globals__.get(function.__qualname__)
    return compiled_in.place_of_notes(dispatcher, function, _dispatcher(named) is dispatcher)


def _compile(real: Any, dispatcher: Any, sig: Any, *args: Any, **kwargs: Any) -> Any:
    __tracebackhide__ = True
    if not compiled_in.is_users(function := dispatcher.py_func):
        return real(dispatcher, sig, *args, **kwargs)
    read = sys.modules["numba.core.sigutils"].normalize_signature
    key = tuple(read(sig)[0])
    if any(tuple(read(each)[0]) == key for each in dispatcher.overloads):
        return real(dispatcher, sig, *args, **kwargs)
    table, place = _notes(dispatcher)
    noted = dict(table.get(place) or _arriving.get(function, ()))
    now = compiled_in.marks_of(function)
    stale = compiled_in.changed(noted.setdefault(str(key), now), now)
    own = {name.removeprefix(f"{function.__module__}."): mark for name, mark in stale.items()}
    if unseen := [name for name, mark in own.items() if mark == _UNSEEN]:
        raise compiled_in.CompiledUnseen(function, unseen)
    for name, mark in own.items():
        if type(mark) is not tuple or "." in name or name in function.__code__.co_freevars:
            raise compiled_in.CompiledWithOther(function, name)
    with _given(function, tuple((name, mark[0]) for name, mark in own.items())):
        compiled = real(dispatcher, sig, *args, **kwargs)
    table[place] = tuple(noted.items())
    return compiled


def _recompile(real: Any, dispatcher: Any) -> None:
    """The other side then makes its copy anew."""
    table, place = _notes(dispatcher)
    table[place], vars(dispatcher)[_ROUND] = (), uuid.uuid4().hex
    real(dispatcher)


def _earlier_marks(function: Any, overload: Any) -> Pairs:
    """Its typed code has the values that it read, unless it came from a cache on disk."""
    blocks = getattr(overload.type_annotation, "blocks", {}).values()
    values: Iterator[Any] = (
        getattr(step, "value", None) for block in blocks for step in block.body
    )
    then = {v.name: v.value for v in values if type(v).__name__ in ("Global", "FreeVar")}
    read, mark = compiled_in.read_by(function)

    def earlier(name: str) -> Any:
        value = then.get(name.removeprefix(f"{function.__module__}."), read)
        if value is read:  # unused code, another function's global, or a module's
            return mark(read[name]) if _is_code(read[name]) else _UNSEEN
        return mark(value) if _is_fixed(value) else _UNSEEN

    return tuple((name, earlier(name)) for name in read)


def _is_code(value: Any) -> bool:
    is_numbas = str(type(value).__module__).startswith("numba.")
    return is_numbas or callable(value) or isinstance(value, types.ModuleType)


def _is_fixed(value: Any) -> bool:
    """Of an array there is only the object, which may have changed in place since."""
    if isinstance(value, tuple):
        return all(map(_is_fixed, value))
    return value is None or _is_code(value) or sys.modules["numpy"].isscalar(value)


def _note_earlier(dispatcher: Any) -> None:
    read = sys.modules["numba.core.sigutils"].normalize_signature
    table, place = _notes(dispatcher)
    marks = {
        str(tuple(read(sig)[0])): _earlier_marks(dispatcher.py_func, overload)
        for sig, overload in dispatcher.overloads.items()
    }
    table[place] = tuple((marks | dict(table.get(place, ()))).items())


@functools.cache
def watch() -> None:
    plain = importlib.import_module("numba.core.dispatcher").Dispatcher
    classes = plain, importlib.import_module("numba.np.ufunc.ufuncbuilder").UFuncDispatcher
    for each in [each for each in gc.get_objects() if issubclass(type(each), classes)]:
        if getattr(each, "overloads", None) and compiled_in.is_users(each.py_func):
            _note_earlier(each)
    for cls in classes:
        wrap(cls, "compile", _compile)
    wrap(plain, "recompile", _recompile)


def _rebuild(
    cls: Any, function: Any, state: Pairs, signatures: bytes, used: Pairs, marks: Pairs = ()
) -> Any:
    given = {**dict(state), **pickle.loads(signatures)}
    if "uuid" in given:  # by which it would find the old one, whose function may have changed
        given["uuid"] = uuid.uuid4().hex
    _arriving[function] = marks
    try:
        with _given(function, used):
            return cls._rebuild(**given)
    finally:
        del _arriving[function]


def _fill(compiled: Any, marks: Pairs, *loops: Any) -> None:
    vars(_dispatcher(compiled))[_MARKS] = marks
    if loops:
        _add_loops(compiled, *loops)


def _add_loops(ufunc: Any, signatures: bytes, is_frozen: bool, used: Pairs) -> None:
    """A `vectorize`d function gives a result in the type of the first loop that fits."""
    with _given(_python_function(ufunc), used):
        for each in pickle.loads(signatures):
            if each not in ufunc._dispatcher.overloads:
                ufunc.add(each)
    if is_frozen:
        ufunc.disable_compile()


def _compiled(compiled: Any, side: Side) -> Form:
    function, cls = _python_function(compiled), type(compiled)
    module, name = function.__module__, function.__qualname__
    if module != "__main__" and getattr(sys.modules.get(module), name, None) is compiled:
        return Form((module_attribute, module, name), role=Role.CODE)
    state = compiled._reduce_states()
    state.update({"uuid": ""} if "uuid" in state else {})
    signatures = {key: list(state.pop(key)) for key in _SIGNATURES if key in state}
    read = sorted(names.of_code(function.__code__).sure) if any(signatures.values()) else ()
    found = ((each, function.__globals__.get(each, compiled)) for each in read)
    used = tuple(pair for pair in found if pair[1] is not compiled)
    own = vars(_dispatcher(compiled))
    marks = own.get(_MARKS, ())
    fill: tuple[Any, ...] = (_fill, marks)
    if "siglist" in signatures:
        fill += (pickle.dumps(signatures["siglist"]), state["frozen"], used)
        signatures, state["frozen"], used = {"siglist": []}, False, ()
    build = (_rebuild, cls, function, tuple(state.items()), pickle.dumps(signatures))
    return Form((*build, used, marks), fill, (id(cls), own.get(_ROUND)), role=Role.CODE)


FORMS: dict[str, Callable[[Any, Side], Form]] = dict.fromkeys(
    ("numba.Dispatcher", "numba.UFuncDispatcher", "numba.DUFunc", "numba.GUFunc"), _compiled
)


def _generators(numba: Any) -> tuple[int, int]:
    """Compiled code has its own, in place of `random`'s and NumPy's."""
    return numba._helperlib.rnd_get_py_state_ptr(), numba._helperlib.rnd_get_np_state_ptr()


def read(numba: Any) -> list[Any]:
    return [numba._helperlib.rnd_get_state(each) for each in _generators(numba)]


def write(numba: Any, states: list[Any]) -> None:
    for generator, state, now in zip(_generators(numba), states, read(numba), strict=True):
        if state != now:
            numba._helperlib.rnd_set_state(generator, state)
