"""What an earlier kernel has left, and bringing it into this one. Runs in the user's kernel."""

from __future__ import annotations

import base64
import math
import os
import types
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ...model.errors import OffloadError
from ...runtime.cells.sync.whereabouts import Away
from ...runtime.store import files, kept, saves
from ...runtime.store.folders import sizes_in
from ...runtime.wording import describe_bytes, names_in_words
from . import overlap
from .predecessors import Predecessor

if TYPE_CHECKING:
    from .session import Session

_STILL_KEPT = "Nothing was attached, and all is still kept."
_CUT_OFF = (
    "The cell's remote kernel ended with nothing saved, so its variables are as before it. Its "
    "job's log may say why."
)


@dataclass
class Brought:
    """What has come from a kernel's other clusters. Of two values, the higher rank is the later."""

    ranks: dict[str, int] = field(default_factory=dict)
    pictured: set[str] = field(default_factory=set)  # the places that had objects of the notebook's


class LeftBehind:
    """`variables` are those that can be brought, and `missing` says why each other cannot."""

    def __init__(self, source: Predecessor) -> None:
        self._source = source
        try:
            self._ours = ours = source.read(kept.NOTEBOOKS) or kept.Inventory()
            self._theirs = theirs = source.read(kept.REMOTES)
        except OSError as error:
            raise OffloadError(f"{files.why_unreadable(error)}. {_STILL_KEPT}") from None
        self.running = next((each for each in ours.cells if each.began and not each.error), None)
        self.error = next((each.error for each in ours.cells if each.error), list[str]())
        if self.running:
            self.error = theirs.error if theirs else ["OffloadError", _CUT_OFF]
        self._latest = {*theirs.deleted} if theirs else set[str]()  # what its last cell has done
        self._apart: set[str] = set()
        self._stale: set[str] = set()  # this kernel's, which shared objects with a replaced one
        found = {name: self._checked(each) for name, each in ours.variables.items()}
        self._older = set(found)
        if theirs:
            is_current = ours.instance == theirs.instance and ours.commits >= theirs.commits
            for name, each in theirs.variables.items():
                had = found.get(name)
                mends = had and had.missing and had.stamp == each.stamp
                if each.left_out and had and not had.stamp:  # by `-o`, so the notebook's stays
                    continue
                if each.is_cells:
                    self._latest.add(name)
                if each.is_cells or mends or not is_current:
                    cell = each.cell or (had and had.cell) or None
                    is_cells = each.is_cells or bool(had and had.is_cells)
                    found[name] = self._checked(replace(each, cell=cell, is_cells=is_cells))
                    self._older.discard(name)
            found = {name: each for name, each in found.items() if name not in theirs.deleted}
        self.missing = {name: each.missing for name, each in found.items() if each.missing}
        self.variables = {name: each for name, each in found.items() if not each.missing}

    def _checked(self, each: kept.Variable) -> kept.Variable:
        if each.stamp and not (each.missing or self._source.find(each.stamp)):
            return replace(each, missing="it had not been saved")
        if each.picture and not (each.missing or self._source.find(each.picture)):
            return replace(each, missing="its room in the store was needed")
        return each

    def _load(self, session: Session) -> dict[str, list[Any]]:
        """By variable, its value or its anchors."""
        from ...runtime.cells.sync import kept_objects
        from .absent import room_in_memory

        pictured = {name: each for name, each in self.variables.items() if each.picture}
        size = max((each.picture_size for each in pictured.values()), default=0)
        if size > (room := room_in_memory()):
            raise OffloadError(
                f"What the earlier kernel had in its memory takes {describe_bytes(size)}, and this "
                f"one has {describe_bytes(room)} left. {_STILL_KEPT}"
            )
        inventories = filter(None, (self._ours, self._theirs))
        names = {each.picture for one in inventories for each in one.variables.values()} - {""}
        merged = kept_objects.Merged(filter(None, map(self._source.find, sorted(names))))
        roots = {name: merged.roots[each.picture][name] for name, each in pictured.items()}
        if (theirs := self._theirs) and theirs.handed_over:
            gone = {kept_objects.number_of(theirs.instance, token) for token in theirs.handed_over}
            for name in [name for name in roots if not gone.isdisjoint(merged.below(roots[name]))]:
                self.missing[name] = "the last cell changed it only as a part of another variable"
                del roots[name], self.variables[name]
        loader = merged.load(session.local_end.side, (t for each in roots.values() for t in each))
        tainted = loader.reaching_failures()
        if failed := {n: tainted[t] for n, tokens in roots.items() for t in tokens if t in tainted}:
            causes = "; ".join(f"{name} ({why})" for name, why in failed.items())
            raise OffloadError(
                f"These cannot be loaded here: {causes}. {_STILL_KEPT} Run the cells that import "
                "or set up what they need, and attach again."
            )
        return {name: [*map(loader.get, tokens)] for name, tokens in roots.items()}

    def _rank(self, name: str) -> int:
        is_remote = name in self.variables and self.variables[name].stamp
        return 2 if name in self._latest else 1 if is_remote else 0

    def bring(self, session: Session, sessions: Collection[Session], brought: Brought) -> None:
        """Whole or not at all."""
        from ...runtime.cells.sync import kept_objects

        namespace = session.local_end.side.namespace
        ranks = {name: self._rank(name) for name in (*self.variables, *self.missing, *self._latest)}
        for name in [name for name in ranks if brought.ranks.get(name, -1) >= ranks[name]]:
            for each_table in (ranks, self.variables, self.missing):
                each_table.pop(name, None)
        for name in [name for name, each in self.variables.items() if each.type == "module"]:
            if type(namespace.get(name)) is types.ModuleType:
                del self.variables[name]
        try:
            values = self._load(session)
            self._link_saves(session)
        except OSError as error:
            raise OffloadError(f"{files.why_unreadable(error)}. {_STILL_KEPT}") from None
        outdated = {*self.variables, *(ranks.keys() & brought.ranks.keys())}
        self._stale = overlap.sharing_with(outdated, session.local_end)
        brought.ranks |= ranks
        if values:
            self._apart = {*brought.pictured}
            brought.pictured.add(self._source.owner.place)
        for each in sessions:
            each.forget(outdated)
        for name in outdated:
            namespace.pop(name, None)
        for name, variable in self.variables.items():
            if variable.stamp:
                remote, anchors = kept_objects.as_remote(variable), values.get(name, [])
                session.local_end.away[name] = Away(remote, anchors, variable.cell, is_loaded=False)
            else:
                namespace[name] = values[name][0]
            if variable.is_cells or not variable.stamp:
                session.inventory.keep([name], variable.cell)
        for name in self.missing.keys() - {*namespace, *session.local_end.away}:
            session.absent.note_lost(name, None, f"with the earlier kernel: {self.missing[name]}")
        states = self._ours.states | (self._theirs.states if self._theirs else {})
        session.carrying.take_over({name: base64.b64decode(text) for name, text in states.items()})
        session.inventory.write_news(None, math.inf)

    def _link_saves(self, session: Session) -> None:
        """Into this kernel's own folders. The old ones go only once all is in place."""
        stamps = {each.stamp for each in self.variables.values()}
        made = session.absent.make_folders(self._source.stores)
        for old, new in zip(self._source.folders, made, strict=True):
            for name, _ in sizes_in(old):
                if saves.save_of(name) in stamps and not name.endswith(files.DRAFT):
                    try:
                        os.link(old / name, Path(new.folder, name))
                    except OSError:  # the file system has no hard links
                        (old / name).replace(Path(new.folder, name))

    def report(self) -> Iterator[str]:
        place, before = self._source.owner.place, self._ours.before_cell
        if names := names_in_words(self.variables):
            yield f"Attached from {place}: {names}."
        elif not any(self.unbegun()):
            yield f"No variable was kept on {place}."
        older = {name for name, each in self.variables.items() if each.picture} & self._older
        if before and older:
            yield f"{names_in_words(older)} may lack the changes from cell [{before}] on."
        if self._stale:
            yield (
                f"Not replaced, and so no longer tied to those: {names_in_words(self._stale)}. "
                "Make each again that should refer to what was attached."
            )
        if self._apart:
            others = names_in_words(self._apart)
            yield f"An object that one of them shared with a variable from {others} is now two."
        if (theirs := self._theirs) and theirs.error and theirs.last_cell and not self.running:
            how = ": ".join(filter(None, theirs.error)).removeprefix("OffloadError: ")
            yield f"Cell [{theirs.last_cell}] did not run to its end. {how}"
        for name, why in sorted(self.missing.items()):
            yield f"Not brought: {name}, since {why}."

    def unbegun(self) -> Iterator[str]:
        for each in (each for each in self._ours.cells if not (each.began or each.error)):
            yield f"Background cell [{each.count}] ({each.title}) had not begun, and will not run."
