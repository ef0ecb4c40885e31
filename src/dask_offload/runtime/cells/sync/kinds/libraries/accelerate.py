"""Accelerate's wrappers. For both sides."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from ...form import Form, Side
from .. import instances

FORMS: dict[str, Callable[[Any, Side], Form]] = {
    # Under mixed precision it wraps a model's `forward`, and refuses to be pickled.
    "accelerate.ConvertOutputsToFp32": instances.whole,
    # A loader gives the class of the one that it wraps as its own, which its pickle trips over.
    "accelerate.DataLoaderAdapter": instances.whole,
}
