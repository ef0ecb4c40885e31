"""What cells have set on a library's modules and classes. For both sides.

A library changes its own globals all the time, so only three kinds count: what a cell assigns by
name, as in `ImageFile.LOAD_TRUNCATED_IMAGES = True`; the notebook's functions that it sets on
classes in a loop or by `setattr`; and methods that were added to the classes which libraries invite
that for, as by `tqdm.pandas()`.

The few globals in which a library is known to keep a user's model or hooks always count.
"""

from __future__ import annotations

import ast
import sys
import types
from collections.abc import Iterator, Mapping
from typing import Any

from ..sync.walk import is_code
from . import imports, own_modules, places
from .pytorch import FLAGS

_EXTENDED = {
    "pandas": (
        *("DataFrame", "Series", "Index", "core.groupby.DataFrameGroupBy"),
        *("core.groupby.SeriesGroupBy", "core.groupby.GroupBy"),
        *("core.window.Rolling", "core.window.Expanding"),
    ),
    "xarray": ("Dataset", "DataArray", "DataTree"),
    "polars": ("DataFrame", "LazyFrame", "Series", "Expr"),
}
_KEPT_INSIDE = {
    "pyro.poutine.runtime": [
        f"_PYRO_PARAM_STORE.{name}" for name in ("_params", "_param_to_name", "_constraints")
    ],
    "torch.nn.modules.module": [
        "_global_is_full_backward_hook",
        *(f"_global_forward_hooks{kind}" for kind in ("", "_always_called", "_with_kwargs")),
        *(f"_global_{kind}_hooks" for kind in ("forward_pre", "backward", "backward_pre")),
        *(f"_global_{kind}_registration_hooks" for kind in ("buffer", "module", "parameter")),
    ],
    "torch.optim.optimizer": ["_global_optimizer_pre_hooks", "_global_optimizer_post_hooks"],
}
_PATCHERS = ("__main__", "tqdm")
_EACH_SIDES_OWN = ("__main__", "sys", "IPython", "ipykernel", "dask_offload", "distributed")

assigned: set[str] = set()
in_setup = False  # whether a setup cell is running, which the other side runs too
_set_up: dict[str, Any] = {}  # the methods that those have set without spelling them out
_sizes: dict[str, tuple[Any, int]] = {}  # each extended class, and how many attributes it had


def dotted(node: ast.AST) -> list[str]:
    match node:
        case ast.Name(name):
            return [name]
        case ast.Attribute(inner, name) if path := dotted(inner):
            return [*path, name]
    return []


def _targets(tree: ast.AST) -> Iterator[list[str]]:
    for node in ast.walk(tree):
        match node:
            case ast.Attribute(ctx=ast.Store() | ast.Del()):
                yield dotted(node)
            case ast.Call(ast.Name("setattr"), [owner, ast.Constant(str(name)), _]):
                yield [*dotted(owner), name]


def _name_of(value: Any, variable: str) -> str | None:
    """By which the other side finds its own."""
    if issubclass(type(value), types.ModuleType):
        name = str(vars(value).get("__name__"))
    elif issubclass(type(value), type):
        name = f"{getattr(value, '__module__', None)}.{value.__qualname__}"
    else:
        name = imports.bound_as.get(variable, "")
    return name if places.resolve(name) is value else None


def in_a_library(path: list[str], namespace: Mapping[str, Any]) -> str | None:
    """The full name of what a cell spells as `path`, where that begins in a library."""
    if not (path and path[0] in namespace and (start := _name_of(namespace[path[0]], path[0]))):
        return None
    name = ".".join([start, *path[1:]])
    is_ours = start.partition(".")[0] in _EACH_SIDES_OWN or own_modules.holds(name)
    return None if is_ours or places.owner_of(name) is places.Missing else name


def note(tree: ast.AST, namespace: Mapping[str, Any]) -> None:
    """Once a cell has run."""
    for path in (each for each in _targets(tree) if len(each) > 1):
        if not (name := in_a_library(path, namespace)) or name.removeprefix("torch.") in FLAGS:
            continue
        is_plain = places.read(name) is not places.Missing
        if not issubclass(type(places.owner_of(name)), types.ModuleType | type):
            # A library's own object, such as `mpmath.mp`. A known one's is among the settings.
            is_config = name.startswith("torch.") and ".config." in name
            is_plain &= is_config or imports.is_unknown(name.partition(".")[0])
        if is_plain:
            assigned.add(name)
    if in_setup:
        _set_up.update((name, places.read(name)) for name in _methods_of_the_notebook(namespace))
    elif any(_may_be_a_class(owner, namespace) for owner in _computed_owners(tree)):
        found = _methods_of_the_notebook(namespace)
        assigned.update(name for name in found if _set_up.get(name) is not places.read(name))


def _computed_owners(tree: ast.AST) -> Iterator[ast.AST]:
    """What is given an attribute where the cell does not spell out both."""
    for node in ast.walk(tree):
        match node:
            case ast.Call(ast.Name("setattr"), [owner, _, _]):
                yield owner
            case ast.For(target):
                looped = {each.id for each in ast.walk(target) if isinstance(each, ast.Name)}
                steps = (each for each in ast.walk(node) if isinstance(each, ast.Assign))
                paths = (p for s in steps if type(s.value) is not ast.Constant for p in _targets(s))
                yield from (ast.Name(path[0]) for path in paths if path and path[0] in looped)


def _may_be_a_class(owner: ast.AST, namespace: Mapping[str, Any]) -> bool:
    path = dotted(owner)
    return path[:1] != ["self"] and (not path or is_code(namespace.get(path[0], type)))


def _methods_of_the_notebook(namespace: Mapping[str, Any]) -> Iterator[str]:
    """On any class of any library, which takes some hundredths of a second."""
    classes: list[type] = [object]
    for cls in classes:
        below: list[type] = type.__subclasses__(cls)
        classes += (each for each in below if each.__base__ is cls)
        for word, value in list(vars(cls).items()):
            function = places.unwrapped(value)
            is_ours = type(function) is types.FunctionType and function.__globals__ is namespace
            if is_ours and (name := in_a_library(["", word], {"": cls})):
                yield name


def _is_patch(value: Any) -> bool:
    """A function of the notebook's or of tqdm's, or a descriptor around such code."""
    value = places.unwrapped(value)
    inner = () if is_code(value) else getattr(value, "__dict__", {}).values()
    for each in (value, *inner):
        if type(each) is types.FunctionType:
            home = each.__globals__.get("__name__")
        else:
            home = each.__module__ if issubclass(type(each), type) else None
        if str(home).partition(".")[0] in _PATCHERS:
            return True
    return False


def changed() -> set[str]:
    for package in _EXTENDED.keys() & sys.modules.keys():
        for path in (f"{package}.{each}" for each in _EXTENDED[package]):
            cls, size = _sizes.get(path) or (places.resolve(path), 0)
            if cls is not places.Missing and len(vars(cls)) != size:
                _sizes[path] = cls, len(vars(cls))
                start = _name_of(cls, "") or path
                assigned.update(f"{start}.{n}" for n, v in list(vars(cls).items()) if _is_patch(v))
    for module in _KEPT_INSIDE.keys() & sys.modules.keys():
        own, names = vars(sys.modules[module]), _KEPT_INSIDE[module]
        if any(own.get(name.partition(".")[0]) for name in names):
            assigned.update(f"{module}.{name}" for name in names)
    return assigned
