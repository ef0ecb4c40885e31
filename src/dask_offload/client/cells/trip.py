"""One request to a remote kernel, and its reply. Runs in the user's kernel."""

from __future__ import annotations

import contextlib
import threading
from dataclasses import dataclass, field
from typing import Any, cast

from ...runtime.notebook.channel import Chunk
from ...runtime.notebook.dialogue import (
    Again,
    Commit,
    Decline,
    End,
    Finished,
    Keep,
    Reply,
    Requeued,
    Run,
    Started,
    Withdrawn,
)
from ...runtime.notebook.state.settings import Settings
from ...runtime.notebook.sync.exchange import Trouble
from ...runtime.notebook.sync.names import Wanted
from ...runtime.notebook.sync.near import Near, Outcome, Outgoing
from ...runtime.notebook.sync.twins import each_chunk
from .absent import Absent, room_in_memory
from .attending import Attendant, KernelGone
from .link import Link

# After an interrupt, a reply of this size is still taken at once.
_SMALL_REPLY = 16 * 2**20


@dataclass
class Trip:
    """`go`, then `come_back` until there is an `outcome`."""

    near: Near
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

    def go(self, attendant: Attendant, run: Run, wanted: Wanted) -> Trouble | Withdrawn | Finished:
        """Until the user's code has ended. Raises KernelGone."""
        self.link.channel.send(run)
        if self.outgoing.chunks:  # on a thread, since the other side may not be reading
            attendant.measure("Sending variables", run.request.shipment.size)
            threading.Thread(target=self._send_chunks, args=(attendant,), daemon=True).start()
        else:
            self.link.channel.send(End())
        answer: Any = self._next(attendant)
        if not isinstance(answer, Started):
            self.near.withdraw(
                self.outgoing, answer if isinstance(answer, Trouble) else None, wanted
            )
            self.settings.forget()
            return answer  # type: ignore[no-any-return]
        self.near.started(self.outgoing)
        self.settings.agree(run.settings)
        if run.code:
            self.has_begun = True
            attendant.begin_running()
        self.finished = finished = cast(Finished, self._next(attendant))
        attendant.end_running(has_raised=finished.error is not None)
        return finished

    def _next(self, attendant: Attendant) -> object:
        while isinstance(message := attendant.next(), Requeued):  # its kernel is about to leave
            self.has_begun = False
        return message

    def _send_chunks(self, attendant: Attendant) -> None:
        is_whole = False
        try:
            for token, number, data in each_chunk(self.outgoing.chunks):
                if attendant.is_stopped or self.link.channel.is_closed:
                    return
                self.link.channel.send_bytes(data, token, number)
                attendant.done += len(data)
            is_whole = True
        finally:
            self.link.channel.send(End(is_whole))

    def come_back(self, attendant: Attendant) -> None:
        """Take the reply. Where the user stops that, and it is large, none of it is applied."""
        if self.was_stopped:
            self.link.channel.send(Again())
        if not self._take_reply(attendant):
            self.was_stopped = True
            self.link.channel.send(Again(_SMALL_REPLY))
            self._take_reply(attendant)

    def _take_reply(self, attendant: Attendant) -> bool:
        reply = attendant.next()
        if not isinstance(reply, Reply):
            return False
        size = reply.answer.shipment.size
        attendant.measure("Bringing variables home" if size else "", size)
        loader = self.near.receive(self.outgoing, reply.answer)
        self.settings.before_loading(reply.settings)
        while isinstance(message := attendant.next(), Chunk):
            loader.take(*message)
            attendant.done += len(message.data)
            self.link.channel.took_chunk()
        if not message.is_whole:
            return False
        self.outcome = outcome = self.near.apply(self.outgoing, reply.answer, loader, self.cell)
        if outcome is None:
            self.link.channel.send(Decline())
            return self._take_reply(attendant)
        self.replaced = {*outcome.bound, *reply.answer.deleted}
        for name in self.replaced:
            self.absent.lost.pop(name, None)
        self.settings.after_loading(reply.settings)
        outcome.notes += [*self.outgoing.notes, *self.finished.notes, *reply.notes]
        outcome.notes += self.settings.take_notes()
        if outcome.unloadable:
            self.link.channel.send(Keep(list(outcome.unloadable), outcome.unloaded))
            try:
                self.near.note_away(attendant.next().remote, loader, self.cell)
            except KernelGone:
                for name in outcome.unloadable:
                    self.absent.note_lost(name, self.cell, "when the remote kernel ended")
        has_stayed = bool(reply.answer.remote or outcome.unloadable)
        self.absent.tidy(self.link.saved)  # now, since the next save may need the room
        self.link.channel.send(Commit(room_in_memory() if has_stayed else None))
        if has_stayed:
            with contextlib.suppress(KernelGone):  # the cell is done, and the next one says so
                attendant.next()
        return True
