"""The iterators whose own pickles lose something. For both sides."""

from __future__ import annotations

import collections
import gc
import pickle
from collections.abc import Callable
from typing import Any

from ..form import Form, Side, Step


class Remaining:
    """Stands for an iterator over a dict or a set. Values are looked up in their turn."""

    def __init__(self) -> None:
        self.items: collections.deque[Any] = collections.deque()
        self.source: Any = None  # the dict, where `items` has only its keys
        self.gives_pairs = False

    def __iter__(self) -> Remaining:
        return self

    def __next__(self) -> Any:
        if not self.items:
            raise StopIteration
        return self._given_for(self.items.popleft())

    def _given_for(self, item: Any) -> Any:
        if self.source is None:
            return item
        value = dict.__getitem__(self.source, item)
        return (item, value) if self.gives_pairs else value

    def __reduce__(self) -> Any:
        return iter, (list(map(self._given_for, self.items)),)


def _left(iterator: Any) -> Any:
    return iterator.__reduce__()[1][0]


def _fill(iterator: Any, items: tuple[Any, ...], source: Any = None, pairs: bool = False) -> None:
    if isinstance(iterator, Remaining):
        iterator.items = collections.deque(items)
        iterator.source, iterator.gives_pairs = source, pairs
    else:
        for _ in range(len(_left(iterator)) - len(items)):
            next(iterator)


ONE_WAY = "is_one_way"


def is_one_way(iterator: Any, filler: Any) -> bool:
    """Whether this fill moves an iterator that cannot be moved back, or is marked as one-way."""
    is_moved = filler is _fill and not isinstance(iterator, Remaining)
    return is_moved or hasattr(filler, ONE_WAY)


def _new() -> Remaining:
    return Remaining()


def _stand_in(iterator: Remaining, _: Side) -> Form:
    return Form((_new,), (_fill, tuple(iterator.items), iterator.source, iterator.gives_pairs))


def _over_keys(iterator: Any, _: Side) -> Form:
    return Form((_new,), (_fill, tuple(_left(iterator))))


def _over_values(iterator: Any, _: Side) -> Form:
    kind, count = type(iterator).__name__, len(_left(iterator))
    if not count:
        return Form((_new,), (_fill, ()))
    source = gc.get_referents(iterator)[0]
    keys = tuple(dict.keys(source))[:: -1 if "reverse" in kind else 1]
    return Form((_new,), (_fill, keys[-count:], source, "item" in kind))


def _refuse(*_: object) -> Form:
    raise pickle.PicklingError("a groupby cannot be copied without losing its place")


FORMS: dict[str, Callable[[Any, Side], Form]] = {
    f"{__name__.partition('.')[0]}.Remaining": _stand_in,
    **dict.fromkeys(("builtins.odict_iterator", "builtins.set_iterator"), _over_keys),
    **{
        f"builtins.dict_{direction}{part}iterator": _over_keys if part == "key" else _over_values
        for direction in ("", "reverse")
        for part in ("key", "value", "item")
    },
    **dict.fromkeys(("itertools.groupby", "itertools._grouper"), _refuse),
}
INLINE: dict[str, Callable[[Any, Side], Step] | None] = {}
