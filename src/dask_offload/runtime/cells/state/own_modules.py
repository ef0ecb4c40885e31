"""Which globals and attributes of the user's modules have changed since the import. For both sides.

Each cell asks, so plain data is compared by identity, a module at a time and at C's speed. Only
other objects, such as arrays, are walked.
"""

from __future__ import annotations

import collections
import dis
import enum
import functools
import gc
import itertools
import operator
import sys
import types
from collections.abc import Container, Iterable, Iterator
from typing import Any

from ...importing import after_each_import
from ...modules import is_own_module
from ..sync import returning
from ..sync.form import Side
from ..sync.kinds import compiled_in
from ..sync.names import is_compilers
from ..sync.walk import Node, Walk, is_code, reach
from . import places

#: A value of this size is looked at only for a cell that can reach the user's modules.
LARGE_BYTES = 2**20

_MOST_ITEMS = 10_000  # of plain data that is compared by identity
_ATOMS = frozenset({int, float, str, bytes, bool, type(None)})
_CONTAINERS = (dict, list, set, collections.deque, collections.defaultdict, collections.Counter)
_CLASSES_OWN = ("_abc_impl",)


class _Shape:
    """What some containers hold, one level deep."""

    def __init__(self, holders: list[Any]) -> None:
        self.holders = holders
        self._mappings = [each for each in holders if isinstance(each, dict)]
        self._sized = [each for each in holders if isinstance(each, _CONTAINERS)]
        self._items, self._sizes = self._look()

    def _look(self) -> tuple[list[Any], list[int]]:
        items = gc.get_referents(*self.holders)
        items += itertools.chain.from_iterable(self._mappings)  # it leaves out keys that are text
        return items, [len(items), *map(len, self._sized)]

    def has_changed(self) -> bool:
        items, sizes = self._look()
        return sizes != self._sizes or any(map(operator.is_not, items, self._items))


def _is_own_instance(value: Any) -> bool:
    return is_own_module(str(type(value).__module__)) and hasattr(value, "__dict__")


def _plain_holders(value: Any, walk: Walk) -> list[Any] | None:
    """The containers that a value consists of. None if it has anything else that can change."""
    holders, todo, seen = [], [value], set[int]()
    for each in todo:
        cls = type(each)
        if cls in _ATOMS or id(each) in seen or is_code(each):
            continue
        seen.add(id(each))
        if cls in _CONTAINERS or cls in (tuple, frozenset):
            if len(todo) + len(each) > _MOST_ITEMS:
                return None
            holders += [each] * (cls in _CONTAINERS)
            todo += [*each, *(each.values() if isinstance(each, dict) else ())]
        elif issubclass(cls, tuple) or walk.has_identity(each):
            return None
    return holders


def _fingerprint(nodes: list[Node]) -> int:
    return hash(tuple((node.build, node.fill, *node.fingerprints()) for node in nodes))


def _table(owner: Any) -> dict[str, Any]:
    if type(owner) is types.CellType:
        return {"cell_contents": places.attribute(owner, "cell_contents")}
    table = {
        name: value
        for name, value in list(vars(owner).items())
        if not (str(name).startswith("__") or name in _CLASSES_OWN or is_compilers(name))
        or (type(value) is types.FunctionType and isinstance(owner, type))
    }
    if type(owner) is types.FunctionType:
        table |= {"__defaults__": owner.__defaults__, "__kwdefaults__": owner.__kwdefaults__}
    return table


def _holder(owner: Any) -> Any:
    """What changes when one of its attributes is bound."""
    if isinstance(owner, type):
        return gc.get_referents(vars(owner))[0]
    return owner if type(owner) is types.CellType else vars(owner)


def _has_state(function: types.FunctionType) -> bool:
    defaults = (*(function.__defaults__ or ()), *(function.__kwdefaults__ or {}).values())
    has_attributes = any(not name.startswith("__") for name in vars(function))
    return has_attributes or not _ATOMS.issuperset(map(type, defaults))


class _Module:
    """One module as its import ended. Its tables are by dotted name, and lose what has changed."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.first: dict[str, Any] = {}
        self.parts: dict[int, str] = {}  # the ids of what those values consist of
        self.containers: dict[int, tuple[Any, str]] = {}
        self.prints: dict[str, int] = {}
        self._owners: dict[str, Any] = {}
        self._shapes: dict[str, _Shape] = {}
        self._note_owner(name, sys.modules[name], Walk(Side({})))
        self._take_shape()

    def _note_owner(self, path: str, owner: Any, walk: Walk) -> None:
        if not any(owner is each for each in self._owners.values()):
            self._owners[path] = owner
            for last, value in _table(owner).items():
                self.first[name := f"{path}.{last}"] = value
                if type(value) in (dict, list, set) and is_code(owner) and not last.endswith("__"):
                    self.containers[id(value)] = owner, last
                (self._note_code if is_code(value) else self._note_data)(name, value, walk)

    def _note_code(self, name: str, value: Any, walk: Walk) -> None:
        if type(value) is types.FunctionType and value.__module__ == self.name:
            if _has_state(value):
                self._note_owner(name, value, walk)
            for number, cell in enumerate(value.__closure__ or ()):
                if not is_code(places.attribute(cell, "cell_contents")):
                    self._note_owner(f"{name}.{number}", cell, walk)
        elif places.is_defined_as(name, value) and not isinstance(value, enum.EnumMeta):
            self._note_owner(name, value, walk)

    def _note_data(self, name: str, value: Any, walk: Walk) -> None:
        if (holders := _plain_holders(value, walk)) is not None:
            if holders:
                self._shapes[name] = _Shape(holders)
                self.parts.update(dict.fromkeys(map(id, holders), name))
            return
        nodes = reach([walk.add(value, name)])
        if any(node.broken for node in nodes):  # such as a connection: each side has made its own
            if _is_own_instance(value):
                self._note_owner(name, value, walk)
        elif any(map(returning.can_change, nodes)):
            self.prints[name] = _fingerprint(nodes)
            self.parts[id(value)] = name
            if returning.size(nodes) > LARGE_BYTES:
                large.add(name)

    def _take_shape(self) -> None:
        inner = (holder for shape in self._shapes.values() for holder in shape.holders)
        self._shape = _Shape([*map(_holder, self._owners.values()), *inner])

    def changes(self) -> list[str]:
        """Since the last call, among its names and its plain data."""
        if not self._shape.has_changed():
            return []
        now = {f"{p}.{n}": v for p, owner in self._owners.items() for n, v in _table(owner).items()}
        found = [
            name
            for name in now.keys() | self.first.keys()
            if (value := now.get(name, places.Missing)) is not self.first.get(name, places.Missing)
            and not (name in sys.modules or places.is_defined_as(name, value))
        ]
        changed = [name for name, shape in self._shapes.items() if shape.has_changed()]
        for name in (*found, *changed):
            self.forget(name)
        self._take_shape()
        return [*found, *(name for name in changed if not _is_a_librarys(name))]

    def forget(self, name: str) -> None:
        self._shapes.pop(name, None)
        self.prints.pop(name, None)
        if name in large and self.first.get(name) is not places.read(name):
            self.first[name] = None  # or it could never be freed


def _is_a_librarys(name: str) -> bool:
    """As after `from sys import path`."""
    value, last = places.read(name), name.rpartition(".")[2]
    return any(
        type(module) is types.ModuleType and vars(module).get(last) is value
        for key, module in list(sys.modules.items())
        if key not in ("__main__", "__mp_main__") and not is_own_module(key)
    )


_modules: dict[str, _Module] = {}
#: The names that have changed. One stays here until its module is reloaded.
changed: set[str] = set()
large: set[str] = set()
#: How often each module's source has run, in the order of the first time.
loads: collections.Counter[str] = collections.Counter()


def _note(module: str) -> None:
    if is_own_module(module):
        for names in (changed, large) if module in _modules else ():
            names -= {name for name in names if _module_of(name) is _modules[module]}
        own = vars(sys.modules[module])
        for name in [name for name in own if name.startswith(compiled_in.NOTES)]:
            del own[name]  # they are of the functions that a reload has replaced
        _modules[module] = _Module(module)
        loads[module] += 1
        containers.cache_clear()
        _parts.cache_clear()


@functools.cache
def watch() -> None:
    """From now on, note what each of the user's modules holds as its import ends."""
    for module in list(sys.modules):
        _note(module)
    after_each_import(_note)
    compiled_in.has_changed = _has_changed


def _has_changed(name: str) -> bool:
    look(large)
    return name in changed


def _module_of(name: str) -> _Module | None:
    while name := name.rpartition(".")[0]:
        if name in _modules:
            return _modules[name]
    return None


@functools.cache
def containers() -> dict[int, tuple[Any, str]]:
    """The owner and name of each list, dict and set that the imports have made, by its id."""
    return {key: place for each in _modules.values() for key, place in each.containers.items()}


@functools.cache
def _parts() -> dict[int, list[str]]:
    found: dict[int, list[str]] = {}
    for module in _modules.values():
        for key, name in module.parts.items():
            found.setdefault(key, []).append(name)
    return found


def look(left_out: Container[str] = ()) -> None:
    """Bring `changed` up to date."""
    walk = None
    for module in list(_modules.values()):
        changed.update(module.changes())
        for name in [name for name in module.prints if name not in left_out]:
            walk = walk or Walk(Side({}))
            if _fingerprint(reach([walk.add(module.first[name], name)])) != module.prints[name]:
                module.forget(name)
                changed.update([] if _is_a_librarys(name) else [name])


def shared_with(walk: Walk) -> Iterator[str]:
    """The names whose data a variable has too, as after `from model import weights`."""
    for key in _parts().keys() & walk.nodes.keys():
        yield from (name for name in _parts()[key] if name not in changed)


def holds(name: str) -> bool:
    return _module_of(name) is not None


def first_value(name: str) -> Any:
    module = _module_of(name)
    return module.first.get(name, places.Missing) if module else places.Missing


def _functions(owner: Any) -> Iterable[types.FunctionType]:
    owner = owner if is_code(owner) else type(owner)
    inner = map(places.unwrapped, list(vars(owner).values()))
    return (each for each in inner if type(each) is types.FunctionType)


def is_made_on_demand(name: str) -> bool:
    """Whether it began as None, and a function beside it first reads it and then binds it."""
    last = name.rpartition(".")[2]
    for function in _functions(places.owner_of(name)) if first_value(name) is None else ():
        steps = dis.get_instructions(function)
        verbs = [step.opname.partition("_")[0] for step in steps if step.argval == last]
        if verbs[:1] == ["LOAD"] and "STORE" in verbs and verbs[-1] == "LOAD":
            return True
    return False
