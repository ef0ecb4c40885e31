"""Send a cell to the background, and follow it there. Runs in the user's kernel."""

from __future__ import annotations

import contextlib
import functools
import time
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from ...model.errors import OffloadError
from ...model.units import describe_duration
from ...runtime.cells.dialogue import Code
from ...runtime.cells.sync.local_end import CannotTravel
from ...runtime.cells.sync.names import Wanted
from ...runtime.protocol.background import JobsTime
from ..handle import Handle
from ..output import say
from . import endings, interrupts, overlap, routing
from .background import Background, Cell
from .carrying import Apart
from .listing import Listing
from .screen import Outlet

if TYPE_CHECKING:
    from .session import Session

_LONGEST_TITLE = 60
_ASK_SECONDS = 5


def title_of(source: str) -> str:
    """Its first line that says something."""
    lines = (line.strip() for line in source.splitlines())
    line = next((each for each in lines if each and not each.startswith("# %%")), "")
    return line if len(line) <= _LONGEST_TITLE else f"{line[: _LONGEST_TITLE - 1]}…"


class SendingOff:
    """`sessions` is a view, which follows the notebook's."""

    def __init__(self, shell: Any, background: Background, sessions: dict[str, Session]) -> None:
        self._shell, self._background, self._sessions = shell, background, sessions
        self._warned: set[str] = set()
        self._timed_jobs: set[tuple[str, str]] = set()  # each with its cluster
        self._listing = Listing(background, sessions)
        background.on_change = self._note_change

    def reach(self, source: str, wanted: Wanted) -> overlap.Reach:
        ends = [session.local_end for session in self._sessions.values()]
        return overlap.reach_of(source, wanted, ends, self._shell)

    def _claim(
        self, session: Session, code: Code, wanted: Wanted, *, checks: bool
    ) -> overlap.Claim:
        __tracebackhide__ = True
        reach, found = self.reach(code.source, wanted), session.local_end.gather(wanted)
        ends = (each.local_end for each in self._sessions.values() if each is not session)
        others = [a for end in ends for n in reach.away & {*end.away} for a in end.away[n].anchors]
        try:
            claim = overlap.Claim(reach, found, others)
            if checks and (failures := found.leave_out_broken()):
                raise endings.cannot_travel(session.cluster, CannotTravel(failures))
        finally:
            found.walk.let_go()
        return claim

    def send(
        self,
        place: str,
        code: Code,
        wanted: Wanted,
        cell_id: str | None,
        run: Callable[[Apart], object],
    ) -> None:
        """What can be refused is refused now. `run` is called on the cell's thread."""
        __tracebackhide__ = True
        session = self._sessions[place]

        def work(cell: Cell) -> None:
            def note_begun() -> None:
                cell.note_begun()
                cell.claim = cell.claim or find_claim()
                self._note_change(cell)
                self._tell_walltime(session)

            session.screen.begin_cell(outlet)
            try:
                run(Apart(settings, outlet, note_begun))
            finally:
                cell.traceback = session.screen.traceback

        def find_claim() -> overlap.Claim:
            return self._claim(session, code, wanted, checks=False)

        cell = Cell(place, code.count, title_of(code.source), cell_id, find_claim, work)
        if self._background.cells:
            self._background.check(cell, self.reach(code.source, wanted))
        self._warn(place)
        cell.claim = self._claim(session, code, wanted, checks=not cell.ahead)
        settings, outlet = session.carrying.snapshot(), Outlet(self._shell)
        if interrupts.take_pending():
            raise KeyboardInterrupt
        self._listing.add(cell)
        self._background.start(cell)

    def _warn(self, place: str) -> None:
        """Of what would stop a night's work. A wrong name raises."""
        (cluster, pool), link = routing.cluster_and_pool(place), self._sessions[place].link
        with contextlib.suppress(OffloadError) if link else contextlib.nullcontext():
            for warning in Handle(cluster).info().overnight.get(pool, ()):
                if warning not in self._warned:
                    self._warned.add(warning)
                    say(warning)

    def _tell_walltime(self, session: Session) -> None:
        """Once for each job, as a cell begins there."""
        link, client, seconds = session.link, session.contact.heard, None
        if link and client and (session.cluster, link.job) not in self._timed_jobs:
            self._timed_jobs.add((session.cluster, link.job))
            with contextlib.suppress(Exception):  # the cell needs no scheduler
                seconds = client.sync(client.ask, JobsTime(link.job), callback_timeout=_ASK_SECONDS)
        if link and seconds:
            end = time.strftime("%a %H:%M", time.localtime(time.time() + seconds))
            say(
                f"Job {link.job} reaches its walltime in {describe_duration(seconds)}, on {end}. "
                "A cell that still runs is interrupted shortly before, and keeps what it has done."
            )

    def _note_change(self, changed: Cell) -> None:
        self._listing.note_change(changed)
        session = self._sessions[changed.place]
        session.inventory.cells = functools.partial(self._background.as_kept, changed.place)
        session.inventory.write_news(None)
