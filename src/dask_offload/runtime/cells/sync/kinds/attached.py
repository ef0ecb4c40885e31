"""What we know of an object and cannot keep among its attributes. It travels with it. Both sides.

An attribute would show in `vars()`, or a library would take it for a part of the model. A bound
method has none, and is made anew wherever it arrives.
"""

from __future__ import annotations

import types
import uuid
import weakref
from typing import Any

from ..form import Form, Side, Step

_tags: dict[int, str] = {}  # by the object's id
_methods: dict[int, tuple[tuple[int, int], dict[str, Any]]] = {}  # by the method's id


def _attach(table: dict[int, Any], holder: Any, value: Any) -> None:
    if id(holder) not in table:
        weakref.finalize(holder, table.pop, id(holder), None).atexit = False
    table[id(holder)] = value


def tag_of(value: Any) -> str:
    """Its identity, in any process. It must allow weak references."""
    if id(value) not in _tags:
        _attach(_tags, value, uuid.uuid4().hex)
    return _tags[id(value)]


def _fill_tagged(value: Any, tag: str, fill: Any, *arguments: Any) -> Any:
    _attach(_tags, value, tag)
    return fill(value, *arguments)


def with_tag(value: Any, form: Form) -> Form:
    if id(value) not in _tags or not form.fill:
        return form
    return form._replace(fill=(_fill_tagged, _tags[id(value)], *form.fill))


def _key(method: Any) -> tuple[int, int]:
    return id(method.__func__), id(method.__self__)


def find_notes(method: Any) -> dict[str, Any] | None:
    """Equal methods share them while the one that got them lives, as in a cache with weak keys."""
    key = _key(method)
    return next((notes for each, notes in list(_methods.values()) if each == key), None)


def give_notes(method: Any, notes: dict[str, Any]) -> dict[str, Any]:
    _attach(_methods, method, (_key(method), notes))
    return notes


def drop_other_notes(method: Any, notes: dict[str, Any] | None) -> bool:
    """Returns whether an equal method had others."""
    key, found = _key(method), list(_methods.items())
    others = [place for place, (each, own) in found if each == key and own is not notes]
    for place in others:
        _methods.pop(place, None)
    return bool(others)


def _new_method(function: Any, instance: Any, notes: dict[str, Any]) -> Any:
    give_notes(method := types.MethodType(function, instance), notes)
    return method


def reduce_method(method: Any, _: Side) -> Step | None:
    notes = find_notes(method) if _methods else None
    return None if notes is None else (_new_method, method.__func__, method.__self__, notes)
