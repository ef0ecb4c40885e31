"""The blocks inside pandas' frames and series. For both sides.

Frames share memory until one of them is written to, and each block's `refs` knows whether it does.
pandas' pickle drops that. With memory still shared, a write to one frame would change another.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from ..form import Form, Role, Side, Step, call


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


FORMS: dict[str, Callable[[Any, Side], Form]] = {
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
