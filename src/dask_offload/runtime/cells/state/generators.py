"""The random generators that libraries which we do not know keep as globals. For both sides."""

from __future__ import annotations

import functools
import random
import sys
from collections.abc import Mapping
from typing import Any

from ...importing import when_imported
from . import imports, places

CLASS_NAMES = frozenset({"Random", "RandomState", "Generator"})

_waiting: dict[str, Any] = {}


@functools.lru_cache(maxsize=1)
def _found(*_: int) -> dict[str, Any]:
    """The arguments say when to look again."""
    packages, numpy = imports.unknown_libraries(), sys.modules.get("numpy.random")
    kinds = [random.Random, *([numpy.RandomState, numpy.Generator] if numpy else [])]
    modules = (n for n in list(sys.modules) if n.partition(".")[0] in packages) if packages else ()
    return {
        f"{module}.{name}": value
        for module in modules
        for name, value in list(getattr(sys.modules[module], "__dict__", {}).items())
        if any(type(value) is kind for kind in kinds)
    }


def _state(generator: Any) -> Any:
    if hasattr(generator, "bit_generator"):
        return generator.bit_generator.state
    return generator.getstate() if hasattr(generator, "getstate") else generator.get_state(False)


def _all() -> dict[str, Any]:
    return _found(len(sys.modules), len(imports.read(None)))


def name_of(value: Any) -> str | None:
    """An object that holds one of them must get the other side's, and no copy."""
    return next((name for name, each in _all().items() if each is value), None)


def read(_: object) -> dict[str, Any]:
    return _waiting | {name: _state(generator) for name, generator in _all().items()}


def write(_: object, states: Mapping[str, Any]) -> None:
    for name, state in states.items():
        is_new, _waiting[name] = name not in _waiting, state
        if is_new:
            when_imported(name.rpartition(".")[0], functools.partial(_set, name))


def _set(name: str) -> None:
    """In place, since the library's classes hold it too."""
    state, generator = _waiting.pop(name), places.read(name)
    if hasattr(generator, "bit_generator"):
        generator.bit_generator.state = state
    elif setter := getattr(generator, "setstate", None) or getattr(generator, "set_state", None):
        setter(state)
