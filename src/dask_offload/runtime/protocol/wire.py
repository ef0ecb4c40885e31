"""How a message becomes a dict and back, between processes that may be of different releases.

A receiver ignores the fields that it does not know. Version 0, which is commit 9039fce and names
no version, raises on them instead, so a sender leaves out whatever is newer than its peer.
"""

from __future__ import annotations

import dataclasses
import functools
import types
import typing
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, ClassVar, Generic, TypeVar

#: Raise it in a release that adds a message or a field, and mark those with the new number.
VERSION = 1

T = TypeVar("T")


def added_in(version: int) -> dict[str, int]:
    """The `metadata` of a field that is not sent to older peers. Give that field a default."""
    return {"since": version}


@dataclass(frozen=True)
class Message:
    """The base of all messages. A part of one, such as a list's item, is a plain dataclass."""

    op: ClassVar[str]  # its name, where a connection carries more than one kind
    since: ClassVar[int] = 0  # the first version that takes it
    purpose: ClassVar[str] = "do this"  # to follow "which cannot"

    # The sender's, which `encode` fills in.
    version: int = field(default=0, kw_only=True, metadata=added_in(1))


class Request(Message, Generic[T]):
    """A message that is answered with a `T`."""

    def read_answer(self, answer: object) -> T:
        """Turn the answer, as it arrived, into a `T`."""
        kind = typing.get_args(self.__orig_bases__[0])[0]  # type: ignore[attr-defined]
        return decode(kind, answer)  # type: ignore[no-any-return]


def why_too_old(kind: type[Message], cluster: str, version: int) -> str | None:
    """What to tell the user where a cluster of that version cannot take such a message."""
    if version >= kind.since:
        return None
    return (
        f"{cluster} was started by an older dask-offload, which cannot {kind.purpose}: "
        "stop it, and start it again from a Jupyter server that has been upgraded and restarted."
    )


def encode(message: Any, peer: int = VERSION) -> dict[str, Any]:
    """The fields of a message that a peer of that version knows."""
    known = (name for name, since in _first_versions(message.__class__) if since <= peer)
    fields = {name: to_plain(getattr(message, name), peer) for name in known}
    if isinstance(message, Message) and "version" in fields:
        fields["version"] = VERSION
    return fields


def with_op(message: Message, peer: int = VERSION) -> dict[str, Any]:
    """`encode`, with the name by which Dask finds the handler."""
    return {"op": message.op, **encode(message, peer)}


def to_plain(value: object, peer: int = VERSION) -> Any:
    """`encode` for any value, such as an answer: dataclasses in lists and dicts become dicts."""
    if isinstance(value, list):
        return [to_plain(item, peer) for item in value]
    if isinstance(value, dict):
        return {key: to_plain(item, peer) for key, item in value.items()}
    return encode(value, peer) if dataclasses.is_dataclass(value) else value


def decode(kind: type[T], value: Any) -> T:
    """Build a message, and the dataclasses inside it, from the fields that this release knows."""
    origin, parts = typing.get_origin(kind), typing.get_args(kind)
    if value is None:
        pass
    elif origin is list:
        value = [decode(parts[0], item) for item in value]
    elif origin is dict:
        value = {key: decode(parts[1], item) for key, item in value.items()}
    elif origin in (types.UnionType, typing.Union):
        value = decode(parts[0], value)  # `X | None` is the only union that messages have
    elif dataclasses.is_dataclass(kind):
        hints = _hints(kind)
        value = kind(**{name: decode(hints[name], value[name]) for name in hints if name in value})
    return typing.cast(T, value)


@functools.cache
def _first_versions(kind: Any) -> list[tuple[str, int]]:
    return [(each.name, each.metadata.get("since", 0)) for each in dataclasses.fields(kind)]


@functools.cache
def _hints(kind: Any) -> Mapping[str, Any]:
    hints = typing.get_type_hints(kind)
    return {each.name: hints[each.name] for each in dataclasses.fields(kind)}
