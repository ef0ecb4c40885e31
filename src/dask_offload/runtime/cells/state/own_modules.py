"""The settings in the user's own modules, such as `config.RATE = 2`. For both sides.

Only what has changed since the import travels, since each side works the rest out for itself, as
with `DEVICE`. A setting is a small value of plain data, in a module or in a class of that module.
"""

from __future__ import annotations

import enum
import functools
import io
import pickle
import sys
from collections.abc import Iterator, Mapping
from pathlib import PurePath
from typing import Any

from ...importing import after_each_import, when_imported
from ...modules import is_own_module

_MOST_MODULES = 200  # more are a library that is installed for editing
_MOST_ITEMS = 2000
_ATOMS = (bool, int, float, complex, str, bytes, PurePath, type(None))
_RECORDS = ("types", "argparse")

Name = tuple[str, str, str]  # the module, its class or "", and the attribute

_first: dict[str, dict[Name, bytes]] = {}
_touched: set[Name] = set()
_waiting: dict[Name, bytes | None] = {}


def _is_plain(value: object) -> bool:
    todo = [value]
    for count, each in enumerate(todo):
        home = str(type(each).__module__)
        if count > _MOST_ITEMS or callable(each) or isinstance(each, enum.Enum):
            return False
        if isinstance(each, dict | list | tuple | set | frozenset) and len(each) <= _MOST_ITEMS:
            todo += [*each, *(each.values() if isinstance(each, dict) else ())]
        elif hasattr(each, "__dict__") and (home in _RECORDS or is_own_module(home)):
            todo += vars(each).values()
        elif not isinstance(each, _ATOMS):
            return False
    return True


def _settings(module: str) -> Iterator[tuple[Name, bytes]]:
    members = dict(vars(sys.modules[module]))
    classes = {n: c for n, c in members.items() if type(c) is type and c.__module__ == module}
    for owner, table in [("", members), *((name, vars(cls)) for name, cls in classes.items())]:
        for name, value in table.items():
            if not name.startswith("__") and _is_plain(value):
                pickler = pickle.Pickler(file := io.BytesIO())
                pickler.fast = True  # or the bytes would depend on which strings are shared
                try:
                    pickler.dump(value)
                except Exception:  # such as an instance of a class that has been reloaded
                    continue
                yield (module, owner, name), file.getvalue()


def _note(module: str) -> None:
    if is_own_module(module) and (module in _first or len(_first) < _MOST_MODULES):
        _first[module] = dict(_settings(module))
        _touched.difference_update([name for name in _touched if name[0] == module])


@functools.cache
def watch() -> None:
    """From now on, note what each of the user's modules holds as its import ends."""
    for module in list(sys.modules):
        _note(module)
    after_each_import(_note)


def read(_: object) -> dict[Name, bytes | None]:
    """None is for one that has been deleted."""
    changed: dict[Name, bytes | None] = dict(_waiting)
    for module, first in _first.items():
        if module in sys.modules:
            now = dict(_settings(module))
            _touched.update(name for name, _ in now.items() ^ first.items())
            mine = (name for name in _touched if name[0] == module)
            changed |= {n: now.get(n) for n in mine if n in now or not hasattr(_owner(n), n[2])}
    return dict(sorted(changed.items()))


def _owner(name: Name) -> Any:
    module = sys.modules[name[0]]
    return getattr(module, name[1], None) if name[1] else module


def write(_: object, changed: Mapping[Name, bytes | None]) -> None:
    now = read(None)
    for name, data in changed.items():
        if name not in now or now[name] != data:
            _waiting[name] = data
            when_imported(name[0], functools.partial(_apply, name))


def _apply(name: Name) -> None:
    if name not in _waiting:
        return
    data, owner, attribute = _waiting.pop(name), _owner(name), name[2]
    _touched.add(name)
    old: Any = getattr(owner, attribute, None)
    new: Any = pickle.loads(data or pickle.dumps(None))
    # In place where that can be done, since others may have imported it by name.
    if data is None:
        if attribute in vars(owner):
            delattr(owner, attribute)
    elif type(old) is type(new) and isinstance(old, list):
        old[:] = new
    elif type(old) is type(new) and isinstance(old, dict | set):
        old.clear()
        old.update(new)
    elif type(old) is type(new) and hasattr(old, "__dict__") and not isinstance(old, _ATOMS):
        vars(old).clear()
        vars(old).update(vars(new))
    else:
        setattr(owner, attribute, new)


def containers() -> dict[int, tuple[Any, str]]:
    """The module and name of each list, dict and set of those modules, by its id."""
    modules = filter(None, map(sys.modules.get, _first))
    return {
        id(value): (module, name)
        for module in modules
        for name, value in list(vars(module).items())
        if type(value) in (dict, list, set) and not name.startswith("__")
    }
