"""Decide whether an object goes by its class's own pickle, or by its attributes. For both sides.

A pickle is written to make a copy, so it may copy or drop what the object shares with others. The
attributes lose nothing, but a library's may be true only in one process, as an address is. So a
library's pickle stands until it is seen to hide something, and the user's own does not. Where an
attribute cannot travel, the walk falls back on the pickle.
"""

from __future__ import annotations

import copyreg
import functools
import gc
import re
import sys
import types
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from ...modules import is_own_module
from . import kinds
from .form import Form, Side
from .kinds import arrays, instances
from .kinds.layout import Layout, attributes_of

# What their pickles leave out is a cache, or belongs to the screen, unless it is a variable.
_TRUSTED = frozenset({"matplotlib", "mpl_toolkits", "numpy", "pandas", *sys.stdlib_module_names})
_MADE_AGAIN = re.compile("cache|canvas")
_OF_THE_PROCESS = re.compile(r"(^|_)(fd|fileno|pid|handle|ptr|pointer|address|id|hash)s?_*$")
_LOWEST_ADDRESS = 2**32
_MOST_LOOKED_AT = 5000
_ATOMS = frozenset({int, float, complex, bool, str, bytes, type(None)})
_CONTAINERS = (list, tuple, dict, set, frozenset)
_CODE = (type, types.FunctionType, types.ModuleType, types.BuiltinFunctionType)
_MAKERS = (copyreg.__newobj__, copyreg._reconstructor)  # type: ignore[attr-defined]

Attributes = list[tuple[str, Any]]


class OwnPickles:
    """It serves one walk."""

    def __init__(self, side: Side) -> None:
        self._side = side
        self._layout: Callable[[type], Layout] = functools.cache(Layout)
        self._rule: Callable[[type], Any] = functools.cache(kinds.rule_for)
        self._names = {
            id(value): name
            for name, value in list(side.namespace.items())
            if isinstance(name, str) and not name.startswith("_")
        }

    def check(self, value: Any, pickled: Form) -> Form:
        """The form to take, given the one that its own pickle gives."""
        layout = self._layout(type(value))
        homes = {str(each.__module__) for each in layout.hooked}
        if all(home.partition(".")[0] in _TRUSTED for home in homes):
            return self._check_trusted(value, layout, pickled)
        hidden = _hidden(value, layout, pickled)
        is_users = all(home == "__main__" or is_own_module(home) for home in homes)
        is_wanted = (
            id(value) in self._side.taken_apart
            or (is_users and _is_remade(value, layout, pickled, hidden))
            or _is_dropped_for_good(value, pickled, hidden)
            or any(map(self._is_shared, _below(value, pickled, hidden, enters_objects=True)))
        )
        if not (is_wanted and _can_be_taken_apart(value, layout, hidden, is_users)):
            return self._with_hidden(value, pickled, hidden)
        return self._taken_apart(value, layout)

    def _check_trusted(self, value: Any, layout: Layout, pickled: Form) -> Form:
        if not layout.is_python:  # as `random.Random`, whose pickle drops what was added to it
            added = _hidden(value, layout, pickled)
            added = [
                pair
                for pair in added
                if pair[0] in (attributes_of(value) or ()) and pair[0][:1] != "_"
            ]
            return (
                pickled._replace(fill=(*pickled.fill, tuple(added)))
                if added and pickled.fill
                else pickled
            )
        hidden = [p for p in _not_in_state(value, layout, pickled) if not _MADE_AGAIN.search(p[0])]
        is_wanted = id(value) in self._side.taken_apart or (
            any(map(self._is_variable, _inside([item for _, item in hidden], {id(value)}, False)))
            and any(map(self._is_variable, _below(value, pickled, hidden, enters_objects=False)))
        )
        if not is_wanted:
            return pickled
        if _can_be_taken_apart(value, layout, hidden, False):
            return self._taken_apart(value, layout)
        return self._with_hidden(value, pickled, hidden)

    def _taken_apart(self, value: Any, layout: Layout) -> Form:
        self._side.note_taken_apart(value)
        return instances.by_attributes(value, self._side, layout)._replace(fallback=self._pickled)

    def _pickled(self, value: Any) -> Form:
        form = self._rule(type(value))[0](value, self._side)
        return self._with_hidden(value, form, _hidden(value, self._layout(type(value)), form))

    def _with_hidden(self, value: Any, pickled: Form, hidden: Attributes) -> Form:
        if not hidden:
            return pickled
        held = _below(value, pickled, hidden, enters_objects=False)
        names = (self._names[id(each)] for each in held if self._is_variable(each))
        return pickled._replace(hides=tuple(names))

    def _is_variable(self, value: Any) -> bool:
        return id(value) in self._names and self._rule(type(value))[0] is not None

    def _is_shared(self, value: Any) -> bool:
        """A list or an array may only have the address of one that both sides had."""
        is_sure = type(value).__weakrefoffset__ and not arrays.is_array(value)
        return self._is_variable(value) or bool(is_sure and self._side.knows(value))


def _attributes(value: Any, layout: Layout) -> Attributes:
    found = list((attributes_of(value) or {}).items())
    slots = instances.filled_slots(value, layout)
    return found + [(layout.slots[place].__name__, item) for place, item in slots]


def _state(pickled: Form) -> Any:
    return pickled.fill and pickled.fill[2]


def _not_in_state(value: Any, layout: Layout, pickled: Form) -> Attributes:
    state, attributes = _state(pickled), _attributes(value, layout)
    if type(state) is not dict:
        return attributes
    return [(n, item) for n, item in attributes if state.get(n, state) is not item]


def _hidden(value: Any, layout: Layout, pickled: Form) -> Attributes:
    """The attributes that are not in the pickle as they are."""
    attributes = _not_in_state(value, layout, pickled)
    shown = _shown(pickled) if attributes else set()
    return [(n, item) for n, item in attributes if type(item) in _ATOMS or id(item) not in shown]


def _shown(pickled: Form) -> set[int]:
    return {id(each) for each in _inside([pickled.build, pickled.fill], set(), False)}


def _inside(level: list[Any], seen: set[int], enters_objects: bool) -> Iterator[Any]:
    """These objects and what they hold, the nearest first. Code and what is `seen` is left out."""
    count = 0
    while level and count < _MOST_LOOKED_AT:
        holders = []
        for each in level:
            cls = type(each)
            if cls in _ATOMS or id(each) in seen or issubclass(cls, _CODE):
                continue
            seen.add(id(each))
            count += 1
            yield each
            is_object = cls.__dictoffset__ or hasattr(cls, "__slots__") or cls is types.MethodType
            if issubclass(cls, _CONTAINERS) or (enters_objects and is_object):
                holders.append(each)
        level = gc.get_referents(*holders)


def _below(value: Any, pickled: Form, hidden: Attributes, *, enters_objects: bool) -> Iterable[Any]:
    """What the hidden attributes lead to, and the pickle does not."""
    if all(type(item) in _ATOMS for _, item in hidden):
        return ()
    return _inside([item for _, item in hidden], {id(value), *_shown(pickled)}, enters_objects)


def _is_remade(value: Any, layout: Layout, pickled: Form, hidden: Attributes) -> bool:
    """Whether the pickle makes a new object out of something other than all of its attributes."""
    maker = pickled.build[1]
    if maker is not type(value) and all(maker is not each for each in _MAKERS):
        return False  # it may look the object up
    return bool(hidden or (maker is type(value) and _attributes(value, layout)))


def _is_dropped_for_good(value: Any, pickled: Form, hidden: Attributes) -> bool:
    """Whether `__getstate__` leaves an object out, and its class has no way to make it again."""
    if not hidden or type(state := _state(pickled)) is not dict:
        return False
    owner = next((each for each in type(value).__mro__ if "__getstate__" in vars(each)), None)
    return (owner is not None and "__setstate__" not in vars(owner)) and any(
        state.get(name) is None is not item and not callable(item) for name, item in hidden
    )


def _can_be_taken_apart(value: Any, layout: Layout, hidden: Attributes, is_users: bool) -> bool:
    is_interned = hasattr(type(value), "__getnewargs__") and not is_users
    if not layout.is_python or layout.is_exception or is_interned:
        return False
    return not any(_is_of_the_process(name, item) for name, item in hidden)


def _is_of_the_process(name: str, item: Any) -> bool:
    """Such as a file descriptor, or a table by `id`."""
    if type(item) is int:
        return bool(_OF_THE_PROCESS.search(str(name)))
    key = next(iter(item), None) if type(item) in (dict, set) else None
    return type(key) is int and key >= _LOWEST_ADDRESS


def fall_back(fresh: list[Any], stuck: set[Any], redo: Callable[[Any], list[Any]]) -> bool:
    """Above each broken node, the nearest that has another form takes it. True if any did.

    `redo` gives a node that form, and returns the new nodes below it. They are added to `fresh`.
    """
    holders: dict[Any, list[Any]] = {}
    todo, unseen, has_fallen = list[Any](), list(fresh), False
    while unseen or todo:
        for node in unseen:
            for each in node.below():
                holders.setdefault(each, []).append(node)
        todo += unseen
        node, unseen = todo.pop(), []
        if node in stuck or (not node.broken and stuck.isdisjoint(node.below())):
            continue
        if node.fallback:
            fresh += (more := redo(node))
            unseen, has_fallen = [node, *more], True
        else:
            stuck.add(node)
            todo += holders.get(node, ())
    return has_fallen
