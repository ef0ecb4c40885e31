"""What `%%offload --setup` has made, and cannot travel. For both sides.

Each side has its own, and they travel by a key. So they can be inside other variables.
"""

from __future__ import annotations

from typing import Any

from .names import Uses

_values: dict[str, Any] = {}
keys: dict[int, str] = {}  # by the value's id
uses: dict[str, Uses] = {}  # of the notebook's code in it, by its key


def add(key: str, value: Any, its_uses: Uses) -> None:
    remove(key)
    _values[key], keys[id(value)], uses[key] = value, key, its_uses


def remove(key: str) -> None:
    if key in _values:
        keys.pop(id(_values.pop(key)), None)


def get(key: str) -> Any:
    if key not in _values:
        raise LookupError(f"no setup cell has made {key.partition(' ')[0]} on the other side")
    return _values[key]
