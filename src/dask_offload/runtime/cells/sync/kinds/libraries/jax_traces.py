"""What JAX has compiled in. For both sides.

A plain notebook traces a function once for each kind of call, and the other side traces it again.
So each trace is noted with a digest of its program. If a later one differs, the marks of what it
could read say whether that is a change of the user's, or only the other hardware.
"""

from __future__ import annotations

import contextlib
import functools
import sys
import types
import uuid
import weakref
from collections.abc import Mapping
from typing import Any

from ...memory import digest
from ...wrapping import wrap
from .. import attached, compiled_in, instances
from ..code import import_name
from .jax_calls import PLAIN, Call, in_words
from .jax_reads import marks_of_trace

_ALL, _ONE = "clear_caches", "clear_cache"
_WRAPPED = ("__wrapped__", "jitted_fn", "_fun")

#: A new word for each call of those two, so that the other side forgets its traces too.
cleared = {_ALL: "", _ONE: ""}
#: By a word in its note, the function of each trace that is in this process's cache.
_cached: weakref.WeakValueDictionary[str, Any] = weakref.WeakValueDictionary()
_digests: weakref.WeakKeyDictionary[Any, bytes] = weakref.WeakKeyDictionary()
_is_refused: weakref.WeakKeyDictionary[Any, bool] = weakref.WeakKeyDictionary()  # by program


def _digest(program: Any) -> bytes:
    """JAX's own text leaves out the constants, and depends on what its caches share."""
    if program not in _digests:
        places: dict[Any, int] = {}

        def of(variables: Any) -> list[Any]:
            return [
                _constant(v.val) if hasattr(v, "val") else places.setdefault(v, len(places))
                for v in variables
            ]

        parts = [of(program.constvars), of(program.invars)]
        for step in program.eqns:
            options = _constant(sorted(step.params.items()))
            parts.append([step.primitive.name, options, of(step.invars), of(step.outvars)])
        _digests[program] = digest(in_words([parts, of(program.outvars)]).encode())
    return _digests[program]


def _constant(value: Any) -> Any:
    if isinstance(value, (*PLAIN, sys.modules["numpy"].dtype)):
        return value
    if isinstance(value, list | tuple):
        return [*map(_constant, value)]
    if type(value).__name__ == "ClosedJaxpr":
        return _digest(value.jaxpr), _constant(value.consts)
    if type(value).__name__ == "Jaxpr":
        return _digest(value)
    return compiled_in.of_array(value) if hasattr(type(value), "__array__") else None


def _with_constants(program: Any) -> bytes:
    return digest(repr(_constant(program)).encode())


def _hardware() -> tuple[Any, ...]:
    """It is empty until some code has asked for it, and what is empty fits any."""
    backends = sys.modules["jax._src.xla_bridge"]._backends
    return tuple((name, each.device_count()) for name, each in sorted(backends.items()))


def _draws() -> Any:
    """It differs after a draw from Python's or NumPy's generator."""
    generator = sys.modules.get("numpy.random")
    state = generator.get_state(legacy=False) if generator else {"state": {}}
    return sys.modules["random"].getstate()[1][-1], state["state"].get("pos")


def _notes(function: Any) -> tuple[dict[str, Any], str]:
    """Each side has its own of what a module has made, so the notes of that are the module's."""
    if compiled_in.is_users(function) and "<" not in function.__qualname__:
        return compiled_in.place_of_notes(function, function, True)
    for module, name, value in compiled_in.module_globals():
        inside = vars(value).items() if compiled_in.is_users_class(value) else ()
        for path, each in ((name, value), *((f"{name}_{k}", v) for k, v in inside)):
            if _leads_to(each, function):
                return vars(module), compiled_in.NOTES + path
    if type(function) is not types.MethodType:
        return vars(function), compiled_in.NOTES
    notes = attached.find_notes(function)
    return attached.give_notes(function, {}) if notes is None else notes, compiled_in.NOTES


def _leads_to(value: Any, function: Any, depth: int = 3) -> bool:
    own = instances.attributes_of(value) if depth and callable(value) else None
    inner = (own[name] for name in _WRAPPED if own and name in own)
    return value is function or any(_leads_to(each, function, depth - 1) for each in inner)


def _can_be_noted(function: Any) -> bool:
    """JAX's own functions are many, and read nothing of the user's."""
    if type(function) is types.FunctionType:
        is_wrapper = function.__closure__ and not import_name(function)
        return bool(is_wrapper) or compiled_in.is_users(function)
    return type(function) is types.MethodType or instances.attributes_of(function) is not None


def _word_for(function: Any) -> str:
    _cached[word := uuid.uuid4().hex] = function
    return word


def _is_cached(word: str, function: Any) -> bool:
    held = _cached.get(word)
    return held is function or (type(held) is types.MethodType and held == function)


def _check(call: Call, program: Any, has_drawn: bool) -> Exception | None:
    """Note a new trace. If JAX makes one beside one that it has, a plain notebook does so too."""
    key = cleared[_ALL], call.key()
    if not (marks := marks_of_trace(call.function, call.static)):
        return None
    table, place = _notes(call.function)
    traces, now = table.get(place, ()), _with_constants(program)
    earlier = [trace for trace in traces if trace[0] == key]
    if same := [trace for trace in earlier if trace[2] == now]:
        _cached[same[0][1]] = call.function
        return None
    if not earlier or any(_is_cached(trace[1], call.function) for trace in earlier):
        hardware = () if has_drawn else _hardware()
        table[place] = (*traces, (key, _word_for(call.function), now, marks, hardware))
        return None
    *_, then, hardware = earlier[-1]
    if then is None:
        read = [name for name, _ in marks if name]
        is_sure = earlier[-1][2] is not None  # that it differs
        return compiled_in.CompiledUnseen(call.function, read) if read or is_sure else None
    if stale := compiled_in.changed(then, marks):
        return compiled_in.CompiledWithOther(call.function, *stale)
    if repr(then) == repr(marks) and (not hardware or _hardware() in (hardware, ())):
        return compiled_in.CompiledWithOther(call.function)
    return None


def _trace(trace: Any, function: Any, arguments: Any, info: Any, *rest: Any, **options: Any) -> Any:
    __tracebackhide__ = True
    # Inside a trace, a loop's body or the like is read as a part of that.
    is_whole = info.traced_for == "jit" or sys.modules["jax._src.core"].trace_state_clean()
    if not (_can_be_noted(function) and (is_whole or compiled_in.is_users(function))):
        return trace(function, arguments, info, *rest, **options)
    draws = _draws()
    while _is_refused.get((traced := trace(function, arguments, info, *rest, **options))[0]):
        rest = (*rest, None)  # which is another key in the cache
    if traced[0] not in _is_refused:
        error = None
        with contextlib.suppress(Exception):  # noting must never fail a call
            error = _check(Call(function, arguments, _context()), traced[0], draws != _draws())
        _is_refused[traced[0]] = error is not None
        if error:
            raise error
    return traced


def _context() -> Any:
    return sys.modules["jax._src.config"].trace_context()


def _note_earlier(trace: Any, held: Any, context: Any, args: Any, options: Any) -> None:
    """Its program is in the cache, unless it needs other settings. What it read is not known."""
    if not _can_be_noted(function := held()):
        return
    call = Call(function, args[0], context)
    key = cleared[_ALL], call.key()
    if marks_of_trace(call.function, call.static):
        then = None
        if context == _context():
            _is_refused[program := trace(function, *args, **options)[0]] = False
            then = _with_constants(program)
        table, place = _notes(call.function)
        table[place] = (*table.get(place, ()), (key, _word_for(call.function), then, None, ()))


def _clear_all(clear: Any) -> None:
    cleared[_ALL] = uuid.uuid4().hex
    clear()


def _clear_one(clear: Any, function: Any) -> None:
    cleared[_ONE] = uuid.uuid4().hex
    if _can_be_noted(function):
        table, place = _notes(function)
        table[place] = ()
    clear(function)


def adopt(jitted: Any, notes: dict[str, Any] | None) -> None:
    """For a method that has arrived. An equal one that is gone there may linger here."""
    if attached.drop_other_notes(method := jitted._fun, notes):
        jitted._clear_cache()
        _tracing().trace_to_jaxpr.__wrapped__.evict_weakref(method)
        for word in [word for word in list(_cached) if _is_cached(word, method)]:
            del _cached[word]
    if notes is not None:
        attached.give_notes(method, notes)


def _tracing() -> Any:
    return sys.modules.get("jax._src.interpreters.partial_eval")


def follow(others: Mapping[str, Any]) -> None:
    """Forget this side's traces, if the other has forgotten some."""
    if (theirs := {name: others[name] for name in cleared}) != cleared:
        sys.modules["jax"].clear_caches()
        cleared.update(theirs)
        _cached.clear()


@functools.cache
def watch() -> None:
    """Note the traces so far, and each later one. An older JAX has no place to see them."""
    module = _tracing()
    cache: Any = getattr(module, "trace_to_jaxpr", None)
    is_known = hasattr(sys.modules.get("jax._src.pjit"), "_trace_for_jit")
    if not (is_known and hasattr(cache, "evict_weakref")):
        return
    for entry in cache.cache_keys():
        with contextlib.suppress(Exception):
            _note_earlier(cache, *entry)
    wrap(module, "trace_to_jaxpr", _trace)
    vars(module.trace_to_jaxpr).update((n, getattr(cache, n)) for n in dir(cache) if n[0] != "_")
    wrap(module.trace_to_jaxpr, "evict_weakref", _clear_one)
    wrap(sys.modules["jax"], _ALL, _clear_all)
