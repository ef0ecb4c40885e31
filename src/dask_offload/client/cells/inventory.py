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
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from ...runtime.cells.sync import kept_objects
from ...runtime.cells.sync.form import type_name
from ...runtime.cells.sync.local_end import LocalEnd
from ...runtime.cells.sync.memory import digest
from ...runtime.cells.sync.names import is_in_module
from ...runtime.store import kept, saves
from ...runtime.store.folders import FreeSpace, NoRoom, sizes_in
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


class Inventory:
    """For one session."""

    def __init__(self, local_end: LocalEnd, absent: Absent, link: Callable[[], Link | None]):
        self._local_end, self._absent, self._link = local_end, absent, link
        self.cells: list[kept.Cell] = []
        self.states: Callable[[], Mapping[str, bytes]] = dict
        self._named: dict[str, tuple[int | None, int | None]] = {}  # an id, and the cell
        self._written: dict[str, kept.Variable] = {}
        self._fresh: set[str] = set()
        self._digest, self._last = b"", kept.Inventory()
        self._before_cell: int | None = None
        self._is_due, self._writing = threading.Event(), threading.Lock()
        self._thread: threading.Thread | None = None

    def __bool__(self) -> bool:
        return bool(self._local_end.away or self._named or self._written or self.cells)

    def keep(self, names: Iterable[str], cell: int | None) -> None:
        """Until they are deleted or bound anew."""
        self._fresh.update(names := [name for name in names if not is_in_module(name)])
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
        return found

    def write_news(self, cell: int | None, most: float = _MOST_IN_A_HURRY) -> None:
        """`cell` may change objects from now on. Of what is new, only so many bytes are written."""
        if not (self or self._last.cells):
            return
        with self._writing, contextlib.suppress(NoRoom, OSError):
            wanted, before = self._wanted(), self._written
            news = {
                name: each
                for name, each in wanted.items()
                if name in self._fresh or name not in before or before[name].stamp != each[0].stamp
            }
            written = self._write_picture(news, most, lambda: False)
            for name in [name for name, each in written.items() if each.missing == _NO_TIME]:
                if name in before and name not in self._fresh and not written[name].stamp:
                    written[name] = before[name]  # it has only come home
            self._written = {name: written.get(name) or before[name] for name in wanted}
            self._fresh.clear()
            if any(each.picture for each in self._written.values()):
                self._before_cell = self._before_cell or cell
            self._write_inventory()
        self.write_soon()

    def write_soon(self) -> None:
        if self:
            self._is_due.set()
            if self._thread is None:
                self._thread = threading.Thread(target=self._follow, daemon=True, name="offload")
                self._thread.start()

    def _follow(self) -> None:
        while self._is_due.wait():
            with turns.lull(_LULL_SECONDS):
                began = time.monotonic()
                self.write_all(turns.is_over)
            time.sleep((time.monotonic() - began) / _TIME_SHARE)

    def write_all(self, gives_way: Callable[[], bool] = lambda: False) -> None:
        self._is_due.clear()
        try:
            with self._writing:
                self._written = self._write_picture(self._wanted(), math.inf, gives_way)
                self._before_cell = None
                self._fresh.clear()
                self._write_inventory()
        except _GaveWay:
            self._is_due.set()
        except Exception:  # such as a full disk. What was written last stays
            self._digest = b""

    def _pictures(self, folder: Path) -> dict[str, int]:
        return {name: size for name, size in sizes_in(folder) if name.startswith(kept.PICTURE)}

    def _write_picture(
        self, wanted: Wanted, most: float, gives_way: Callable[[], bool]
    ) -> dict[str, kept.Variable]:
        """They get half of what is left, since the saves of remote variables matter more."""
        variables = {name: variable for name, (variable, _) in wanted.items()}
        values = {n: held for n, (each, held) in wanted.items() if held and not each.missing}
        if not values:
            return variables
        space = FreeSpace(self._absent.places)
        earlier = self._pictures(space.folder)
        room = (space.left + sum(earlier.values())) / 2
        with contextlib.closing(kept_objects.Picture(self._local_end.objects, values)) as picture:
            for name, why in picture.leave_out(min(room, most)).items():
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
        draft.write(pieces(), digest, [path.with_name(n) for n in earlier if saves.save_of(n) == n])
        draft.publish()

    def _stage(self) -> tuple[str, int]:
        link = self._link()
        return (link.instance, link.commits) if link else ("", 0)

    def _write_inventory(self) -> None:
        states = {name: base64.b64encode(data).decode() for name, data in self.states().items()}
        cells = [replace(each) for each in self.cells]
        now = kept.Inventory(*self._stage(), dict(self._written), states, cells, self._before_cell)
        if now == self._last:
            return
        folder = next((Path(p.folder) for p in self._absent.places if not p.trouble), None)
        if folder is None:
            return
        if self._written or cells:
            kept.write(folder / kept.NOTEBOOKS, now)
        else:
            (folder / kept.NOTEBOOKS).unlink(missing_ok=True)
        self._last, used = now, {each.picture for each in self._written.values()}
        for name in self._pictures(folder):
            if saves.save_of(name) not in used:
                (folder / name).unlink(missing_ok=True)
