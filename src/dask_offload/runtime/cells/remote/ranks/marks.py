"""Tell which variables differ among ranks, by a sample of their plain data. Runs in a job.

A later cell's ranks all get rank 0's, where those of a script would each have kept their own.
"""

from __future__ import annotations

import hashlib
import itertools
from collections.abc import Iterable, Mapping
from typing import Any

_ATOMS = (bool, int, float, range, slice, type(None))
_ARRAYS = ("torch.Tensor", "numpy.ndarray")
_FRAMES = ("pandas.DataFrame", "pandas.Series")
_DATA_IN = ("dataset", "datasets", "tensors", "indices")  # PyTorch's loaders and data sets
_ITEMS, _DEPTH, _TEXT = 8, 5, 1000


def _every(size: int, items: int = _ITEMS) -> slice:
    return slice(None, None, max(1, -(-size // items)))


def _sample(value: Any, depth: int) -> Any:
    cls = type(value)
    name = f"{cls.__module__.partition('.')[0]}.{cls.__name__}"
    if cls in _ATOMS:
        return value
    if cls in (str, bytes):
        return len(value), value[-_TEXT:]
    if name in _ARRAYS and value.dtype != object:
        steps = (_every(size, _ITEMS if n < 2 else 2) for n, size in enumerate(value.shape))
        return tuple(value.shape), value[(*steps, ...)].tolist()
    if depth == 0:
        return None
    if name in _FRAMES:
        return value.shape, _sample(list(value.index[_every(len(value))]), 1)
    parts: Iterable[Any]
    if cls in (list, tuple):
        parts = len(value), *value[_every(len(value))]
    elif cls is dict:
        parts = len(value), *itertools.islice(value.values(), _ITEMS)
    elif any(each.__module__.startswith("torch.utils.data.") for each in cls.__mro__):
        parts = map(vars(value).get, _DATA_IN)
    else:
        return None
    return [_sample(each, depth - 1) for each in parts]


def mark(value: Any) -> str:
    """Alike for equal values in any process, and for all that is no plain data."""
    try:
        return hashlib.sha256(ascii(_sample(value, _DEPTH)).encode()).hexdigest()[:16]
    except Exception:  # such as a sparse tensor, or one of a GPU that is broken
        return ""


def of(namespace: Mapping[str, Any]) -> dict[str, str]:
    return {name: mark(value) for name, value in list(namespace.items())}


def uneven(first: Mapping[str, str], others: Iterable[Mapping[str, str]]) -> dict[str, str]:
    """Those of rank 0's marks that another rank has otherwise."""
    return {n: own for other in others for n, own in first.items() if other.get(n, own) != own}
