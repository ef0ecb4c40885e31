"""Apply a shipment: make the new objects, and update the others in place. For both sides.

No object that this side had is touched before `finish`, so a transfer can be dropped at any point.
"""

from __future__ import annotations

import io
import linecache
import pickle
import pkgutil
import re
import warnings
from collections.abc import Callable, Mapping
from typing import Any

from .form import Role, Side, StandIn, reason
from .kinds import instances
from .memory import Memory
from .twins import Record, Shipment
from .walk import NAMESPACE, THIS_SIDE

_HERE = __name__.rpartition(".notebook.")[0]
_RUNTIME = re.compile(r"dask_offload(\.runtime|_[0-9a-f]{12})\.")


class Unpickler(pickle.Unpickler):
    """Each side has this package under a name of its own."""

    def find_class(self, module: str, name: str) -> Any:
        if ours := _RUNTIME.match(module):
            module = f"{_HERE}.{module[ours.end() :]}"
        return super().find_class(module, name)


def loads(data: Any) -> Any:
    return Unpickler(io.BytesIO(data)).load()


def remember_source(file: str, source: str) -> None:
    """For tracebacks, the debugger and `inspect`. With no date, `linecache` never drops it."""
    linecache.cache.setdefault(file, (len(source), None, source.splitlines(True), file))


class _StepUnpickler(Unpickler):
    def __init__(self, data: bytes, resolve: Callable[[Any], Any]) -> None:
        super().__init__(io.BytesIO(data))
        self._resolve = resolve

    def persistent_load(self, place: Any) -> Any:
        return self._resolve(place)


class Loader:
    """`present` has, by token, the objects of this side that the shipment may name."""

    def __init__(self, side: Side, shipment: Shipment, present: Mapping[int, Any]) -> None:
        self._side, self._shipment, self._present = side, shipment, present
        self._records = {record.token: record for record in shipment.records}
        self.loaded: dict[int, Any] = {}
        self.failures: dict[int, str] = {}
        self._memories: dict[int, Memory] = {}
        self._held_back: list[tuple[int, int, Any]] = []
        self._building: set[int] = set()

    def take(self, token: int, chunk: int, data: Any) -> None:
        """A new object's bytes go straight to their place."""
        if self._records[token].is_new:
            self._write(token, chunk, data)
        else:
            self._held_back.append((token, chunk, data))

    def finish(self, filled: Callable[[int, Any], None] = lambda *_: None) -> None:
        """`filled` is told of each object once it is whole, so that it can be given its name."""
        for file, source in self._shipment.sources.items():
            remember_source(file, source)
        while self._held_back:
            self._write(*self._held_back.pop())
        self._memories.clear()
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # the code that made these values has warned already
            for record in self._shipment.records:
                self._fill(record)
                filled(record.token, self.loaded[record.token])

    def blobs(self) -> set[int]:
        blobs = {token for token, record in self._records.items() if record.role == Role.BLOB}
        return blobs - self.failures.keys()

    def get(self, token: int) -> Any:
        """The object of a token. A new one is built at its first need, and filled in its turn."""
        if token not in self.loaded:
            record = self._records.get(token)
            if record is None:
                return self._present[token]
            self.loaded[token] = self._build(record) if record.is_new else self._present[token]
        return self.loaded[token]

    def reaching_failures(self) -> dict[int, str]:
        """The new objects that failed, or that hold one that did, each with the reason."""
        tainted = dict(self.failures)
        for _ in range(2 if tainted else 0):  # twice, for those that hold each other
            for record in self._shipment.records:
                held = (tainted[t] for t in (*record.parts, *record.children) if t in tainted)
                if record.is_new and (why := next(held, None)):
                    tainted.setdefault(record.token, why)
        return tainted

    def unheld_failures(self) -> list[int]:
        """Those of `reaching_failures` that no object which this side had has come to hold."""
        tainted = self.reaching_failures()
        todo = [record for record in self._shipment.records if not record.is_new]
        while todo:
            tainted.pop((holder := todo.pop()).token, None)
            todo += [self._records[t] for t in (*holder.parts, *holder.children) if t in tainted]
        return list(tainted)

    def _write(self, token: int, chunk: int, data: Any) -> None:
        value = self.get(token)
        if type(value) is not StandIn:
            if token not in self._memories:
                self._memories[token] = self._records[token].memory(value)
            self._memories[token].write(chunk, data)

    def _arguments(self, data: bytes, tokens: tuple[int, ...]) -> Any:
        def resolve(place: Any) -> Any:
            if place in (NAMESPACE, THIS_SIDE):
                return self._side.namespace if place == NAMESPACE else self._side
            if isinstance(place, str):
                return pkgutil.resolve_name(place)
            if isinstance(place, tuple):
                return bytearray(self.get(tokens[place[0]]))
            return self.get(tokens[place])

        return _StepUnpickler(data, resolve).load() if data else ()

    def _build(self, record: Record) -> Any:
        if record.broken:
            return StandIn(record.broken)
        try:
            if record.token in self._building:
                raise pickle.UnpicklingError("it is among its own constructor's arguments")
            self._building.add(record.token)
            return record.builder(*self._arguments(record.build, record.parts))
        except Exception as error:
            return self._fail(record, error)

    def _fill(self, record: Record) -> None:
        value = self.get(record.token)
        if type(value) is StandIn:
            return
        try:
            if record.role == Role.REMADE and not record.is_new:
                fresh = record.builder(*self._arguments(record.build, record.parts))
                instances.transplant(value, fresh)
            if record.filler:
                made = record.filler(value, *self._arguments(record.fill, record.children))
                if record.role == Role.BLOB:
                    self.loaded[record.token] = made
        except Exception as error:
            stand_in = self._fail(record, error)
            if record.is_new:
                self.loaded[record.token] = stand_in

    def _fail(self, record: Record, error: Exception) -> StandIn:
        self.failures[record.token] = reason(error)
        return StandIn(f"this value could not be loaded here ({reason(error)})")
