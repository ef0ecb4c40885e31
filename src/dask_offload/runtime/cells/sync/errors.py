"""Let an error come home as its own class, whatever it holds. For both sides."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from typing import Any

from .form import StandIn, type_name
from .kinds import instances

_PLAIN = (int, float, complex, bool, str, bytes, type(None))
_LONGEST_CHAIN = 50

#: Each error of a chain, the outermost first, with what pickle drops: its context and traceback.
History = list[tuple[BaseException, BaseException | None, Any]]


def chain(error: BaseException) -> Iterator[BaseException]:
    """An error, its causes and contexts, and the members of the groups among them."""
    todo: list[BaseException | None] = [error]
    seen = set()
    while todo:
        if (link := todo.pop()) is not None and id(link) not in seen:
            seen.add(id(link))
            yield link
            todo += [link.__context__, link.__cause__, *instances.members_of(link)]


def _is_plain(value: object, depth: int = 3) -> bool:
    if depth and isinstance(value, tuple | list | dict) and type(value).__module__ == "builtins":
        items = value.items() if isinstance(value, dict) else value
        return all(_is_plain(each, depth - 1) for each in items)
    return type(value) in _PLAIN


def text_of(value: object) -> str:
    try:
        return str(value)
    except Exception:
        return f"<{type_name(value)}>"


def bare(error: BaseException) -> BaseException:
    """A copy that holds only plain data. It comes home where the error itself cannot."""
    copies: dict[int, BaseException] = {}

    def copy(link: Any, depth: int) -> Any:
        if link is None or id(link) in copies:
            return copies.get(id(link))
        cls, builtin, arguments = instances.exception_arguments(link)
        if members := instances.members_of(link):
            arguments = link.message, [copy(each, depth + 1) for each in members]
        else:
            arguments = tuple(each if _is_plain(each) else text_of(each) for each in arguments)
        made = copies[id(link)] = instances.new_exception(cls, builtin, *arguments)
        for name, value in instances.exception_attributes(link):
            if isinstance(value, BaseException) and name.startswith("__"):
                value = copy(value, depth + 1) if depth < _LONGEST_CHAIN else None
            elif not _is_plain(value):
                value = StandIn(f"the error's {name}, a {type_name(value)}, could not come home")
            object.__setattr__(made, name, value)
        context = copy(link.__context__, depth + 1) if depth < _LONGEST_CHAIN else None
        object.__setattr__(made, "__context__", context)
        return made.with_traceback(link.__traceback__)

    with contextlib.suppress(Exception):
        return copy(error, 0)  # type: ignore[no-any-return]
    return error


def history(error: BaseException) -> History:
    from tblib import Traceback  # type: ignore[import-untyped]

    return [
        (link, link.__context__, link.__traceback__ and Traceback(link.__traceback__).as_dict())
        for link in chain(error)
    ]


def from_history(links: History) -> BaseException:
    from tblib import Traceback

    for link, context, frames in links:
        object.__setattr__(link, "__context__", context)
        link.with_traceback(frames and Traceback.from_dict(frames).as_traceback())
    return links[0][0]
