"""Sizes and lists as messages give them. For any process."""

from __future__ import annotations

from collections.abc import Iterable


def describe_bytes(size: float) -> str:
    """Rounded text for a sentence: `2.1 GiB`."""
    for unit, scale in (("TiB", 2**40), ("GiB", 2**30), ("MiB", 2**20), ("KiB", 2**10)):
        if size >= scale:
            return f"{round(size / scale, 1):g} {unit}"
    return f"{size:.0f} B"


def listing(items: Iterable[str], last: str = "or", most: int = 12) -> str:
    """`a, b or c`, for a sentence."""
    words = list(items)
    if len(words) > most:
        words[most:] = [f"{len(words) - most} more"]
    return f" {last} ".join(filter(None, [", ".join(words[:-1]), *words[-1:]]))


def names_in_words(names: Iterable[str]) -> str:
    return listing(sorted(names), "and")
