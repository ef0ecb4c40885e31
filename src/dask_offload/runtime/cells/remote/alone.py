"""What the remote kernel keeps once its notebook has gone, for a later one. Runs there."""

from __future__ import annotations

import base64
import contextlib
import math
import shutil
import time
import uuid
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any

from ...protocol.cells import NOTEBOOK_GONE, SaveKernels
from ...store import kept, saves
from ...store.folders import sizes_in, why_unwritable
from ..dialogue import Code
from ..sync import kept_objects
from ..sync.form import type_name
from ..sync.memory import digest
from ..sync.names import is_in_module
from ..sync.remote_end import RemoteEnd
from ..sync.walk import reach
from .inbox import Inbox
from .keeping import Keeping
from .saver import UNSAVABLE_SECONDS, Saver

_RETRY_SECONDS = 5


class Alone:
    """All that the last cell has bound or changed is kept, with the remote variables."""

    def __init__(self, remote_end: RemoteEnd, saver: Saver, keeping: Keeping, inbox: Inbox) -> None:
        self._remote_end, self._saver, self._keeping = remote_end, saver, keeping
        self._inbox = inbox
        self.inventory = kept.Inventory()
        self.code: Code | None = None  # of the latest cell
        self._at_home: dict[str, Any] = {}  # the notebook's variables that it has changed
        self._cells: set[str] = set()
        self._latest: set[int] = set()
        self._picture = kept.PICTURE + uuid.uuid4().hex

    def note_commit(self) -> None:
        """The notebook has taken a reply."""
        self.inventory.commits, self.inventory.error = self.inventory.commits + 1, []

    def keep(self, states: Callable[[], Mapping[str, bytes]]) -> None:
        """A disk that is full gets some minutes, in which the card says so."""
        folder = self._keeping.go_on_alone()
        if self._remote_end.is_begun:
            self._take_last_cell(folder)
            if self.code and self.code.is_background:
                self.inventory.states = {
                    name: base64.b64encode(data).decode() for name, data in states().items()
                }
        give_up = time.monotonic() + UNSAVABLE_SECONDS
        held, self._saver.in_use = self._remote_end.held, ()
        held.saved = {
            stamp: each for stamp, each in held.saved.items() if (folder / stamp).exists()
        }
        while why := self._try(folder, is_last=time.monotonic() > give_up or self._must_end()):
            self._inbox.tell_launcher(hold=f"its notebook has gone, and {why}")
            time.sleep(_RETRY_SECONDS)

    def _must_end(self) -> bool:
        orders = [self._inbox.orders.get() for _ in range(self._inbox.orders.qsize())]
        whys = (each.why for each in orders if isinstance(each, SaveKernels))
        return any(why not in (None, NOTEBOOK_GONE) for why in whys)

    def _take_last_cell(self, folder: Path) -> None:
        remote_end, inventory = self._remote_end, self.inventory
        survey = remote_end.survey_for_nobody(kept_objects.shared_with(inventory.instance, folder))
        answer, roots = survey.answer, survey.roots
        self._at_home = {
            name: root.obj
            for name, root in roots.items()
            if name not in answer.remote
            and (name in answer.names or not survey.going.isdisjoint(reach([root])))
        }
        self._cells = {*self._at_home, *answer.remote}
        self._latest = {node.token for node in survey.order} - {0, *answer.discarded}
        inventory.deleted, inventory.handed_over = answer.deleted, answer.handed_over
        inventory.last_cell = (self.code and self.code.count) or None
        remote_end.commit(survey)

    def _try(self, folder: Path, *, is_last: bool) -> str | None:
        """Returns why it is worth another try."""
        self._saver.save_all()
        if (why := self._saver.lack_of_room()) and not is_last:
            return why
        is_empty = not (self._remote_end.held.own or self._at_home or any(sizes_in(folder)))
        if is_empty and not (folder / kept.NOTEBOOKS).exists():
            shutil.rmtree(folder, ignore_errors=True)
            return None
        values = self._list_variables()
        try:
            self._write_picture(folder, values)
            kept.write(folder / kept.REMOTES, self.inventory)
        except OSError as error:
            why = why_unwritable(error, folder.parent)
            if folder.exists() and not is_last:
                self._keeping.make_room()
                return why
            self._write_without_picture(folder, values, why)
        return None

    def _list_variables(self) -> dict[str, list[Any]]:
        """Returns what the picture needs of each: its value, or its anchors."""
        own, refused = self._remote_end.held.own, self._saver.refusals()
        variables = {name: kept_objects.describe(each.remote, None) for name, each in own.items()}
        variables |= {name: kept.Variable(type_name(v), 0) for name, v in self._at_home.items()}
        for name, each in variables.items():
            each.is_cells = name in self._cells
            each.cell = self.inventory.last_cell if each.is_cells else None
            each.missing = each.missing or refused.get(each.stamp)
            if is_in_module(name):
                each.missing = "it is inside a module"
        self.inventory.variables = variables
        values = {name: [hold.obj for hold in each.anchors] for name, each in own.items()}
        return {n: v for n, v in values.items() if v} | {n: [v] for n, v in self._at_home.items()}

    def _write_picture(self, folder: Path, values: dict[str, list[Any]]) -> None:
        remote_end, variables = self._remote_end, self.inventory.variables
        with contextlib.closing(kept_objects.Picture(remote_end.objects, values)) as picture:
            for name in values:
                variables[name].size = variables[name].size or picture.size_of(name)
                variables[name].picture, variables[name].picture_size = self._picture, picture.size
            for name, why in picture.leave_out(math.inf, remote_end.held.own).items():
                variables[name].missing = why
            if values and not (folder / self._picture).exists():
                rank = self.inventory.commits, 0
                draft = saves.Draft(folder / self._picture, picture.size)
                draft.write(picture.pieces(self.inventory.instance, rank, self._latest), digest)
                draft.publish()

    def _write_without_picture(self, folder: Path, names: Iterable[str], why: str) -> None:
        """What has been saved can still be attached, and the rest is named."""
        for name in () if (folder / self._picture).exists() else names:
            self.inventory.variables[name].picture, self.inventory.variables[name].missing = "", why
        with contextlib.suppress(OSError):
            (folder / kept.OUTPUT).unlink(missing_ok=True)  # for its room
            kept.write(folder / kept.REMOTES, self.inventory)
