"""Locks, and the objects that stand for work in this process. For both sides.

A lock that nobody holds arrives as a new one. Work that is under way cannot: its copy would never
end, or would seem to have ended.
"""

from __future__ import annotations

import threading
from collections.abc import Callable
from typing import Any

from ..form import Form, Side, Step
from . import instances


def _new_lock(is_reentrant: bool) -> Any:
    return threading.RLock() if is_reentrant else threading.Lock()


def _keep(_: Any) -> None:
    """It has no state to be given. But with a fill, it ties the variables that share it."""


def _lock(lock: Any, _: Side) -> Form:
    if not repr(lock).startswith("<unlocked"):  # an RLock has no `locked` before Python 3.14
        raise TypeError("it is a lock that is held")
    return Form((_new_lock, not isinstance(lock, type(threading.Lock()))), (_keep,))


def _unless(is_live: Callable[[Any], object], what: str) -> Callable[[Any, Side], Form]:
    def describe(value: Any, side: Side) -> Form:
        if is_live(value):
            raise TypeError(f"it is {what}")
        return instances.rule_for(type(value))(value, side)

    return describe


FORMS: dict[str, Callable[[Any, Side], Form]] = {
    "_thread.lock": _lock,
    "_thread.RLock": _lock,
    "threading.Thread": _unless(lambda thread: thread.is_alive(), "a thread that is running"),
    "concurrent.Future": _unless(lambda future: not future.done(), "a future that is not done"),
    "subprocess.Popen": _unless(lambda child: child.returncode is None, "a running process"),
    "psutil.Process": _unless(lambda _: True, "a process of one host"),
}
INLINE: dict[str, Callable[[Any, Side], Step] | None] = {}
