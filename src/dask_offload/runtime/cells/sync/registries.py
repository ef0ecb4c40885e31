"""What libraries have registered for a class of the notebook's, and travels with it. Both sides."""

from __future__ import annotations

import contextlib
import importlib
import sys
from collections.abc import Iterable
from contextlib import AbstractContextManager
from typing import Any

#: Each table whose keys are classes: its module, and its name.
_TABLES = (
    ("copyreg", "dispatch_table"),
    ("flax.serialization", "_STATE_DICT_REGISTRY"),
    ("jax._src.tree_util", "_registry_with_keypaths"),  # in older releases
    ("torch.utils._pytree", "SUPPORTED_NODES"),
    ("torch.utils._pytree", "SUPPORTED_SERIALIZED_TYPES"),
    ("torch.utils.data._utils.collate", "default_collate_fn_map"),
)
_JAX = "jax.tree_util"

Entry = tuple[str, str, Any]  # a module, a table or a function in it, and what that has or gets

#: Those that a setup cell is about to make here, as `keys` gives them. A second one would fail.
left_out: set[tuple[str, str]] = set()


def _trees() -> Any:
    return importlib.import_module("..kinds.libraries.jax_trees", __name__)


def entries(cls: type) -> tuple[Entry, ...]:
    tables = ((m, name, getattr(sys.modules.get(m), name, None)) for m, name in _TABLES)
    found = [(m, name, table[cls]) for m, name, table in tables if table and cls in table]
    if _JAX in sys.modules and (call := _trees().registration(cls)):
        found.append((_JAX, call[0], call[1]))
    return tuple(found)


def keys(classes: Iterable[type]) -> set[tuple[str, str]]:
    """Each of them, with each module in which it is registered."""
    return {(cls.__qualname__, module) for cls in classes for module, _, _ in _readable(cls)}


def _readable(cls: type) -> tuple[Entry, ...]:
    with contextlib.suppress(Exception):  # it cannot travel, which a walk reports
        return entries(cls)
    return ()


def parts(cls: type) -> list[Any]:
    """What a library reaches by that class, though the class does not refer to it."""
    return [value for _, _, value in _readable(cls)]


def while_empty(name: str) -> AbstractContextManager[object]:
    """For the making of a class of that name, whose body comes only later."""
    holding: AbstractContextManager[object] = contextlib.nullcontext()
    return _trees().held_back(name) if _JAX in sys.modules else holding


def enter(cls: type, found: tuple[Entry, ...]) -> None:
    """Once it has its body."""
    call = None
    for module, name, value in found:
        library = importlib.import_module(module)
        if (cls.__qualname__, module) in left_out:
            continue
        if module == _JAX:
            call = name, value
        else:
            getattr(library, name)[cls] = value
    if _JAX in sys.modules:
        _trees().register(cls, call)
