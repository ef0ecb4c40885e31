"""Apply a shipment: make the new objects, and update the others in place. For both sides.

No object that this side had is touched before `finish`, so a transfer can be dropped at any point.
And `finish` updates them all, or puts them all back.
"""

from __future__ import annotations

import contextlib
import io
import linecache
import pickle
import pkgutil
import re
import sys
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

from . import siblings
from .form import Role, Side, StandIn, reason
from .holds import Hold
from .kinds import instances, iterators
from .memory import Memory
from .object_table import Record, Shipment
from .undo import Undo
from .walk import NAMESPACE, THIS_SIDE

_HERE = __name__.rpartition(".cells.")[0]
# Saved variables name modules. These have moved since format 1 began, the longest name first.
_MOVED = {"notebook.sync.twins": "cells.sync.object_table", "notebook.sync.": "cells.sync."}
_RENAMED = {"_new_exception": "new_exception", "_fill_optimizer": "_fill_and_wake"}
_RUNTIME = re.compile(r"dask_offload(\.runtime|_[0-9a-f]{12})\.")


class Unpickler(pickle.Unpickler):
    """Each side has this package under a name of its own."""

    def find_class(self, module: str, name: str) -> Any:
        if ours := _RUNTIME.match(module):
            path = module[ours.end() :]
            for old, new in _MOVED.items():
                path = new + path.removeprefix(old) if path.startswith(old) else path
            module, name = f"{_HERE}.{path}", _RENAMED.get(name, name)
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


@contextlib.contextmanager
def _without_warnings() -> Iterator[None]:
    """The code that made these values has warned already. This affects every thread."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        yield


def _references(value: object) -> int:
    return sys.getrefcount(value)


def _references_of_a_new_object() -> int:
    value = object()
    return _references(value)


_UNSHARED = _references_of_a_new_object()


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
        self._undo = Undo(side)

    def take(self, token: int, chunk: int, data: Any) -> None:
        """A new object's bytes go straight to their place."""
        if self._records[token].is_new:
            self._write(token, chunk, data)
        else:
            self._held_back.append((token, chunk, data))

    def finish(
        self,
        filled: Callable[[int, Any], None] = lambda *_: None,
        *,
        needs_all: bool = True,
        is_quiet: bool = True,
    ) -> bool:
        """Returns whether the shipment was applied. If not, this side's objects are as before.

        `filled` is told of each object once it is whole, so that it can be given its name.
        Without `needs_all`, new objects may fail as long as no older one is to hold them.
        """
        for file, source in self._shipment.sources.items():
            remember_source(file, source)
        is_applied = False
        with _without_warnings() if is_quiet else contextlib.nullcontext():
            try:
                one_way = self._update(filled)
                if not (self.failures if needs_all else self.failed_updates()):
                    for record in one_way:
                        self._fill(record)
                    is_applied = not self.failed_updates()
            finally:
                if is_applied:
                    self._undo.restore(failed := self.reaching_failures())
                    self._discard(failed)
                else:
                    self._undo.restore_all()
                    self._discard(self.loaded)
                self._undo.clear()
        for base, tokens in self._shipment.families if is_applied and not self.failures else ():
            siblings.put_in_order(self.get(base), [*map(self.get, tokens)])
        return is_applied

    def _update(self, filled: Callable[[int, Any], None]) -> list[Record]:
        """Returns the records that are left, since their fills could not be undone."""
        one_way = []
        for record in self._shipment.records:
            if record.is_new:
                continue
            if iterators.is_one_way(value := self.get(record.token), record.filler):
                one_way.append(record)
            elif record.filler:
                self._undo.note(record.token, value, record.filler)
        while self._held_back:
            self._write(*self._held_back.pop())
        self._memories.clear()
        left = {record.token for record in one_way}
        for record in self._shipment.records:
            if record.token not in left:
                self._fill(record)
            filled(record.token, self.loaded[record.token])
        return one_way

    def _discard(self, tokens: Iterable[int]) -> None:
        """The other side goes on with these, so the copies that were made must not be finalized."""
        for token in tokens:
            if self._records[token].is_new:
                Hold(self.loaded.get(token))

    def in_doubt(self) -> list[int]:
        """This side's objects that may not have been put back in full."""
        return [token for token in self._undo.in_doubt if not self._records[token].is_new]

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
        """The objects that failed, or that hold one that did, each with the reason."""
        holders: dict[int, list[int]] = {}
        for record in self._shipment.records if self.failures else ():
            for token in (*record.parts, *record.children):
                holders.setdefault(token, []).append(record.token)
        tainted, todo = dict(self.failures), list(self.failures)
        while todo:
            if self._records[token := todo.pop()].is_new:
                fresh = [each for each in holders.get(token, ()) if each not in tainted]
                tainted.update(dict.fromkeys(fresh, tainted[token]))
                todo += fresh
        return tainted

    def failed_updates(self) -> dict[int, str]:
        """Those of `reaching_failures` that this side had."""
        tainted = self.reaching_failures()
        return {token: why for token, why in tainted.items() if not self._records[token].is_new}

    def _write(self, token: int, chunk: int, data: Any) -> None:
        record, value = self._records[token], self.get(token)
        if type(value) is StandIn:
            return
        try:
            if token not in self._memories:
                self._memories[token] = record.memory(value)
            if record.is_new:
                self._memories[token].write(chunk, data)
            else:
                self._undo.write(token, self._memories[token], chunk, data)
        except Exception as error:
            self._fail(record, error)
            self._undo.forget(token)

    def _arguments(self, data: bytes, tokens: tuple[int, ...]) -> Any:
        def resolve(place: Any) -> Any:
            if place in (NAMESPACE, THIS_SIDE):
                return self._side.namespace if place == NAMESPACE else self._side
            if isinstance(place, frozenset):
                return place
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
            value = record.builder(*self._arguments(record.build, record.parts))
            if record.filler and _references(value) > _UNSHARED:  # such as a module's own list
                self._undo.note(record.token, value, record.filler)
            return value
        except (Exception, SystemExit) as error:
            return self._fail(record, error)

    def _fill(self, record: Record) -> None:
        value = self.get(record.token)
        if type(value) is StandIn or record.token in self.failures:
            return
        try:
            if record.role == Role.REMADE and not record.is_new:
                fresh = record.builder(*self._arguments(record.build, record.parts))
                instances.transplant(value, fresh)
            if record.filler:
                made = record.filler(value, *self._arguments(record.fill, record.children))
                if record.role == Role.BLOB:
                    self.loaded[record.token] = made
        except (Exception, SystemExit) as error:
            stand_in = self._fail(record, error)
            if record.is_new:
                self._discard([record.token])
                self.loaded[record.token] = stand_in

    def _fail(self, record: Record, error: BaseException) -> StandIn:
        self.failures[record.token] = reason(error)
        return StandIn(f"this value could not be loaded here ({reason(error)})")
