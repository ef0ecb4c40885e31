"""Send a request until its remote kernel takes it, and bring home its results. In the notebook."""

from __future__ import annotations

import contextlib
import functools
import math
from collections.abc import Callable, Iterator
from typing import Protocol

from ...model.errors import OffloadError
from ...runtime.cells.dialogue import (
    Code,
    CommMessage,
    Finished,
    GiveUp,
    Run,
    Withdrawn,
)
from ...runtime.cells.sync.local_end import CannotTravel, LocalEnd
from ...runtime.cells.sync.names import Wanted
from ...runtime.cells.sync.outgoing import Outgoing
from ..output import say
from . import endings, interrupts
from .absent import Absent, room_in_memory
from .carrying import Agreement, Apart, Carrying
from .contact import Contact
from .exchange import Exchange
from .inventory import Inventory
from .link import Link
from .monitor import KernelGone, Monitor
from .screen import Screen
from .widgets import Callbacks


class Parts(Protocol):
    """What a request needs of its session."""

    cluster: str
    limit: int
    absent: Absent
    callbacks: Callbacks
    carrying: Carrying
    contact: Contact
    inventory: Inventory
    local_end: LocalEnd
    screen: Screen
    unfinished: Exchange | None

    @property
    def link(self) -> Link | None: ...

    def at_risk(self) -> list[str]: ...


class Requests:
    """Those of one session. `settings` is the agreement with its latest remote kernel."""

    settings: Agreement

    def __init__(self, session: Parts, on_outcome: Callable[[Exchange], object]) -> None:
        self._session, self._on_outcome = session, on_outcome

    def replay(self, wanted: Wanted, code: Code) -> Exchange:
        session = self._session
        try:
            with session.screen.muted():
                return self.travel(wanted, code)
        except KernelGone:
            raise KernelGone from None  # the cell that waits for it has not begun
        finally:
            self.settings.forget()

    def prepare(self, wanted: Wanted, *, reads_settings: bool = False) -> Outgoing:
        __tracebackhide__ = True
        session = self._session
        if lost := sorted(wanted.uses.sure & session.absent.lost.keys()):
            raise OffloadError(" ".join(session.absent.lost[name] for name in lost))
        room = room_in_memory()  # first: its reads let the client's thread ask for the lease
        try:
            outgoing = interrupts.allowed_in(session.local_end.prepare, wanted)
        except CannotTravel as error:
            raise endings.cannot_travel(session.cluster, error) from None
        outgoing.request.limit, outgoing.request.room = session.limit, room
        outgoing.settings = self.settings.changes() if reads_settings and session.link else None
        return outgoing

    @contextlib.contextmanager
    def monitoring(self) -> Iterator[Monitor]:
        session = self._session
        link = session.link
        assert link is not None
        with Monitor(link, session.screen, session.contact.signal, session.at_risk) as monitor:
            try:
                yield monitor
            except (KernelGone, OffloadError, KeyboardInterrupt):
                raise
            except BaseException:  # the two sides are out of step, and must not go on
                session.contact.signal("was ended, since a transfer failed in the notebook")
                raise

    def travel(
        self,
        wanted: Wanted,
        code: Code | None,
        key: str | None = None,
        outgoing: Outgoing | None = None,
        *,
        event: CommMessage | None = None,
        again: bool = False,
        apart: Apart | None = None,
    ) -> Exchange:
        __tracebackhide__ = True
        session = self._session
        link, cell = session.link, (code and code.count) or None
        assert link is not None
        if code:
            session.screen.begin_cell(apart.outlet if apart else None)
        with contextlib.ExitStack() as after_trouble:
            while True:
                outgoing = outgoing or self.prepare(wanted)
                # A cell that may start over needs its variables as they are now. Beside one in the
                # background, the others are read from the store.
                uses, changes = outgoing.walk.uses, outgoing.settings
                save_first = bool(again or apart or "Requeue" in uses.attributes | uses.sure)
                changes = self.settings.changes() if changes is None else changes
                run = Run(outgoing.request, changes, key, code, event, save_first)
                exchange = Exchange(
                    session.local_end, session.absent, self.settings, link, outgoing, cell
                )
                exchange.on_begun = functools.partial(session.inventory.note_cell, cell)
                if apart:
                    exchange.on_begun = apart.on_begun
                    exchange.on_applied = functools.partial(self._keep_results, apart, cell)
                after_trouble.pop_all()
                try:
                    with self.monitoring() as monitor:
                        answer = exchange.go(monitor, run, wanted)
                        if isinstance(answer, Finished):
                            session.callbacks.note(
                                answer, wanted, session.screen, session.local_end.side.namespace
                            )
                            return self.come_back(exchange, monitor)
                except KernelGone as gone:
                    gone.has_begun = exchange.has_begun
                    raise
                after_trouble.callback(link.channel.send, GiveUp())
                if isinstance(answer, Withdrawn) or monitor.is_stopped:
                    raise KeyboardInterrupt
                if answer.unreadable:
                    causes = "; ".join(f"{n} ({why})" for n, why in answer.unreadable.items())
                    raise OffloadError(f"These cannot be restored from the store: {causes}.")
                outgoing = None

    def _keep_results(self, apart: Apart, cell: int | None, names: set[str]) -> None:
        session = self._session
        if (left := self.settings.fixed) is not None:
            session.carrying.note_left(apart.settings, left)
        session.inventory.keep(names, cell)
        session.inventory.write_news(None, math.inf)

    def come_back(self, exchange: Exchange, monitor: Monitor) -> Exchange:
        session = self._session
        session.unfinished = exchange
        exchange.come_back(monitor)
        if exchange.outcome is None:
            say(
                "Nothing of the cell has come home. The transfer goes on before the next cell, "
                "unless that is %offload restart --force."
            )
            raise KeyboardInterrupt
        session.unfinished = None
        if not exchange.on_applied:
            session.inventory.note_cell(exchange.cell)
        self._on_outcome(exchange)
        exchange.outgoing.walk.let_go()  # or the frames of an error would keep its objects
        session.absent.unloadable.update(exchange.outcome.unloadable)
        for note in dict.fromkeys(exchange.outcome.notes):
            say(note)
        if exchange.outcome.failure:
            raise OffloadError(exchange.outcome.failure)
        if monitor.is_stopped:
            raise KeyboardInterrupt
        return exchange
