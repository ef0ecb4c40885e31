"""Keep in the store what a later kernel needs to attach. Runs in the user's kernel.

A remote variable's save lacks the objects that the notebook has too. Those are written here, with
the variables that background cells have bound or changed: at once where they are new, and again in
the lull after any cell.
"""

from __future__ import annotations

import base64
import contextlib
import math
import threading
import time
import uuid
import weakref
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, ClassVar

from ...runtime.cells.sync import kept_objects
from ...runtime.cells.sync.form import type_name
from ...runtime.cells.sync.local_end import LocalEnd
from ...runtime.cells.sync.memory import digest
from ...runtime.cells.sync.names import is_in_module
from ...runtime.store import kept, saves
from ...runtime.store.folders import FreeSpace, sizes_in, why_unwritable
from ...runtime.wording import names_in_words
from .. import notebook
from ..output import say
from . import turns
from .absent import Absent
from .link import Link

_LULL_SECONDS = 0.5
_TIME_SHARE = 0.05  # that writing them again may take
_MOST_IN_A_HURRY = 64 * 2**20
_NO_ROOM = "the store had no room for what the notebook had of it"
_NO_TIME = "what the notebook had of it was still to be saved"

Wanted = dict[str, tuple[kept.Variable, list[Any]]]


class _GaveWay(Exception):
    """A cell has come."""


def _is_ending() -> bool:
    """IPython in a terminal empties its namespace before it exits."""
    return not getattr(notebook.shell(), "keep_running", True)


class Inventory:
    """For one session. `cells` and `states` may be called from any thread."""

    _all: ClassVar[weakref.WeakSet[Inventory]] = weakref.WeakSet()

    def __init__(self, local_end: LocalEnd, absent: Absent, link: Callable[[], Link | None]):
        self._local_end, self._absent, self._link = local_end, absent, link
        self.cells: Callable[[], list[kept.Cell]] = list
        self.states: Callable[[], Mapping[str, bytes]] = dict
        self._named: dict[str, tuple[int | None, int | None]] = {}  # an id, and the cell
        self._written: dict[str, kept.Variable] = {}
        self._fresh: set[str] = set()
        self._digest, self._last = b"", kept.Inventory()
        self._before_cell: int | None = None
        self._running: int | None = None
        self._has_output, self._said = False, set[str]()
        self._is_due, self._writing = threading.Event(), threading.Lock()
        self._thread: threading.Thread | None = None
        self._all.add(self)

    def __bool__(self) -> bool:
        is_listed = self._written or self._last.cells
        return bool(self._local_end.away or self._named or is_listed or self.cells())

    def keep(self, names: Iterable[str], cell: int | None) -> None:
        """Until they are deleted or bound anew, or another cluster's cell changes them."""
        names = [name for name in names if not is_in_module(name)]
        for other in self._all:
            other._named = {name: v for name, v in other._named.items() if name not in names}
        self._fresh.update(names)
        self._named.update(dict.fromkeys(names, (None, cell)))

    def _wanted(self) -> Wanted:
        away, namespace, found = self._local_end.away, self._local_end.side.namespace, {}
        for name, (was, cell) in list(self._named.items()):
            if name in away:
                self._named[name] = None, cell
            elif name in namespace and was in (None, id(namespace[name])):
                self._named[name] = id(value := namespace[name]), cell
                found[name] = kept.Variable(type_name(value), 0, cell), [value]
            else:
                del self._named[name]
        for name, each in away.items():
            if not is_in_module(name):
                found[name] = kept_objects.describe(each.remote, each.cell), each.anchors
                found[name][0].is_cells = name in self._named
        return found

    def note_cell(self, cell: int | None) -> None:
        """One in the foreground begins, or has changed objects of the notebook's."""
        if self._has_output and not self.cells():
            self._has_output = False
            self._absent.remove_notes(kept.OUTPUT)
        if cell and not self._before_cell and any(each.picture for each in self._written.values()):
            with self._writing, contextlib.suppress(OSError):
                self._before_cell = cell
                self._write_inventory(replace(self._last, before_cell=cell))
        self.write_soon()

    def write_news(self, cell: int | None, most: float = _MOST_IN_A_HURRY) -> None:
        """`cell` may change objects from now on. Of what is new, only so many bytes are written.

        A variable that has come home is about to lose its save, so then all is written. As a
        background cell begins, all is new: only now do objects have the numbers that it knows.
        """
        if not self:
            return
        cells = self.cells()
        running = next((each.count for each in cells if each.began and not each.error), None)
        self._has_output |= bool(running)
        with self._writing:
            wanted, before, fresh = self._wanted(), self._written, self._fresh
            has_begun, self._running = running not in (None, self._running), running
            news = {
                name: each
                for name, each in wanted.items()
                if name in fresh or name not in before or before[name].stamp != each[0].stamp
            }
            if any(n in before and before[n].stamp and not news[n][0].stamp for n in news):
                news, most = wanted, math.inf
            written = self._try_picture(wanted if has_begun else news, most)
            for name in [name for name, each in written.items() if each.missing]:
                if name not in news or (name in before.keys() - fresh and not news[name][0].stamp):
                    written[name] = before[name]  # what was written last stays
            self._written = {name: written.get(name) or before[name] for name in wanted}
            self._written, self._fresh = (before if _is_ending() else {}) | self._written, set()
            if any(each.picture and each is before.get(n) for n, each in self._written.items()):
                self._before_cell = self._before_cell or running
            elif not has_begun:  # or else a local cell may be at work
                self._before_cell = None
            try:
                self._write_inventory(self._now())
            except OSError as error:
                if running:
                    self._warn("this cell's work", self._why_unwritable(error))
        missing = {n: each.missing for n, each in written.items() if n in fresh and each.missing}
        for why in {*missing.values()} - {_NO_TIME}:
            if not why.startswith(kept_objects.UNPICKLABLE):
                self._warn(names_in_words(n for n in missing if missing[n] == why), why)
        if cell:
            self.note_cell(cell)
        else:
            self.write_soon()

    def _warn(self, what: str, why: str) -> None:
        text = f"If this notebook's kernel ends, {what} may be lost: {why}."
        if text not in self._said:
            self._said.add(text)
            say(text)

    def _why_unwritable(self, error: OSError) -> str:
        return why_unwritable(error, Path(self._absent.places[0].folder).parent)

    def write_soon(self) -> None:
        if not self:
            return
        if not _is_ending():
            self._is_due.set()
            if self._thread is None:
                self._thread = threading.Thread(target=self._follow, daemon=True, name="offload")
                self._thread.start()
        elif threading.current_thread() is threading.main_thread():  # so `exit` has just run
            self._write_all(lambda: False)

    def close(self) -> None:
        """As the kernel exits. No other thread goes on, so a remote kernel keeps its results."""
        turns.set_working(True)
        turns.take()
        if self and not _is_ending():
            self._write_all(lambda: False)

    def _follow(self) -> None:
        while self._is_due.wait():
            with turns.lull(_LULL_SECONDS):
                began = time.monotonic()
                self._is_due.clear()
                if not _is_ending():
                    self._write_all(turns.is_over)
            time.sleep((time.monotonic() - began) / _TIME_SHARE)

    def _write_all(self, gives_way: Callable[[], bool]) -> None:
        try:
            with self._writing:
                self._written = self._write_picture(self._wanted(), math.inf, gives_way)
                self._before_cell, self._fresh = None, set()
                self._write_inventory(self._now())
        except _GaveWay:
            self._is_due.set()
        except Exception:  # such as a full disk. What was written last stays
            self._digest = b""

    def _try_picture(self, wanted: Wanted, most: float) -> dict[str, kept.Variable]:
        """No cell fails for it."""
        try:
            return self._write_picture(wanted, most, lambda: False)
        except Exception as error:
            why = self._why_unwritable(error) if isinstance(error, OSError) else str(error)
            self._digest = b""
            return {n: replace(v, missing=why) if held else v for n, (v, held) in wanted.items()}

    def _pictures(self, folder: Path) -> dict[str, int]:
        return {name: size for name, size in sizes_in(folder) if name.startswith(kept.PICTURE)}

    def _write_picture(
        self, wanted: Wanted, most: float, gives_way: Callable[[], bool]
    ) -> dict[str, kept.Variable]:
        """They grow only into half of the room, since the saves of remote variables matter more."""
        variables = {name: variable for name, (variable, _) in wanted.items()}
        values = {n: held for n, (each, held) in wanted.items() if held and not each.missing}
        if not values:
            return variables
        space, remote = FreeSpace(self._absent.places), {n for n in values if variables[n].stamp}
        earlier = self._pictures(space.folder)
        had = sum(earlier.values())
        room = max((space.left + had) / 2, min(space.left, 0) + had)
        with contextlib.closing(kept_objects.Picture(self._local_end.objects, values)) as picture:
            for name, why in picture.leave_out(min(room, most), remote).items():
                variables[name].missing = why or (_NO_TIME if most < room else _NO_ROOM)
                del values[name]
            same = {self._written[name].picture if name in self._written else "" for name in values}
            now = digest(picture.digest() + self._stage()[0].encode())
            if now == self._digest and len(same) == 1 and same <= earlier.keys():
                file = same.pop()
            elif values:
                file = kept.PICTURE + uuid.uuid4().hex
                self._save(picture, space.folder / file, earlier, gives_way)
            self._digest = now
            for name in values:
                size = variables[name].size or picture.size_of(name)
                variables[name] = replace(
                    variables[name], size=size, picture=file, picture_size=picture.size
                )
        return variables

    def _save(
        self,
        picture: kept_objects.Picture,
        path: Path,
        earlier: Iterable[str],
        gives_way: Callable[[], bool],
    ) -> None:
        instance, commits = self._stage()

        def pieces() -> Iterator[Any]:
            for piece in picture.pieces(instance, (commits, 1)):
                if gives_way():
                    raise _GaveWay
                yield piece

        draft = saves.Draft(path, 0)
        alike = {*map(saves.save_of, earlier), *(each.stamp for each in self._written.values())}
        draft.write(pieces(), digest, [path.with_name(name) for name in alike if name])
        draft.publish()

    def _stage(self) -> tuple[str, int]:
        link = self._link()
        return (link.instance, link.commits) if link else ("", 0)

    def _now(self) -> kept.Inventory:
        states = {name: base64.b64encode(data).decode() for name, data in self.states().items()}
        variables, cells = dict(self._written), self.cells()
        return kept.Inventory(*self._stage(), variables, states, cells, self._before_cell)

    def _write_inventory(self, now: kept.Inventory) -> None:
        if now == self._last:
            return
        folder = next((Path(p.folder) for p in self._absent.places if not p.trouble), None)
        if folder is None:
            return
        if now.variables or now.cells:
            kept.write(folder / kept.NOTEBOOKS, now)
        else:
            (folder / kept.NOTEBOOKS).unlink(missing_ok=True)
        self._last, used = now, {each.picture for each in now.variables.values()}
        for name in self._pictures(folder):
            if saves.save_of(name) not in used:
                (folder / name).unlink(missing_ok=True)
