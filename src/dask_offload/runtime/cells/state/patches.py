"""What cells have set on a library's modules and classes. For both sides.

A library changes its own globals all the time, so only two kinds count: what a cell assigns by
name, as in `ImageFile.LOAD_TRUNCATED_IMAGES = True`, and methods that were added to the classes
which libraries invite that for, as by `tqdm.pandas()`.

The few globals in which a library is known to keep a user's model always count.
"""

from __future__ import annotations

import ast
import sys
import types
from collections.abc import Iterator, Mapping
from typing import Any

from ..sync.walk import is_code
from . import imports, own_modules, places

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
}
_PATCHERS = ("__main__", "tqdm")
_EACH_SIDES_OWN = ("__main__", "sys", "IPython", "ipykernel", "dask_offload", "distributed")

assigned: set[str] = set()
_sizes: dict[str, tuple[Any, int]] = {}  # each extended class, and how many attributes it had


def _dotted(node: ast.AST) -> list[str]:
    match node:
        case ast.Name(name):
            return [name]
        case ast.Attribute(inner, name) if path := _dotted(inner):
            return [*path, name]
    return []


def _targets(tree: ast.AST) -> Iterator[list[str]]:
    for node in ast.walk(tree):
        match node:
            case ast.Attribute(ctx=ast.Store() | ast.Del()):
                yield _dotted(node)
            case ast.Call(ast.Name("setattr"), [owner, ast.Constant(str(name)), _]):
                yield [*_dotted(owner), name]


def _name_of(value: Any, variable: str) -> str | None:
    """By which the other side finds its own."""
    if issubclass(type(value), types.ModuleType):
        name = str(value.__name__)
    elif issubclass(type(value), type):
        name = f"{value.__module__}.{value.__qualname__}"
    else:
        name = imports.bound_as.get(variable, "")
    return name if places.resolve(name) is value else None


def note(tree: ast.AST, namespace: Mapping[str, Any]) -> None:
    """Once a cell has run."""
    for variable, *path in (each for each in _targets(tree) if len(each) > 1):
        if variable not in namespace or not (start := _name_of(namespace[variable], variable)):
            continue
        name, package = ".".join([start, *path]), start.partition(".")[0]
        owner = places.owner_of(name)
        if owner is places.Missing or package in _EACH_SIDES_OWN or own_modules.holds(name):
            continue
        if issubclass(type(owner), types.ModuleType | type):
            is_plain = path[-1] in vars(owner)
        else:  # a library's own object, such as `mpmath.mp`. A known one's is among the settings
            is_plain = imports.is_unknown(package) and places.read(name) is not places.Missing
        if is_plain:
            assigned.add(name)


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
        assigned.update(f"{module}.{name}" for name in _KEPT_INSIDE[module])
    return assigned
