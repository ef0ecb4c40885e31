"""The settings that go with a notebook's cells on one cluster. Runs in the user's kernel.

A background cell takes them as they were when it was sent. What it leaves does not come home, but
is carried on to the next offloaded cell.
"""

from __future__ import annotations

import contextlib
import pickle
import re
import sys
import types
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from ...runtime.cells.state.settings import Settings
from ...runtime.cells.state.table import Environment, table
from ...runtime.cells.sync.names import Uses
from ...runtime.protocol.cells import KernelReady
from .. import notebook
from .queueing import first_environment
from .screen import Outlet

_VARIABLES = "environment variables"
_PYTHONS, _NUMPYS = "random's state", "NumPy's random state"
_TORCHS = ("PyTorch's random state", "CUDA's random state")
_SETS_TORCHS = {"manual_seed", "manual_seed_all", "set_rng_state", "set_rng_state_all"}
_SEEDS_ALL = re.compile(r"(set|fix)_?\w*seeds?|seed_(all|everything)")
_SETS_OTHERS = {"seed", "setstate", "set_state"}
_NOT_OTHERS = {"__main__", "numpy", "numpy.random", "torch"}


@dataclass
class Snapshot:
    """`seeded` has the random states that local cells have set since the one before."""

    values: dict[str, bytes]
    seeded: set[str]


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


def _package_of(value: Any) -> str:
    if type(value) is types.ModuleType:
        return value.__name__
    is_named = issubclass(type(value), (type, types.FunctionType))
    return str((value if is_named else type(value)).__module__).partition(".")[0]


def seeded_by(uses: Uses, namespace: Mapping[str, Any], every: Iterable[str]) -> set[str]:
    """The random states that some code sets.

    Only its words can tell, since a generator that is seeded anew may get the state that it had.
    """
    values = {name: namespace[name] for name in uses.sure & namespace.keys()}
    bare = uses.sure - {name for name, value in values.items() if not callable(value)}
    words = bare | uses.attributes
    if any(map(_SEEDS_ALL.fullmatch, words)):
        return set(every)
    found = set(_TORCHS if words & _SETS_TORCHS else ())
    if words & _SETS_OTHERS:
        packages = {*map(_package_of, values.values()), *uses.sure - values.keys()}
        packages |= {"random"} & uses.attributes if "numpy" not in packages else set()
        if "random" in packages or bare & _SETS_OTHERS:
            found.add(_PYTHONS)
        if "numpy.random" in packages or "random" in uses.attributes or bare & _SETS_OTHERS:
            found.add(_NUMPYS)
        if {*map(_package_of, values.values())} - sys.stdlib_module_names - _NOT_OTHERS:
            found.update({*every} - {_PYTHONS, _NUMPYS, *_TORCHS})
    return found


class Carrying:
    """`carried` is what the latest background cell has left, where that is not what it was sent."""

    def __init__(self) -> None:
        self._table = table(Environment(first_environment(), [], []))
        self.carried: dict[str, bytes] = {}
        self._sent: dict[str, bytes] = {}  # the notebook's own, as that cell was sent
        self._seeded: set[str] = set()

    def note_local_cell(self, uses: Uses) -> None:
        self._seeded.update(
            seeded_by(uses, notebook.shell().user_ns, filter(is_random, self._table))
        )

    def snapshot(self) -> Snapshot:
        seeded, self._seeded = self._seeded, set()
        return Snapshot(Settings(self._table).changes(), seeded)

    def _still_carried(self, now: Snapshot) -> dict[str, bytes]:
        """What a local cell has set since goes first. One that only draws numbers does not."""

        def holds(name: str) -> bool:
            if is_random(name):
                return name not in now.seeded
            return now.values.get(name) == self._sent.get(name)

        return {n: data for n, data in self.carried.items() if n in self._table and holds(n)}

    def to_send(self, now: Snapshot) -> dict[str, bytes]:
        return now.values | self._still_carried(now)

    def note_left(self, sent: Snapshot, left: Mapping[str, bytes]) -> None:
        self.carried = {name: data for name, data in left.items() if data != sent.values.get(name)}
        self._sent = sent.values

    def take_over(self, states: Mapping[str, bytes]) -> None:
        """From a kernel that has gone."""
        self.carried = {name: data for name, data in states.items() if is_random(name)}

    def bring_home(self) -> None:
        """Ahead of a cell in the foreground, which goes on from them and brings its own home."""
        if self.carried:
            values, settings = self._still_carried(self.snapshot()), Settings(self._table)
            settings.before_loading(values)
            settings.after_loading(values)
        self.carried, self._seeded = {}, set()
