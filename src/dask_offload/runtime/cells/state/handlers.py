"""Keep the user's log handlers on their loggers, on both sides.

Python's own handlers for a file or a standard stream exist on each side. Any other kind works in
the notebook, and a relay takes its place in the remote kernel. Such a one travels as a module's
variable does: home from the cell that adds it, and along with a cell that shares something with it.
"""

from __future__ import annotations

import logging
import pickle
import sys
from typing import Any

from ...log_levels import OTHERS_LOGGERS
from ...modules import is_own_module
from ..sync import names
from ..sync.form import Side
from ..sync.kinds import logs
from ..sync.walk import Walk, is_code, reach

#: The field of a relayed record that names its handler.
FOR_HANDLER = "offload_handler"

_STREAMS = ("stdout", "stderr")
_KERNELS_LOGGERS = {"py", *map(str.lower, OTHERS_LOGGERS)}
_FILES = ("FileHandler", "RotatingFileHandler", "TimedRotatingFileHandler", "WatchedFileHandler")

Recipe = tuple[type, str | None, tuple[tuple[str, Any], ...]]  # a class, a stream, attributes
Loggers = dict[str, tuple[bool, list[tuple[str, Recipe | None]]]]  # with whether each propagates

#: The name under which handlers travel.
VARIABLE = "logging.<handlers>"

_written: set[str] = set()
_arrived: list[Any] = []  # with the latest exchange
_older: list[Any] = []  # weak references to the handlers from before the cell
_stuck: list[str] = []


class _Relay(logging.Handler):
    """A cell that has the handler as a variable uses its copy, which then comes home."""

    def __init__(self, name: str) -> None:
        super().__init__()
        setattr(self, logs.NAME, name)

    def handle(self, record: logging.LogRecord) -> bool:
        name = logs.name_of(self)
        if (copy := logs.NAMED.get(name)) is not None and (copy in _arrived or _is_variable(copy)):
            return record.levelno >= copy.level and bool(copy.handle(record))
        assert logging.lastResort is not None
        logging.lastResort.emit(logging.makeLogRecord({**vars(record), FOR_HANDLER: name}))
        return True


def deliver(fields: dict[str, Any]) -> None:
    """In the notebook, for a record from the remote kernel."""
    record = logging.makeLogRecord(fields)
    if (handler := logs.NAMED.get(fields.get(FOR_HANDLER) or "")) is None:
        logging.getLogger(record.name).handle(record)
    elif record.levelno >= handler.level:
        handler.handle(record)


def _is_remote() -> bool:
    return hasattr(logging.lastResort, "is_for_the_notebook")


def _is_variable(handler: object) -> bool:
    return id(handler) in map(id, list(vars(sys.modules["__main__"]).values()))


def _can_travel(handler: object) -> bool:
    walk = Walk(Side(vars(sys.modules["__main__"])))
    return not any(node.broken for node in reach([walk.add(handler, "")]))


def _recipe(handler: Any) -> Recipe | None:
    cls, stream = type(handler), vars(handler).get("stream")
    standard = next((name for name in _STREAMS if stream is getattr(sys, name)), None)
    is_known = cls.__name__ in _FILES or (cls is logging.StreamHandler and standard)
    is_plain = not handler.filters and type(handler.formatter) in (logging.Formatter, type(None))
    if not (cls.__module__ in ("logging", "logging.handlers") and is_known and is_plain):
        return None
    pairs = (pair for pair in logs.attributes(handler).items() if pair[0] != "stream")
    return cls, standard, tuple(pairs)


def _is_librarys(logger: str) -> bool:
    package = logger.partition(".")[0].lower()
    is_imported = package in sys.modules and package != "__main__"
    return package in _KERNELS_LOGGERS or (is_imported and not is_own_module(package))


def _handlers(logger: Any, is_librarys: bool) -> list[tuple[str, Recipe | None]]:
    """A library gives its loggers their handlers itself, on each side."""
    found = []
    for place, handler in enumerate(logger.handlers):
        is_users = logs.NAME in vars(handler) or isinstance(handler, logging.FileHandler)
        if type(handler) is logging.NullHandler or not (
            is_users or not is_librarys or _is_variable(handler)
        ):
            continue
        recipe = _recipe(handler)
        if recipe is None and _is_remote() and not isinstance(handler, _Relay):
            # It has a name once a walk has met it, and is then on its way home.
            if not (logs.NAME in vars(handler) and _can_travel(handler)):
                continue
            logger.handlers[place] = _Relay(logs.name_of(handler))
        found.append((logs.name_of(handler), recipe))
    return found


def _all() -> list[Any]:
    return logging._handlerList  # type: ignore[attr-defined, no-any-return]


def begin_cell() -> None:
    """In the remote kernel, once the cell's variables are loaded."""
    _arrived.clear()
    _older[:] = _all()


def take(arrived: object) -> None:
    _arrived[:] = arrived if isinstance(arrived, tuple) else ()


def _is_added_by_the_user(handler: Any) -> bool:
    home = type(handler).__module__
    is_users = home == "__main__" or is_own_module(home)
    loggers = [("", logging.root), *logging.root.manager.loggerDict.copy().items()]
    places = (name for name, each in loggers if handler in getattr(each, "handlers", ()))
    return type(handler) not in (logging.NullHandler, _Relay) and any(
        is_users or not _is_librarys(name) for name in places
    )


def _shares(handler: Any, walk: Walk) -> bool:
    """Whether it writes to something that the cell can read."""
    parts = (each for each in list(vars(handler).values()) if id(each) in walk.nodes)
    if any(walk.nodes[id(each)].filler and not is_code(each) for each in parts):
        return True
    if type(handler).__module__ != "__main__":
        return False
    namespace = walk.side.namespace
    used = names.scan([type(handler)], namespace, lambda _: False, set())[0].sure & walk.uses.sure
    return any(name in namespace and not is_code(namespace[name]) for name in used)


def going(walk: Walk) -> tuple[Any, ...]:
    """Those that are to travel with the walk's variables."""
    if _is_remote():
        found = [ref() for ref in _all() if ref not in _older] if _all() != _older else []
    else:
        found = [each for ref in _all() if (each := ref()) is not None and _shares(each, walk)]
    found = [each for each in found if _is_added_by_the_user(each) and not _recipe(each)]
    able = tuple(filter(_can_travel, found))
    _stuck.extend(type(each).__name__ for each in found if each not in able)
    return able


def check(_: object) -> None:
    """As a setting's `read`, whose failure becomes a note."""
    if _stuck:
        name, _stuck[:] = _stuck[0], []
        side = "ends with the remote kernel" if _is_remote() else "stays in the notebook"
        raise pickle.PicklingError(f"a {name} cannot travel, so it {side}")


def read(_: object) -> Loggers:
    found = {}
    for name, logger in [("", logging.root), *logging.root.manager.loggerDict.copy().items()]:
        if isinstance(logger, logging.Logger) and (logger.handlers or not logger.propagate):
            is_librarys = _is_librarys(name)
            handlers = _handlers(logger, is_librarys)
            if handlers or not (logger.propagate or is_librarys):
                found[name] = logger.propagate, handlers
    _written.update(found)
    return found


def _made(name: str, recipe: Recipe | None) -> Any:
    if recipe is None:
        return _Relay(name) if _is_remote() else logs.NAMED.get(name)
    cls, stream, pairs = recipe
    logs.fill(handler := logs.named(cls, name), pairs)
    if stream:
        handler.stream = getattr(sys, stream)
    return handler


def write(_: object, loggers: Loggers) -> None:
    for name in _written | loggers.keys():
        logger, (propagates, handlers) = logging.getLogger(name), loggers.get(name, (True, []))
        if not _is_librarys(name):
            logger.propagate = propagates
        made = [*filter(None, (_made(*each) for each in handlers))]
        own = [each for each in logger.handlers if logs.NAME not in vars(each)]
        if not _is_librarys(name):  # an import has added here what it added on the other side
            own = [each for each in own if type(each) not in map(type, made)]
        logger.handlers[:] = [*own, *made]
    _written.update(loggers)
