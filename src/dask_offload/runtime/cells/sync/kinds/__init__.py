"""The rule for each kind of object: its `Form`, or how it travels inside its holder.

Runs on both sides. Classes are known by name here, so that no library is imported before the user
has done so. A class follows the rule of the first of its bases that has one.
"""

from __future__ import annotations

import enum
import functools
import importlib
import sys
from collections.abc import Callable
from typing import Any

from ....importing import when_imported
from ..form import Form, Side, Step
from . import (
    arrays,
    attached,
    caches,
    code,
    containers,
    frames,
    handles,
    instances,
    iterators,
    logs,
    tensors,
    threads,
)

Describe = Callable[[Any, Side], Form]
Reduce = Callable[[Any, Side], Step | None]

_MODULES = (
    *(containers, iterators, code, caches, instances, arrays, tensors, frames),
    *(handles, logs, threads),
)
_FORMS: dict[str, Describe] = {k: v for each in _MODULES for k, v in each.FORMS.items()}
_INLINE: dict[str, Reduce | None] = {k: v for each in _MODULES for k, v in each.INLINE.items()}
_INLINE["builtins.method"] = attached.reduce_method
# The file in `libraries` for a package. It is loaded when one of that package's classes is met.
_LIBRARIES = {
    "accelerate.": "accelerate",
    "gym.": "gym",
    "gymnasium.": "gym",
    "jaxlib.": "jax",
    "keras.": "keras",
    "lightgbm.": "lightgbm",
    "matplotlib.cbook": "matplotlib",
    "numba.": "numba",
    "tensorboardX.": "tensorboard",
    "torch.nn.parallel.distributed": "ddp",
    "torch.nn.modules.module": "pytorch",
    "torch.optim.optimizer": "pytorch",
    "torch._dynamo.": "dynamo",
    "torch.utils.tensorboard.": "tensorboard",
    "xgboost.": "xgboost",
}


@functools.cache
def _load_rules(module: str) -> None:
    for package, file in _LIBRARIES.items():
        if module.startswith(package):
            _FORMS.update(importlib.import_module(f"{__name__}.libraries.{file}").FORMS)


def _watch(file: str) -> None:
    importlib.import_module(f"{__name__}.libraries.{file}").watch()


@functools.cache
def watch_libraries() -> None:
    """From their import on, note what these libraries keep where it cannot be read later."""
    for package in ("jax", "numba", "xgboost"):
        when_imported(package, functools.partial(_watch, package))


def _name(cls: type) -> str:
    return f"{str(cls.__module__).partition('.')[0]}.{cls.__name__}"


def rule_for(cls: type) -> tuple[Describe | None, Reduce | None]:
    """How to describe an instance. For values with no identity that is None, with how to reduce.

    Where both are None, pickle's own way is right.
    """
    for base in cls.__mro__:
        _load_rules(str(base.__module__))
        name = _name(base)
        if base in (tuple, frozenset) and cls.__dictoffset__ and not issubclass(cls, enum.Enum):
            return instances.frozen_with_attributes, None
        if name in _INLINE:
            return None, _INLINE[name]
        if name in _FORMS and (base is cls or name not in containers.FORMS):
            return _FORMS[name], None
    return instances.rule_for(cls), None


def describe_temporary(value: Any) -> Step | None:
    """For an array or tensor that a `__getstate__` has just made. None for other values."""
    if (numpy := sys.modules.get("numpy")) and type(value) is numpy.ndarray:
        return arrays.reduce_temporary(value)
    if (torch := sys.modules.get("torch")) and type(value) is torch.Tensor:
        return tensors.reduce_temporary(value)
    return None
