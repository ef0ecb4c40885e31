"""Match a name that a user typed to a known one, whatever its case."""

from collections.abc import Iterable

from .errors import Invalid, Problem
from .units import listing


def spelled(typed: str, names: Iterable[str], field: str) -> str | None:
    """The one name that differs from `typed` at most in case. Raises Invalid if several do."""
    alike = list(dict.fromkeys(name for name in names if name.casefold() == typed.casefold()))
    if typed in alike:
        return typed
    if len(alike) > 1:
        raise Invalid.of(
            Problem(field, f"{typed!r} could mean {listing(alike)}. Write it exactly.")
        )
    return alike[0] if alike else None
