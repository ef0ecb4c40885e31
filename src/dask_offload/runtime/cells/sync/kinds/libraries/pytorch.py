"""PyTorch's modules and optimizers. For both sides. Its tensors are in `kinds/tensors.py`."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from ...form import Form, Side
from .. import instances
from ..layout import Layout


def _optimizer(value: Any, side: Side) -> Form:
    """Its pickle drops its hooks, and what a scheduler has added to it.

    Only `__setstate__` makes its class call the hooks.
    """
    if type(value).__getstate__.__module__ != "torch.optim.optimizer":
        return instances.by_pickle(value, side)
    return instances.plain_but_woken(value, side)


def _module(value: Any, side: Side) -> Form:
    """A parametrized one refuses to be pickled, and a pickle undoes `module.compile()`."""
    if vars(value).get("_compiled_call_impl") is not None:
        return instances.whole(value, side)
    if "parametrizations" in vars(value).get("_modules", ()):
        return instances.plain(value, side, Layout(type(value)))
    return instances.by_pickle(value, side)


FORMS: dict[str, Callable[[Any, Side], Form]] = {
    "torch.Optimizer": _optimizer,
    "torch.Module": _module,
}
