"""pandas' frames and series, and the blocks inside them. For both sides.

Frames share memory until one of them is written to, and each block's `refs` knows whether it does.
pandas' pickle drops that. With memory still shared, a write to one frame would change another.
It also copies `attrs` and `flags`, and drops the attributes that a user has added.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from ..form import Form, Role, Side, Step, call
from . import instances
from .layout import Layout

_CACHES = ("_item_cache", "_cacher", "_is_copy")  # of pandas 2, which also keeps its accessors


class _Elsewhere:
    """Counts as a user of a block's memory, for those that only the other side has."""


_ELSEWHERE = _Elsewhere()


def _new_refs(cls: Any) -> Any:
    return cls()


def _fill_refs(refs: Any, is_shared: bool) -> None:
    if is_shared and not any(each() is _ELSEWHERE for each in refs.referenced_blocks):
        refs.add_index_reference(_ELSEWHERE)


def _refs(refs: Any, _: Side) -> Form:
    is_shared = refs.has_reference()
    _fill_refs(refs, is_shared)  # here too: its other user may come to live on only over there
    return Form((_new_refs, type(refs)), (_fill_refs, is_shared), role=Role.INNER)


def _inner(*build: Any) -> Form:
    return Form(build, role=Role.INNER)


def _new_block(cls: Any, values: Any, placement: Any, places: Any, ndim: int, *refs: Any) -> Any:
    return cls(values, placement(places if isinstance(places, slice) else [*places]), ndim, *refs)


def _block(block: Any, _: Side) -> Form:
    where = block.mgr_locs
    places = where.as_slice if where.is_slice_like else tuple(where.as_array.tolist())
    refs = (block.refs,) if hasattr(block, "refs") else ()  # since pandas 2
    return _inner(_new_block, type(block), block.values, type(where), places, block.ndim, *refs)


def _new_manager(cls: Any, blocks: tuple[Any, ...], axes: tuple[Any, ...]) -> Any:
    return cls(blocks, list(axes), verify_integrity=False)


def _new_frame(cls: Any) -> Any:
    return object.__new__(cls)


def _fill_frame(frame: Any, pairs: tuple[tuple[str, Any], ...], has_cache: bool) -> None:
    vars(frame).clear()
    vars(frame).update(pairs, **({"_item_cache": {}} if has_cache else {}))


def _frame(frame: Any, side: Side) -> Form:
    cls, own = type(frame), vars(frame)
    if _has_a_pickle_of_its_own(cls):
        return instances.by_pickle(frame, side)
    pairs = tuple(p for p in own.items() if p[0] not in _CACHES and p[0] not in cls._accessors)
    return Form((_new_frame, cls), (_fill_frame, pairs, "_item_cache" in own), id(cls))


def _has_a_pickle_of_its_own(cls: type) -> bool:
    if cls.__module__.partition(".")[0] == "pandas":
        return False
    layout = Layout(cls)
    return bool(layout.slots or len(layout.hooked) > 1)


FORMS: dict[str, Callable[[Any, Side], Form]] = {
    "pandas.NDFrame": _frame,
    "pandas.BlockValuesRefs": _refs,
    "pandas.Block": _block,
    "pandas.BlockManager": lambda manager, _: _inner(
        _new_manager, type(manager), tuple(manager.blocks), tuple(manager.axes)
    ),
    "pandas.SingleBlockManager": lambda manager, _: _inner(
        call, type(manager), manager.blocks[0], manager.axes[0]
    ),
}

INLINE: dict[str, Callable[[Any, Side], Step] | None] = dict.fromkeys(
    ("pandas.ExtensionDtype", "pandas.BaseOffset", "pandas.Period", "pandas.Interval")
)
