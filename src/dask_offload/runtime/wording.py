"""Sizes and lists as messages give them. For any process."""

from __future__ import annotations

from collections.abc import Iterable

_MOST_NAMES = 8


def size_in_words(size: int) -> str:
    for unit, name in ((2**30, "GiB"), (2**20, "MiB"), (2**10, "KiB")):
        if size >= unit:
            return f"{round(size / unit, 1 if size < 100 * unit else 0):g} {name}"
    return f"{size} bytes"


def names_in_words(names: Iterable[str]) -> str:
    """Such as `a, b and c`. A long list is cut short."""
    *first, last = listed = sorted(names) or [""]
    if len(listed) > _MOST_NAMES:
        first, last = listed[: _MOST_NAMES - 1], f"{len(listed) - _MOST_NAMES + 1} more"
    return f"{', '.join(first)} and {last}" if first else last
