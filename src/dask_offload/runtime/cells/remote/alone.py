"""What the remote kernel keeps once its notebook has gone, for a later one. Runs there."""

from __future__ import annotations

import base64
import contextlib
import math
import shutil
import time
import uuid
from collections.abc import Callable, Mapping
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

    def note_commit(self) -> None:
        """The notebook has taken a reply."""
        self.inventory.commits, self.inventory.error = self.inventory.commits + 1, []

    def keep(self, states: Callable[[], Mapping[str, bytes]]) -> None:
        """A disk that is full gets some minutes, in which the card says so."""
        if self._remote_end.is_begun:
            self._take_last_cell()
            if self.code and self.code.is_background:
                self.inventory.states = {
                    name: base64.b64encode(data).decode() for name, data in states().items()
                }
        folder, give_up = self._keeping.go_on_alone(), time.monotonic() + UNSAVABLE_SECONDS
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

    def _take_last_cell(self) -> None:
        remote_end, inventory = self._remote_end, self.inventory
        survey = remote_end.survey_for_nobody()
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
        remote_end.commit(survey)

    def _try(self, folder: Path, *, is_last: bool) -> str | None:
        """Returns why it is worth another try."""
        self._saver.save_all()
        if (why := self._saver.lack_of_room()) and not is_last:
            return why
        try:
            self._write(folder)
        except OSError as error:
            is_vain = is_last or not folder.exists()
            return None if is_vain else why_unwritable(error, folder.parent)
        return None

    def _write(self, folder: Path) -> None:
        remote_end, count = self._remote_end, self.code.count if self.code else None
        own, variables = remote_end.held.own, self.inventory.variables
        if not (
            own or self._at_home or any(sizes_in(folder)) or (folder / kept.NOTEBOOKS).exists()
        ):
            shutil.rmtree(folder, ignore_errors=True)
            return
        values = {name: [hold.obj for hold in each.anchors] for name, each in own.items()}
        values |= {name: [value] for name, value in self._at_home.items()}
        name = kept.PICTURE + uuid.uuid4().hex
        with contextlib.closing(kept_objects.Picture(remote_end.objects, values)) as picture:
            for each in values:
                if each in own:
                    variables[each] = kept_objects.describe(own[each].remote, None)
                else:
                    variables[each] = kept.Variable(
                        type_name(values[each][0]), picture.size_of(each)
                    )
                variables[each].picture, variables[each].is_cells = name, each in self._cells
                variables[each].picture_size = picture.size
                variables[each].cell = count if each in self._cells else None
                if is_in_module(each):
                    variables[each].missing = "it is inside a module"
            for each, why in picture.leave_out(math.inf).items():
                variables[each].missing = why
            rank = self.inventory.commits, 0
            draft = saves.Draft(folder / name, picture.size)
            draft.write(picture.pieces(self.inventory.instance, rank, self._latest), digest)
        draft.publish()
        kept.write(folder / kept.REMOTES, self.inventory)
