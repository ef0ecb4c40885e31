"""Log handlers as objects. For both sides. `state/handlers.py` puts them on their loggers.

A handler has one name on both sides, so that a variable and a logger arrive at the same copy.
"""

from __future__ import annotations

import logging
import uuid
import weakref
from collections.abc import Callable
from typing import Any

from ..form import Form, Side, Step

NAME = "_offload_name"
#: The handlers of this process that have a name.
NAMED: weakref.WeakValueDictionary[str, Any] = weakref.WeakValueDictionary()


def name_of(handler: Any) -> str:
    if NAME not in vars(handler):
        setattr(handler, NAME, name := uuid.uuid4().hex)
        NAMED[name] = handler
    return str(vars(handler)[NAME])


def named(cls: Any, name: str) -> Any:
    if (handler := NAMED.get(name)) is None:
        handler = NAMED[name] = object.__new__(cls)
        logging.Handler.__init__(handler)
        vars(handler).update({NAME: name}, **({"stream": None} if _is_file(handler) else {}))
    return handler


def _is_file(handler: Any) -> bool:
    return isinstance(handler, logging.FileHandler)


def _let_go_of_file(handler: Any) -> None:
    """From now on it appends, and opens the file anew, so both sides can write there in turn."""
    with handler.lock:
        if "w" in handler.mode and handler.stream is None and not vars(handler).get("_closed"):
            handler.stream = handler._open()  # it was to empty the file at its first record
        if handler.stream is not None:
            handler.stream.close()
            handler.stream, handler.mode = None, "a"


def attributes(handler: Any) -> dict[str, Any]:
    own = ["lock", NAME]
    if _is_file(handler):
        _let_go_of_file(handler)
        own += ["stream", "dev", "ino"]
    return {name: item for name, item in vars(handler).items() if name not in own}


def fill(handler: Any, pairs: tuple[tuple[str, Any], ...]) -> None:
    vars(handler).update(pairs)
    if hasattr(handler, "reopenIfNeeded"):  # a WatchedFileHandler
        vars(handler).update(dev=-1, ino=-1)


def _handler(handler: Any, _: Side) -> Form:
    build = (named, type(handler), name_of(handler))
    return Form(build, (fill, tuple(attributes(handler).items())))


FORMS: dict[str, Callable[[Any, Side], Form]] = {"logging.Handler": _handler}
INLINE: dict[str, Callable[[Any, Side], Step] | None] = {}
