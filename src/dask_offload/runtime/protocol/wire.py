"""How a message becomes a dict and back, and the one check where releases meet.

A receiver ignores the fields that it does not know. Two sides whose numbers differ do not work
together, and `mismatch` says which of them to upgrade or restart.
"""

from __future__ import annotations

import dataclasses
import functools
import types
import typing
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, ClassVar, Generic, TypeVar

#: Raise it in a release that adds or changes a message or a field.
VERSION = 3

T = TypeVar("T")

#: Each side's name, and what mends it where it is the older one.
_SIDES = {
    "kernel": ("this kernel", "upgrade it in the kernel's environment, and restart the kernel"),
    "server": (
        "the Jupyter server",
        "upgrade it in the server's environment, and restart the server",
    ),
    "cluster": (
        "the cluster",
        "stop it, and start it again from a Jupyter server that has been upgraded and restarted",
    ),
}


def mismatch(**versions: int) -> str | None:
    """What to tell the user, given two sides as in `mismatch(kernel=2, cluster=1)`, or None."""
    older, newer = sorted(versions, key=versions.__getitem__)
    if versions[older] == versions[newer]:
        return None
    (who, way_out), (other, _) = _SIDES[older], _SIDES[newer]
    return f"{who[0].upper()}{who[1:]} runs an older dask-offload than {other}: {way_out}."


@dataclass(frozen=True)
class Message:
    """The base of all messages. A part of one, such as a list's item, is a plain dataclass."""

    op: ClassVar[str]  # its name, where a connection carries more than one kind

    version: int = field(default=VERSION, kw_only=True)  # the sender's

    def __init_subclass__(cls) -> None:
        """Only a message that passes between releases needs to spell out its `op`."""
        super().__init_subclass__()
        cls.op = vars(cls).get("op", f"offload_{cls.__name__}")


class Request(Message, Generic[T]):
    """A message that is answered with a `T`."""

    def read_answer(self, answer: object) -> T:
        """Turn the answer, as it arrived, into a `T`."""
        kind = typing.get_args(self.__orig_bases__[0])[0]  # type: ignore[attr-defined]
        return decode(kind, answer)  # type: ignore[no-any-return]


def encode(message: Any) -> dict[str, Any]:
    """The fields of a message, as plain data."""
    return {name: to_plain(getattr(message, name)) for name in _names(message.__class__)}


def with_op(message: Message) -> dict[str, Any]:
    """`encode`, with the name by which Dask finds the handler."""
    return {"op": message.op, **encode(message)}


def to_plain(value: object) -> Any:
    """`encode` for any value, such as an answer: dataclasses in lists and dicts become dicts."""
    if value is None or isinstance(value, str | int | float):
        return value
    if isinstance(value, list):
        return [to_plain(item) for item in value]
    if isinstance(value, dict):
        return {key: to_plain(item) for key, item in value.items()}
    return encode(value) if dataclasses.is_dataclass(value) else value


def decode(kind: type[T], value: Any) -> T:
    """Build a message, and the dataclasses inside it, from the fields that this release knows."""
    return typing.cast(T, _reader(kind)(value))  # type: ignore[arg-type]


@functools.cache
def _reader(kind: Any) -> Callable[[Any], Any]:
    """Made once for each type, since a cell waits for several messages."""
    origin, parts = typing.get_origin(kind), typing.get_args(kind)
    if origin is list:
        return lambda value: [*map(_reader(parts[0]), value)]
    if origin is dict:
        return lambda value: {key: _reader(parts[1])(item) for key, item in value.items()}
    if origin in (types.UnionType, typing.Union):  # `X | None` is the only one that messages have
        return lambda value: None if value is None else _reader(parts[0])(value)
    if not (isinstance(kind, type) and dataclasses.is_dataclass(kind)):
        return lambda value: value
    hints, names = typing.get_type_hints(kind), _names(kind)
    return lambda value: kind(**{n: _reader(hints[n])(value[n]) for n in names if n in value})


@functools.cache
def _names(kind: Any) -> list[str]:
    return [each.name for each in dataclasses.fields(kind)]
