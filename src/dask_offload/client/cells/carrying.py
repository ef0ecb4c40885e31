"""The settings that go with a notebook's cells on one cluster. Runs in the user's kernel.

A background cell takes them as they were when it was sent. What it leaves does not come home, but
is carried on to the next offloaded cell.
"""

from __future__ import annotations

import contextlib
import pickle
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass

from ...runtime.cells.state.settings import Settings
from ...runtime.cells.state.table import Environment, table
from ...runtime.cells.sync.whereabouts import Whereabouts
from ...runtime.protocol.cells import KernelReady
from .. import notebook
from .queueing import first_environment
from .screen import Outlet
from .seeding import seeded_by

_VARIABLES = "environment variables"


@dataclass
class Snapshot:
    """`seeded` counts how often local cells had set each random state."""

    values: dict[str, bytes]
    seeded: Counter[str]


@dataclass
class Apart:
    """What a background cell keeps of the moment when it was sent."""

    settings: Snapshot
    outlet: Outlet
    on_begun: Callable[[], object]


class _Filter(Environment):
    def without_withheld(self, data: bytes) -> bytes:
        pairs = pickle.loads(data).items()
        return pickle.dumps({name: value for name, value in pairs if not self._is_withheld(name)})


class Agreement(Settings):
    """With one remote kernel. Where `fixed` is set, that is sent, and replies change only that."""

    def __init__(self, ready: KernelReady) -> None:
        self._filter = _Filter(first_environment(), ready.withheld, ready.kept)
        super().__init__(table(self._filter))
        self.fixed: dict[str, bytes] | None = None

    @contextlib.contextmanager
    def fixed_to(self, values: dict[str, bytes] | None) -> Iterator[None]:
        __tracebackhide__ = True
        self.fixed = values
        try:
            yield
        finally:
            self.fixed = None

    def changes(self) -> dict[str, bytes]:
        if self.fixed is None:
            return super().changes()
        values = self.fixed | {_VARIABLES: self._filter.without_withheld(self.fixed[_VARIABLES])}
        return {name: data for name, data in values.items() if data != self._agreed.get(name)}

    def before_loading(self, changes: Mapping[str, bytes]) -> None:
        if self.fixed is None:
            super().before_loading(changes)

    def after_loading(self, changes: Mapping[str, bytes]) -> None:
        if self.fixed is None:
            super().after_loading(changes)
        else:
            self.fixed.update(changes)
            self.agree(changes)


def is_random(name: str) -> bool:
    return "random" in name or name == "Keras's settings"


class Carrying:
    """`carried` is what the latest background cell has left, where that is not what it was sent."""

    def __init__(self) -> None:
        self._table = table(Environment(first_environment(), [], []))
        self.carried: dict[str, bytes] = {}
        self._sent = Snapshot({}, Counter())  # the notebook's own, as that cell was sent
        self._seeded = Counter[str]()

    def note_local_cell(self, source: str, where: Whereabouts) -> None:
        every = [*filter(is_random, self._table)]
        self._seeded.update(seeded_by(source, where, every, notebook.shell().transform_cell))

    def snapshot(self) -> Snapshot:
        return Snapshot(Settings(self._table).changes(), self._seeded.copy())

    def _still_carried(self, now: Snapshot) -> dict[str, bytes]:
        """What a local cell has set since goes first. One that only draws numbers does not."""

        def holds(name: str) -> bool:
            if is_random(name):
                return now.seeded[name] == self._sent.seeded[name]
            return now.values.get(name) == self._sent.values.get(name)

        return {n: data for n, data in self.carried.items() if n in self._table and holds(n)}

    def to_send(self, now: Snapshot) -> dict[str, bytes]:
        return now.values | self._still_carried(now)

    def note_left(self, sent: Snapshot, left: Mapping[str, bytes]) -> None:
        self.carried = {name: data for name, data in left.items() if data != sent.values.get(name)}
        self._sent = sent

    def take_over(self, states: Mapping[str, bytes]) -> None:
        """From a kernel that has gone, which may have left more than one folder."""
        self.carried = self.carried | {n: data for n, data in states.items() if is_random(n)}

    def bring_home(self) -> None:
        """Ahead of a cell in the foreground, which goes on from them and brings its own home."""
        if self.carried:
            values, settings = self._still_carried(self.snapshot()), Settings(self._table)
            settings.before_loading(values)
            settings.after_loading(values)
        self.carried, self._sent = {}, Snapshot({}, self._seeded.copy())
