"""How long cells may wait for saves. Pure. Runs in the remote kernel."""

from __future__ import annotations

from collections.abc import Iterable

_FREE_SECONDS = 2
_SHARE = 0.1  # of the cells' time


class SaveBudget:
    """Two seconds, and a tenth of the time that cells have run."""

    def __init__(self) -> None:
        self._waited = self._ran = 0.0
        self._took: dict[str, float] = {}  # each variable's last save

    @property
    def left(self) -> float:
        return _FREE_SECONDS + _SHARE * self._ran - self._waited

    def allows(self, names: Iterable[str], waiting: float) -> bool:
        """Whether a cell that has waited that long also waits for these variables.

        A save that is cut short is wasted, so one that will not fit is not begun. How long a
        variable's first save takes is not known, and that one goes to its end.
        """
        return waiting + max(self._took.get(name, 0) for name in names) < self.left

    def note_save(self, names: Iterable[str], seconds: float) -> None:
        self._took.update(dict.fromkeys(names, seconds))

    def note_wait(self, seconds: float) -> None:
        self._waited += seconds

    def note_cell(self, seconds: float) -> None:
        self._ran += seconds

    def note_pause(self, seconds: float) -> None:
        """Time between offloaded cells, as in a local one, makes up for earlier waits."""
        self._waited = max(0, self._waited - _SHARE * seconds)
