"""Tell each cluster of the background cells that it has, and take its Cancel. In the notebook."""

from __future__ import annotations

import contextlib
import contextvars
import threading
import time
import uuid
import weakref
from typing import TYPE_CHECKING

from ...model.errors import OffloadError
from ...runtime.protocol.background import (
    CancelCells,
    CellReport,
    CellsChanged,
    Outcome,
    outcome_of,
    sendable,
)
from ..handle import Handle
from . import predecessors
from .background import Background, Cell

if TYPE_CHECKING:
    from ..dask_client import Client
    from .session import Session

_LOOK_SECONDS = 0.2


class Listing:
    """`sessions` is a view, which follows the notebook's."""

    def __init__(self, background: Background, sessions: dict[str, Session]) -> None:
        self._background, self._sessions = background, sessions
        self._listed = weakref.WeakKeyDictionary[Cell, tuple[str, float]]()  # id, and when sent
        self._heard: dict[str, Client] = {}  # by place
        self._telling = threading.Lock()

    def add(self, cell: Cell) -> None:
        """Ahead of its first change."""
        self._listed[cell] = uuid.uuid4().hex, time.time()

    def note_change(self, changed: Cell) -> None:
        """From any thread. A cell that `%offload attach` has made counts only if it runs."""
        is_attached = changed not in self._listed
        if is_attached and not changed.began:
            return
        if is_attached:
            self.add(changed)
        self._tell(changed)
        if not (changed.ended or self._client(changed.place)):
            args = self._tell_once_connected, changed, is_attached
            run = contextvars.copy_context().run
            threading.Thread(target=run, args=args, daemon=True, name="offload").start()

    def _client(self, place: str) -> Client | None:
        client = self._sessions[place].contact.heard
        return client if client and client.status == "running" else None

    def _tell_once_connected(self, cell: Cell, is_attached: bool) -> None:
        """A cell that is sent connects by itself. To attach needs no client."""
        session = self._sessions[cell.place]
        with contextlib.suppress(OffloadError):
            if is_attached and Handle(session.cluster).state == "running":
                session.contact.client()
        while not (cell.ended or self._client(cell.place)):
            time.sleep(_LOOK_SECONDS)
        self._tell(cell)

    def _tell(self, changed: Cell) -> None:
        """Also of the others, since that one may be what they wait for."""
        with self._telling:
            others = (c for c in [*self._background.cells] if c in self._listed and not c.ended)
            cells = dict.fromkeys([*others, changed])
            for place in {cell.place for cell in cells}:
                if client := self._client(place):
                    self._listen(place, client)
                    reports = [self._report(cell) for cell in cells if cell.place == place]
                    client.tell_scheduler(CellsChanged(reports), at_once=True)

    def _listen(self, place: str, client: Client) -> None:
        def cancel(order: CancelCells) -> None:
            if order.queue == self._sessions[place].id:
                self._background.interrupt(place)

        if self._heard.get(place) is not client:
            self._heard[place] = client
            client.listen_for(CancelCells, cancel)

    def _report(self, cell: Cell) -> CellReport:
        (name, sent), queue = self._listed[cell], self._sessions[cell.place].id
        notebook, ended = predecessors.this_notebook(), cell.ended
        ahead = [each.count for each in cell.ahead if not each.ended]
        outcome, error = _outcome(cell) if ended else (None, None)
        return CellReport(
            id=name,
            queue=queue,
            kernel=queue,
            number=cell.count,
            title=sendable(cell.title),
            sent=sent,
            began=cell.began,
            behind=ahead[-1] if ahead else None,
            notebook=notebook.path and sendable(notebook.path),
            kernel_id=notebook.kernel_id,
            cell_id=cell.cell_id,
            ended=ended,
            outcome=outcome,
            error=error,
        )


def _outcome(cell: Cell) -> tuple[Outcome, str | None]:
    if cell.failed is None:
        return "completed", None
    if cell.failed is not cell:
        return "cancelled", f"It has not run, since cell {cell.failed} failed ahead of it."
    return outcome_of(type(cell.error).__name__, cell.traceback.text if cell.traceback else "")
