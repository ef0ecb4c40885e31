"""Read and bind what a dotted name such as `config.CFG.depth` stands for. For both sides."""

from __future__ import annotations

import contextlib
import sys
import types
from typing import Any

#: What has the name that its module has given it.
Defined = type | types.FunctionType | types.BuiltinFunctionType


class Missing:
    """The value of a name that has been deleted."""


def _is_managed(owner: Any, name: str) -> bool:
    """Whether it is a module that keeps that value elsewhere, as PyTorch's configs do."""
    cls = type(owner)
    if cls is types.ModuleType or issubclass(cls, type) or name in vars(owner):
        return False
    hooks = (vars(each).get("__setattr__") for each in cls.__mro__)
    is_hooked = any(type(each) is types.FunctionType for each in hooks)
    return is_hooked or any(hasattr(vars(each).get(name), "__set__") for each in cls.__mro__)


def attribute(owner: Any, name: str) -> Any:
    """Past a lazy module's or a class's hooks. A number counts in a function's closure."""
    if issubclass(type(owner), types.ModuleType | type) and not _is_managed(owner, name):
        return vars(owner).get(name, Missing)
    try:
        return owner.__closure__[int(name)] if name.isdigit() else getattr(owner, name)
    except Exception:
        return Missing


def resolve(name: str) -> Any:
    """It imports nothing."""
    if name in sys.modules:
        return sys.modules[name]
    return read(name) if "." in name else Missing


def owner_of(name: str) -> Any:
    return resolve(name.rpartition(".")[0])


def read(name: str) -> Any:
    owner = owner_of(name)
    return Missing if owner is Missing else attribute(owner, name.rpartition(".")[2])


def bind(name: str, value: Any) -> None:
    owner, last = owner_of(name), sys.intern(name.rpartition(".")[2])
    if value is Missing:
        with contextlib.suppress(AttributeError):
            delattr(owner, last)
    elif attribute(owner, last) is not value:
        setattr(owner, last, value)


def is_defined_as(name: str, value: Any) -> bool:
    """Whether it is the function or class that a module's source gives that name."""
    is_code = issubclass(type(value), Defined)
    if type(value) is types.FunctionType and value.__globals__.get("__name__") == "__main__":
        return False  # `functools.wraps` has given it another's name
    return is_code and f"{value.__module__}.{value.__qualname__}" == name


def unwrapped(value: Any) -> Any:
    """The function in a property, or in a class's or a static method. Else the value itself."""
    if type(value) in (classmethod, staticmethod):
        return value.__func__
    return value.fget if type(value) is property else value
