"""Instances of classes with no rule of their own. For both sides.

An ordinary Python object is its attributes and items. A class that says how it is pickled is taken
at its word here, and its copy is still updated in place. `own_pickles` checks that word.
"""

from __future__ import annotations

import builtins
import copyreg
import pickle
import sys
import types
from collections.abc import Callable
from typing import Any

from ....modules import is_own_module
from ..form import SIDE, Form, Role, Side, Step, call
from . import containers
from .code import module_attribute
from .layout import Layout as Layout
from .layout import adds_hidden_state
from .layout import attributes_of as attributes_of

_GROUP = getattr(builtins, "BaseExceptionGroup", ())  # since Python 3.11


def _holders(attributes: object) -> int:
    return sys.getrefcount(attributes)


def _holders_of_a_private_dict() -> int:
    owner = Layout(object)
    attributes = attributes_of(owner)
    return _holders(attributes)


_PRIVATE = _holders_of_a_private_dict()


def _state(value: Any, layout: Layout, side: Side) -> tuple[Any, ...]:
    attributes = attributes_of(value)
    own: Any = attributes
    # After `d = vars(args)` the dict is an object in its own right.
    if attributes is not None and _holders(attributes) <= _PRIVATE + 1 and not side.knows(own):
        own = tuple(attributes), tuple(attributes.values())
    elif attributes is not None:
        _note_if_its_class_has(attributes, type(value), side)
    items = layout.base and containers.content(value, layout.base)
    return type(value), own, filled_slots(value, layout), items


def filled_slots(value: Any, layout: Layout) -> tuple[tuple[int, Any], ...]:
    if not layout.slots:
        return ()
    return tuple((i, s.__get__(value)) for i, s in enumerate(layout.slots) if _is_set(s, value))


def snapshot(value: Any, layout: Layout) -> Step:
    """A fill that gives an object the class and the attributes that it has now."""
    own = attributes_of(value)
    names = ("args", "__cause__", "__suppress_context__") if layout.is_exception else ()
    fields = [(name, getattr(value, name)) for name in names]
    return _put_back, type(value), own, dict(own or {}), filled_slots(value, layout), fields


def _put_back(value: Any, cls: type, own: Any, content: Any, slots: Any, fields: Any) -> None:
    fill_plain(value, cls, own, slots, None)
    if own is not None:
        containers.fill_mapping(own, tuple(content), tuple(content.values()))
    _fill_exception(value, fields)


def _note_if_its_class_has(attributes: object, cls: type, side: Side) -> None:
    """All instances of some libraries' classes share one dict, as accelerate's state does."""
    for each in (each for each in cls.__mro__ if each.__module__ != "__main__"):
        for name in (name for name, held in vars(each).items() if held is attributes):
            side.residents[id(attributes)] = each, name


def fill_plain(value: Any, cls: type, own: Any, slots: Any, items: Any) -> None:
    """Give an ordinary object its class, attributes and items, past any hook of its class."""
    if type(value) is not cls:
        object.__setattr__(value, "__class__", cls)
    if isinstance(own, tuple):
        containers.fill_mapping(attributes_of(value), tuple(map(_interned, own[0])), own[1])
    elif own is not None and own is not attributes_of(value):
        if isinstance(value, types.SimpleNamespace):
            containers.fill_mapping(vars(value), tuple(own), tuple(own.values()))
        else:
            object.__setattr__(value, "__dict__", own)
    if slots or items or hasattr(cls, "__slots__"):
        layout, given = Layout(cls), dict(slots)
        for index, slot in enumerate(layout.slots):
            if index in given:
                slot.__set__(value, given[index])
            elif _is_set(slot, value):
                slot.__delete__(value)
        if items:
            containers.refill(value, layout.base, *items)


def _interned(name: Any) -> Any:
    return sys.intern(name) if type(name) is str else name


def _is_set(slot: Any, value: object) -> bool:
    try:
        slot.__get__(value)
    except AttributeError:
        return False
    return True


def _blank(cls: Any) -> Any:
    base = cls
    while not adds_hidden_state(base):
        base = base.__base__
    return base.__new__(cls)


def _identity(value: object, layout: Layout) -> Any:
    """With no weak reference to tell, an object at the same address may be another one."""
    cls = type(value)
    return ("plain", layout.base) if cls.__weakrefoffset__ else id(cls)


def plain(value: Any, side: Side, layout: Layout) -> Form:
    """For an object that is its attributes and items."""
    fill = (fill_plain, *_state(value, layout, side))
    return Form((_blank, type(value)), fill, _identity(value, layout))


def plain_but_woken(value: Any, side: Side) -> Form:
    """The same, for a class whose `__setstate__` has work to do even with no state."""
    fill = (_fill_and_wake, *_state(value, Layout(type(value)), side))
    return Form((_blank, type(value)), fill, "woken", role=Role.OWN_PICKLING)


def _fill_and_wake(value: Any, *state: Any) -> None:
    fill_plain(value, *state)
    value.__setstate__({})


def by_attributes(value: Any, side: Side, layout: Layout) -> Form:
    """For an object whose class has a pickle of its own. It can change between the two forms."""
    fill = (_fill_whole, SIDE, *_state(value, layout, side))
    return Form((_blank, type(value)), fill, _identity(value, layout))


def whole(value: Any, side: Side) -> Form:
    """The rule for a class whose pickle is never to be used."""
    return by_attributes(value, side, Layout(type(value)))


def _fill_whole(value: Any, side: Side, *state: Any) -> None:
    """What only this side has, such as its connection, stays."""
    kept = {name: item for name, item in _left_out(value).items() if not side.knows(item)}
    fill_plain(value, *state)
    _keep(value, {name: item for name, item in kept.items() if type(item) not in (str, float)})
    side.note_taken_apart(value)


def _new_frozen(base: Any, cls: type, items: tuple[Any, ...]) -> Any:
    return base.__new__(cls, items)


def frozen_with_attributes(value: Any, _: Side) -> Form:
    """A tuple or frozenset of a class that has attributes too, as SciPy's results do."""
    base: Any = tuple if isinstance(value, tuple) else frozenset
    build = (_new_frozen, base, type(value), tuple(base.__iter__(value)))
    return Form(build, (_fill_attributes, tuple(vars(value)), tuple(vars(value).values())))


def _fill_attributes(value: Any, names: tuple[str, ...], items: tuple[Any, ...]) -> None:
    containers.fill_mapping(vars(value), tuple(map(_interned, names)), items)


def transplant(value: Any, fresh: Any) -> None:
    """Make an ordinary object the same as one that its constructor has just made."""
    if fresh is not value:
        cls, _, slots, items = _state(fresh, Layout(type(fresh)), Side({}))
        own = attributes_of(fresh)
        fill_plain(value, cls, own and (tuple(own), tuple(own.values())), slots, items)
        if own == {}:
            vars(value).clear()
        if isinstance(value, BaseException):
            value.args = fresh.args


def _left_out(value: Any) -> dict[str, Any]:
    """The attributes that an object keeps from its pickle, such as a connection."""
    try:
        state = value.__getstate__() if vars(value) else None
    except Exception:
        return {}
    if not isinstance(state, dict):
        return {}
    return {key: item for key, item in vars(value).items() if state.get(key) is None is not item}


def _set_state(value: Any, state: Any) -> None:
    if hasattr(type(value), "__setstate__"):
        value.__setstate__(state)
        return
    own, slots = state if isinstance(state, tuple) and len(state) == 2 else (state, None)
    if own:
        vars(value).update((_interned(key), item) for key, item in own.items())
    for name, item in (slots or {}).items():
        setattr(value, name, item)


def fill_reduced(
    value: Any,
    wipe: bool,
    state: Any,
    items: Any,
    pairs: Any,
    setter: Any,
    added: Any = (),
    cls: type | None = None,
) -> None:
    """What pickle does to an object after its constructor, but fit to be done again."""
    kept = {}
    if cls and type(value) is not cls:  # as when a lazy layer has got its shape
        object.__setattr__(value, "__class__", cls)
    if wipe and attributes_of(value):
        kept = _left_out(value)
        vars(value).clear()
    if items is not None or pairs is not None:
        base = next((each for each in containers.BASES if isinstance(value, each)), None)
        (base or type(value)).clear(value)
    for item in items or ():
        value.append(item)
    for key, item in pairs or ():
        value[key] = item
    if state is not None:
        (setter or _set_state)(value, state)
        if wipe and type(state) is dict:
            _undo_copies(attributes_of(value) or {}, state)
    _keep(value, kept)
    if added:
        vars(value).update(added)


def _keep(value: Any, kept: dict[str, Any]) -> None:
    if kept:
        vars(value).update({k: item for k, item in kept.items() if vars(value).get(k) is None})


def _undo_copies(attributes: dict[str, Any], state: dict[Any, Any]) -> None:
    """A `__setstate__` may copy a container that it is given, which another object holds too."""
    for name, given in state.items():
        made = attributes.get(name, given)
        if made is not given and containers.is_copy(made, given):
            attributes[name] = given


def reduced(value: Any) -> tuple[Any, ...] | Step:
    """Pickle's six parts, or the two of an object that it knows by name."""
    reducer = copyreg.dispatch_table.get(type(value))
    parts = reducer(value) if reducer else value.__reduce_ex__(5)
    if isinstance(parts, str):
        module = pickle.whichmodule(value, parts)  # type: ignore[attr-defined]
        if module == "__main__" or module_attribute(module, parts) is not value:
            raise pickle.PicklingError(f"it cannot be imported as {module}.{parts}")
        parts = module_attribute, (module, parts)
    build, arguments, state, items, pairs, setter = (*parts, None, None, None, None)[:6]
    if state is not None and state is attributes_of(value):
        state = dict(vars(value))
    items, pairs = (each if each is None else tuple(each) for each in (items, pairs))
    return build, arguments, state, items, pairs, setter


def _by_protocol(value: Any, side: Side, layout: Layout) -> Form:
    build, arguments, *rest = reduced(value)
    if not layout.is_python or build is module_attribute:
        # One that equals only itself may change though all of it is in its arguments, as `count()`.
        cls: Any = type(value)
        is_unique = cls.__hash__ is object.__hash__ and build is not module_attribute
        can_change = is_unique or any(part is not None for part in rest)
        fill = (fill_reduced, False, *rest) if can_change else None
        return Form((call, build, *arguments), fill, role=Role.OWN_PICKLING)
    is_bare = build is copyreg.__newobj__ and len(arguments) == 1  # type: ignore[attr-defined]
    return Form(
        (call, build, *arguments),
        (fill_reduced, is_bare, *rest, (), type(value) if is_bare else None),
        _identity(value, layout),
        role=Role.OWN_PICKLING if is_bare else Role.REMADE,
    )


def by_pickle(value: Any, side: Side) -> Form:
    return _by_protocol(value, side, Layout(type(value)))


def new_exception(cls: Any, builtin: Any, *arguments: Any) -> BaseException:
    """Not through its own constructor, which often wants other arguments than `args`."""
    error: BaseException = builtin.__new__(cls, *arguments)
    builtin.__init__(error, *arguments)
    return error


def members_of(error: Any) -> tuple[BaseException, ...]:
    """Those of an exception group. Any other error has none."""
    return error.exceptions if isinstance(error, _GROUP) else ()


def exception_arguments(error: Any) -> tuple[type, Any, tuple[Any, ...]]:
    """For `new_exception`."""
    cls = type(error)
    builtin: Any = next(each for each in cls.__mro__ if _is_builtin_error(each))
    if members := members_of(error):  # a subclass may have other `args`
        return cls, builtin, (error.message, members)
    return cls, builtin, builtin.__reduce__(error)[1]


def _is_builtin_error(cls: type) -> bool:
    return cls.__module__ == "builtins" and issubclass(cls, BaseException)


def exception_attributes(error: Any) -> tuple[tuple[str, Any], ...]:
    cls, builtin, _ = exception_arguments(error)
    state = builtin.__reduce__(error)[2:]
    own = dict(state[0]) if state and state[0] else {}
    slots = Layout(cls).slots
    own |= {slot.__name__: slot.__get__(error) for slot in slots if _is_set(slot, error)}
    own |= {"__cause__": error.__cause__, "__suppress_context__": error.__suppress_context__}
    return tuple(own.items())


def _exception(value: BaseException, side: Side, layout: Layout) -> Form:
    cls, builtin, arguments = exception_arguments(value)
    pairs = (*exception_attributes(value), *([("args", value.args)] if members_of(value) else ()))
    build = (new_exception, cls, builtin, *arguments)
    return Form(build, (_fill_exception, pairs), id(cls), role=Role.REMADE)


def _fill_exception(error: BaseException, pairs: tuple[tuple[str, Any], ...]) -> None:
    for name, item in pairs:
        object.__setattr__(error, name, item)


def _c_data(value: Any, side: Side) -> Form:
    if not value._b_needsfree_:
        raise pickle.PicklingError("it lies in another object's memory, and would go as a copy")
    return by_pickle(value, side)


def rule_for(cls: type) -> Callable[[Any, Side], Form]:
    """How to describe the instances of a class. Make it anew for each walk: classes change."""
    layout = Layout(cls)
    describe: Callable[[Any, Side, Layout], Form] = _by_protocol
    if layout.is_exception:
        describe = _by_protocol if layout.has_hooks and not _by_tblib(cls) else _exception
    elif layout.is_python and not layout.has_hooks:
        describe = plain
    module = sys.modules.get(cls.__module__) if cls.__module__ != "__main__" else None
    # Such as `os.environ`, or the generator behind `random.randint`. Each side has its own.
    residents = {
        id(each): name
        for name, each in list(getattr(module, "__dict__", {}).items())
        if type(each) is cls and cls.__module__ != "builtins"
    }

    def rule(value: Any, side: Side) -> Form:
        if id(value) not in residents:
            return describe(value, side, layout)
        build = (module_attribute, cls.__module__, residents[id(value)])
        if is_own_module(cls.__module__):
            return describe(value, side, layout)._replace(build=build, identity=None)
        return Form(build)

    return rule


def _by_tblib(cls: type) -> bool:
    """Dask has tblib pickle exceptions with their tracebacks, which we show as text."""
    return getattr(copyreg.dispatch_table.get(cls), "__module__", "").startswith("tblib")


FORMS: dict[str, Callable[[Any, Side], Form]] = {"_ctypes._CData": _c_data}
INLINE: dict[str, Callable[[Any, Side], Step] | None] = {}
