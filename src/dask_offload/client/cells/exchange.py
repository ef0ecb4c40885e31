"""One request to a remote kernel, and its reply. Runs in the user's kernel."""

from __future__ import annotations

import contextlib
import threading
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, cast

from ...runtime.cells.channel import Chunk
from ...runtime.cells.dialogue import (
    Again,
    Commit,
    Decline,
    End,
    Finished,
    Keep,
    Needed,
    Reply,
    Requeued,
    Run,
    Started,
    Withdrawn,
)
from ...runtime.cells.state.settings import Settings
from ...runtime.cells.sync.local_end import LocalEnd, Outcome
from ...runtime.cells.sync.messages import Trouble
from ...runtime.cells.sync.names import Wanted
from ...runtime.cells.sync.object_table import each_chunk
from ...runtime.cells.sync.outgoing import Outgoing
from . import turns
from .absent import Absent, room_in_memory
from .link import Link
from .monitor import KernelGone, Monitor

# After an interrupt, a reply of this size is still taken at once.
_SMALL_REPLY = 16 * 2**20


@dataclass
class Exchange:
    """`go`, then `come_back` until there is an `outcome`."""

    local_end: LocalEnd
    absent: Absent
    settings: Settings
    link: Link
    outgoing: Outgoing
    cell: int | None
    finished: Finished = field(default_factory=Finished)
    outcome: Outcome | None = None
    replaced: set[str] = field(default_factory=set)  # the names that it has bound or deleted
    was_stopped: bool = False
    has_begun: bool = False  # the user's code, which has not asked to start over
    on_begun: Callable[[], object] = lambda: None
    #: Given the variables that it has bound or changed, while the remote kernel still has them.
    on_applied: Callable[[set[str]], object] | None = None

    def go(self, monitor: Monitor, run: Run, wanted: Wanted) -> Trouble | Withdrawn | Finished:
        """Until the user's code has ended. Raises KernelGone."""
        if self.outgoing.chunks:  # on a thread, since the other side may not be reading
            self.link.channel.send(run)
            monitor.measure("Sending variables", run.request.shipment.size)
            threading.Thread(target=self._send_chunks, args=(monitor,), daemon=True).start()
        else:
            self.link.channel.send(run, End())
        answer: Any = self._next(monitor)
        if not isinstance(answer, Started):
            self.local_end.withdraw(
                self.outgoing, answer if isinstance(answer, Trouble) else None, wanted
            )
            self.settings.forget()
            return answer  # type: ignore[no-any-return]
        self.local_end.started(self.outgoing)
        self.settings.agree(run.settings)
        if run.code:
            self.has_begun = True
            self.on_begun()
            monitor.begin_running()
        with turns.resting():
            self.finished = finished = cast(Finished, self._next(monitor))
        monitor.end_running(has_raised=finished.error is not None)
        return finished

    def _next(self, monitor: Monitor) -> object:
        while isinstance(message := monitor.next(), Requeued):  # its kernel is about to leave
            self.has_begun = False
        return message

    def _send_chunks(self, monitor: Monitor) -> None:
        is_whole = False
        try:
            for token, number, data in each_chunk(self.outgoing.chunks):
                if monitor.is_stopped or self.link.channel.is_closed:
                    return
                self.link.channel.send_bytes(data, token, number)
                monitor.done += len(data)
            is_whole = True
        finally:
            self.link.channel.send(End(is_whole))

    def come_back(self, monitor: Monitor) -> None:
        """Take the reply. Where the user stops that, and it is large, none of it is applied."""
        if self.was_stopped:
            self.link.channel.send(Again())
        if not self._take_reply(monitor):
            self.was_stopped = True
            self.link.channel.send(Again(_SMALL_REPLY))
            self._take_reply(monitor)

    def _objection(self, reply: Reply) -> Needed | Decline | None:
        if reply.answer.is_too_large:
            return Decline()
        needed = self.local_end.still_needed(self.outgoing, reply.answer)
        return Needed(needed) if needed else None

    def _take_reply(self, monitor: Monitor) -> bool:
        reply = monitor.next()
        if not isinstance(reply, Reply):
            return False
        if objection := self._objection(reply):
            self.outgoing.notes += reply.notes
            while isinstance(message := monitor.next(), Chunk):
                self.link.channel.took_chunk()
            if not message.is_whole:
                return False
            if isinstance(objection, Decline):
                self.outgoing.decline_for_size(reply.answer)
            self.link.channel.send(objection)
            return self._take_reply(monitor)
        size = reply.answer.shipment.size
        monitor.measure("Bringing variables home" if size else "", size)
        loader = self.local_end.receive(self.outgoing, reply.answer)
        self.settings.before_loading(reply.settings)
        while isinstance(message := monitor.next(), Chunk):
            loader.take(*message)
            monitor.done += len(message.data)
            self.link.channel.took_chunk()
        if not message.is_whole:
            return False
        self.outcome = outcome = self.local_end.apply(
            self.outgoing, reply.answer, loader, self.cell
        )
        if outcome is None:
            self.link.channel.send(Decline())
            return self._take_reply(monitor)
        self.replaced = {*outcome.bound, *reply.answer.deleted}
        for name in self.replaced:
            self.absent.lost.pop(name, None)
        self.settings.after_loading(reply.settings)
        outcome.notes += [*self.outgoing.notes, *self.finished.notes, *reply.notes]
        outcome.notes += self.settings.take_notes()
        if outcome.unloadable:
            self.link.channel.send(Keep(list(outcome.unloadable), outcome.unloaded))
            try:
                self.local_end.note_away(monitor.next().remote, loader, self.cell)
            except KernelGone:
                for name in outcome.unloadable:
                    self.absent.note_lost(name, self.cell, "when the remote kernel ended")
        has_stayed = bool(reply.answer.remote or outcome.unloadable)
        self.link.commits += 1
        if self.on_applied:
            changed = (each.token for each in reply.answer.shipment.records if not each.is_new)
            self.on_applied(outcome.bound | self.outgoing.variables_holding(changed))
        self.absent.tidy(self.link.saved)  # now, since the next save may need the room
        room = room_in_memory() if has_stayed else None
        self.link.channel.send(Commit(room, self.absent.outdated() if has_stayed else {}))
        if has_stayed:
            with contextlib.suppress(KernelGone):  # the cell is done, and the next one says so
                monitor.next()
        return True
