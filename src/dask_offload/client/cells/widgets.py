"""The widgets' callbacks that live in a remote kernel. Runs in the user's kernel."""

from __future__ import annotations

from typing import Any

from ...runtime.cells.dialogue import Finished
from ...runtime.cells.sync.names import Uses, Wanted, scan
from ...runtime.modules import is_own_module
from ..output import say
from .screen import Screen, widget_of


def _is_users(callback: Any) -> bool:
    """Such as `seen.append`, a `link`, or a function of the user's module."""
    home = getattr(callback, "__module__", None) or "builtins"
    is_link = type(getattr(callback, "__self__", None)).__name__ in ("link", "directional_link")
    return is_link or home == "builtins" or is_own_module(home)


def _why_missed(widget: Any, traits: list[str], namespace: dict[str, Any]) -> str | None:
    observers = getattr(widget, "_trait_notifiers", {})
    heard = [each for key, each in observers.items() if key in traits or not isinstance(key, str)]
    uses, _ = scan(heard, namespace, lambda each: each is widget or type(each) is Screen, set())
    called = (each for by_kind in heard for some in by_kind.values() for each in some)
    if not (uses.has_code or any(map(_is_users, called))):
        return None
    names = (name for name, value in namespace.items() if value is widget and name[0] != "_")
    return (
        f"{next(names, f'A {type(widget).__name__}')} has callbacks in the notebook, which did not "
        "run when this cell moved it. What the cell had done is kept. Move it in a local cell, or "
        "add the callbacks in an offloaded one."
    )


class Callbacks:
    """What they may use, so that it can be brought up to date before one is called."""

    def __init__(self) -> None:
        self._uses: Uses | None = None
        self._nearby: set[str] = set()  # a closure may hold any variable of its widget's cell
        self._are_lost = False

    def note(self, finished: Finished, cell: Wanted, screen: Screen, namespace: Any) -> None:
        """A cell that has moved a widget past the notebook's callbacks counts as failed."""
        self._uses = finished.callbacks
        if screen.has_new_widgets:
            self._nearby |= cell.uses.sure | cell.assigned
        while screen.moved:
            comm, traits = screen.moved.pop()
            finished.failure = finished.failure or _why_missed(widget_of(comm), traits, namespace)

    def wanted(self) -> Wanted | None:
        if (uses := self._uses) is None:
            return None
        names = uses.sure | uses.maybe | self._nearby
        return Wanted(Uses(set(), names, uses.attributes, uses.anything, uses.unpickles))

    def lose(self) -> None:
        self._are_lost, self._uses, self._nearby = self._uses is not None, None, set()

    def say_if_lost(self) -> None:
        if self._are_lost:
            self._are_lost = False
            say("The callbacks of this widget ended with their remote kernel. Run its cell again.")
