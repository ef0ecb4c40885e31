"""A notebook's use of one cluster: its remote kernel, through all of that kernel's lives.

Runs in the user's kernel.
"""

from __future__ import annotations

import contextlib
import functools
import itertools
import os
import pickle
import re
import uuid
from collections.abc import Iterator
from pathlib import Path
from typing import Any, cast

from ...model.errors import OffloadError
from ...runtime.compat.cells import future_of
from ...runtime.notebook.dialogue import Code, CommMessage, Leave, Run, Welcome, Withdrawn
from ...runtime.notebook.state import own_modules
from ...runtime.notebook.state.settings import Settings
from ...runtime.notebook.state.table import Environment, table
from ...runtime.notebook.sync.exchange import Trouble
from ...runtime.notebook.sync.form import Side
from ...runtime.notebook.sync.names import Uses, Wanted
from ...runtime.notebook.sync.near import CannotTravel, Near, Outgoing
from ...runtime.protocol.cells import KernelEnded, KernelReady, cell_key
from ...runtime.protocol.server import SignalKernel
from ...runtime.wording import names_in_words
from ..api import client_for
from ..dask_client import Client
from ..output import say
from .absent import Absent, room_in_memory
from .attending import Attendant, KernelGone
from .link import Link
from .routing import cluster_and_pool
from .screen import Screen
from .trip import Trip
from .turn import Turn
from .widgets import Callbacks

_CAUSE_SECONDS = 10  # for the scheduler to learn why a kernel has gone
_SIGNAL_SECONDS = 5
_MOST_DIALS = 3
_THE_SHELLS = ("get_ipython", "exit", "quit", "open")
_HISTORY = re.compile(r"_+|_i+|_i?\d+|In|Out|_[dio]h")


@functools.cache
def _first_environment() -> dict[str, str]:
    """As the kernel began. Without /proc, as it was when the extension was loaded."""
    with contextlib.suppress(OSError):
        lines = os.fsdecode(Path("/proc/self/environ").read_bytes()).split("\0")
        return dict(line.split("=", 1) for line in lines if "=" in line)
    return dict(os.environ)


class Session:
    """`limit` is the bytes of new variables that come home at once."""

    def __init__(self, place: str, shell: Any) -> None:
        self.cluster, self._pool = cluster_and_pool(place)
        self.id, self._shell = uuid.uuid4().hex, shell
        self.screen = Screen(shell, self._pass_event)
        side = Side(shell.user_ns, self._future, self._client, self._check_dask, self.screen.adopt)
        side.module_containers = own_modules.containers
        self.near = Near(side, self._is_hidden)
        self.absent = Absent(self.near, self.cluster, self.id)
        self.callbacks = Callbacks()
        self.limit = 0
        self.link: Link | None = None
        self.unfinished: Trip | None = None  # its results have yet to come home
        self._numbers = itertools.count(1)
        self._turn: Turn | None = None
        self._heard: Client | None = None

    def _is_hidden(self, name: str, is_read: bool) -> bool:
        if self._shell.user_ns_hidden.get(name, self) is not self._shell.user_ns[name]:
            return False
        return name in _THE_SHELLS or bool(not is_read and _HISTORY.fullmatch(name))

    def _client(self) -> Client:
        client = cast(Client, client_for(self.cluster))
        if client is not self._heard:
            client.listen_for(KernelReady, self._hear_ready)
            client.listen_for(KernelEnded, self._hear_end)
            self._heard = client
        return client

    def _future(self, key: Any) -> Any:
        return future_of(self._client(), key)

    def _check_dask(self, future_or_client: Any) -> None:
        client = getattr(future_or_client, "client", future_or_client)
        if getattr(client, "dialled", None) != self._client().dialled:
            raise pickle.PicklingError(f"it does not belong to {self.cluster} as that runs now")

    def _hear_ready(self, ready: KernelReady) -> None:
        if self._turn:
            self._turn.hear(ready)

    def _hear_end(self, ended: KernelEnded) -> None:
        if (link := self.link) and link.instance == ended.instance:
            link.note_end(ended)

    def run(self, wanted: Wanted, code: Code) -> Trip:
        """Run a cell there. It starts over when its job is lost, if its inputs still exist."""
        __tracebackhide__ = True
        outgoing: Outgoing | None = self._prepare(wanted)  # what is refused should not queue first
        with contextlib.ExitStack() as stack:
            turn, tries = None, itertools.count(1)
            while True:
                if turn is None:
                    key = cell_key(self.id, next(self._numbers))
                    turn = self._turn = Turn(self._client(), key, self._pool)
                    stack.enter_context(turn)
                if (ready := turn.wait()) is None:
                    turn = None
                    continue
                if self.link and self.link.instance != ready.instance:
                    self._bury()
                    outgoing = None
                try:
                    self.link = self.link or self._connect(turn.client, ready)
                except OSError as error:
                    if isinstance(error, TimeoutError) or next(tries) == _MOST_DIALS:
                        raise OffloadError(self._why_unreachable(ready, error)) from None
                    stack.close()  # its job may have ended just now
                    turn = None
                    continue
                self.screen.wants_text = turn.client.wants_output
                try:
                    return self._travel(wanted, code, key=turn.key, outgoing=outgoing)
                except KernelGone:
                    outgoing = None
                    self._start_over_or_raise()
                    self._prepare(wanted)

    def _connect(self, client: Client, ready: KernelReady) -> Link:
        context = client.security.get_connection_args("client")["ssl_context"]
        link = Link(ready, context, self.screen.show_later)
        link.channel.send(
            Welcome(ready.withheld, ready.kept, self.absent.make_folders(ready.places))
        )
        self._settings = Settings(
            table(Environment(_first_environment(), ready.withheld, ready.kept))
        )
        return link

    def _why_unreachable(self, ready: KernelReady, error: OSError) -> str:
        return (
            f"This notebook cannot reach job {ready.job} of {self.cluster} at {ready.host}, "
            f"port {ready.port} ({error}). Set interface to a network that they share."
        )

    def _prepare(self, wanted: Wanted) -> Outgoing:
        __tracebackhide__ = True
        if lost := sorted(wanted.uses.sure & self.absent.lost.keys()):
            raise OffloadError(" ".join(self.absent.lost[name] for name in lost))
        try:
            outgoing = self.near.prepare(wanted)
        except CannotTravel as error:
            raise OffloadError(
                f"These cannot travel to {self.cluster}: {error}. "
                "Make them inside the cell, or name the variables to send with -i."
            ) from None
        outgoing.request.limit, outgoing.request.room = self.limit, room_in_memory()
        return outgoing

    @contextlib.contextmanager
    def _attending(self) -> Iterator[Attendant]:
        link = self.link
        assert link is not None
        with Attendant(link, self.screen, self._signal, self.at_risk) as attendant:
            try:
                yield attendant
            except (KernelGone, OffloadError, KeyboardInterrupt):
                raise
            except BaseException:  # the two sides are out of step, and must not go on
                self._signal("was ended, since a transfer failed in the notebook")
                raise

    def _travel(
        self,
        wanted: Wanted,
        code: Code | None,
        *,
        key: str | None = None,
        event: CommMessage | None = None,
        outgoing: Outgoing | None = None,
    ) -> Trip:
        __tracebackhide__ = True
        assert self.link is not None
        if code:
            self.screen.begin_cell()
        while True:
            outgoing = outgoing or self._prepare(wanted)
            # Requeue starts the cell over, so it needs its variables as they are now.
            save_first = "Requeue" in outgoing.walk.uses.attributes | outgoing.walk.uses.sure
            run = Run(outgoing.request, self._settings.changes(), key, code, event, save_first)
            cell = (code and code.count) or None
            trip = Trip(self.near, self._settings, self.link.channel, outgoing, cell)
            with self._attending() as attendant:
                answer = trip.go(attendant, run, wanted)
                if isinstance(answer, Withdrawn):
                    raise KeyboardInterrupt
                if not isinstance(answer, Trouble):
                    self.callbacks.note(answer.callbacks, wanted, self.screen.has_new_widgets)
                    return self._come_back(trip, attendant)
            if answer.unreadable:
                causes = (f"{name} ({why})" for name, why in answer.unreadable.items())
                raise OffloadError(f"These cannot be restored from the store: {'; '.join(causes)}.")
            outgoing = None

    def _come_back(self, trip: Trip, attendant: Attendant) -> Trip:
        self.unfinished = trip
        trip.come_back(attendant)
        if trip.outcome is None:
            say(
                "Nothing of the cell has come home. The transfer goes on before the next cell, "
                "unless that is %offload restart."
            )
            raise KeyboardInterrupt
        self.unfinished = None
        self.absent.unloadable.update(trip.outcome.unloadable)
        for note in dict.fromkeys(trip.outcome.notes):
            say(note)
        if trip.outcome.failure:
            raise OffloadError(trip.outcome.failure)
        if attendant.is_stopped:
            raise KeyboardInterrupt
        return trip

    def catch_up(self) -> None:
        """Before any cell: notice a kernel that has gone, and finish an interrupted transfer."""
        __tracebackhide__ = True
        try:
            if self.link and self.link.channel.is_closed:
                raise KernelGone
            if self.unfinished:
                with self._attending() as attendant:
                    self._come_back(self.unfinished, attendant)
        except KernelGone:
            was_unfinished = self.unfinished
            ended, _ = self._bury()
            if was_unfinished:
                say(f"The remote kernel {ended.cause}, so the interrupted cell has had no effect.")

    def fetch(self, names: list[str]) -> None:
        """Bring home those of these variables that can come."""
        away = self.near.away
        names = [name for name in names if self.absent.can_come(name)]
        if loaded := [name for name in names if away[name].is_loaded]:
            wanted = Wanted(Uses(set(loaded)), bring=loaded, is_fetch=True)
            try:
                self._travel(wanted, None)
            except KernelGone:
                self._bury()
        for name in names:
            if name in away and not away[name].is_loaded:
                self.absent.read_from_store(name)

    def _pass_event(self, event: CommMessage) -> None:
        """A widget's callbacks run where they were added, as a small cell of their own."""
        try:
            self.catch_up()
            if wanted := self.callbacks.wanted():
                code = Code("", "", 0, True, self.parent_header(), {}, self.absent.lost)
                self._travel(wanted, code, event=event)
        except KernelGone:
            self._bury()
        except OffloadError as error:
            say(str(error))
        self.callbacks.say_if_lost()

    def parent_header(self) -> dict[str, Any]:
        header = getattr(self._shell, "parent_header", {}).get("header", {})
        return {"msg_id": header.get("msg_id", "")}

    def tidy(self) -> None:
        """After any cell: let go of what the notebook no longer has."""
        if not self.unfinished:
            if (tidy := self.near.tidy()) and self.link:
                self.link.channel.send(tidy)
            self.absent.tidy()

    def at_risk(self) -> list[str]:
        return self.absent.unsaved(self.link.saved) if self.link else []

    def restart(self) -> list[str]:
        """End the kernel once it has saved what it can. Returns the names that are lost."""
        if self.link is None:
            return []
        with contextlib.suppress(KernelGone), self._attending() as attendant:
            attendant.measure("Saving variables", 0)
            self.link.channel.send(Leave())
            while True:
                attendant.next()
        return self._bury()[1]

    def _signal(self, cause: str | None) -> None:
        assert self.link is not None
        if cause:
            self.link.note_end(KernelEnded(self.id, self.link.instance, cause))
        with contextlib.suppress(Exception):  # with the cluster gone, so is the kernel
            client = self._client()
            order = SignalKernel(self.id, cause)
            client.sync(client.ask, order, callback_timeout=_SIGNAL_SECONDS)
        if cause:
            self.link.channel.close()

    def _bury(self) -> tuple[KernelEnded, list[str]]:
        """The kernel has gone. Returns why, and the names that went with it."""
        link = self.link
        assert link is not None
        for _ in range(10 * _CAUSE_SECONDS):
            if not (self._heard and self._heard.status == "running") or link.wait_for_cause(0.1):
                break
        link.channel.close()
        ended = link.ended or KernelEnded(self.id, link.instance, "ended with its job", True)
        self.absent.lose(
            lost := self.at_risk(), f"when the remote kernel {ended.cause.split('. ')[0]}"
        )
        self.link = self.unfinished = None
        self.near.start_over()
        self.absent.tidy(drafts_too=True)
        self.callbacks.lose()
        return ended, lost

    def _start_over_or_raise(self) -> None:
        __tracebackhide__ = True
        ended, lost = self._bury()
        what = f"The remote kernel on {self.cluster} {ended.cause}."
        loss = f" Lost with it: {names_in_words(lost)}." if lost else ""
        if ended.last_words:
            say(f"Its last output was:\n{ended.last_words.rstrip()}")
        if not ended.went_with_job:
            raise OffloadError(f"{what} The notebook's variables are as before this cell.{loss}")
        say(f"{what}{loss} The cell starts over.")
