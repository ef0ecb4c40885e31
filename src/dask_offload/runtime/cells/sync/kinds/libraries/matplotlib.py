"""The callbacks inside Matplotlib's figures. For both sides."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from ...form import Form, Side
from .. import instances


def _callbacks(registry: Any, side: Side) -> Form:
    """Its pickle drops most of them, such as the one by which a colour bar follows."""
    for table in registry.callbacks.values():
        for number, proxy in table.items():
            owner = getattr(proxy(), "__self__", proxy())
            if not any(word in str(owner.__module__) for word in ("backend", "pylab", "widgets")):
                registry._pickled_cids.add(number)
    return instances.by_pickle(registry, side)


FORMS: dict[str, Callable[[Any, Side], Form]] = {"matplotlib.CallbackRegistry": _callbacks}
