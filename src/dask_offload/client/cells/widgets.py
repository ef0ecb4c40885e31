"""The widgets' callbacks that live in a remote kernel. Runs in the user's kernel."""

from __future__ import annotations

from ...runtime.cells.sync.names import Uses, Wanted
from ..output import say


class Callbacks:
    """What they may use, so that it can be brought up to date before one is called."""

    def __init__(self) -> None:
        self._uses: Uses | None = None
        self._nearby: set[str] = set()  # a closure may hold any variable of its widget's cell
        self._are_lost = False

    def note(self, uses: Uses | None, cell: Wanted, has_new_widgets: bool) -> None:
        self._uses = uses
        if has_new_widgets:
            self._nearby |= cell.uses.sure | cell.assigned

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
