"""A notebook's use of one cluster: its remote kernel, through all of that kernel's lives.

Runs in the user's kernel.
"""

from __future__ import annotations

import contextlib
import functools
import itertools
import math
import pickle
import re
import threading
import time
import uuid
from collections.abc import Callable, Collection, Iterator
from dataclasses import replace
from typing import Any

from ...model.errors import OffloadError
from ...runtime.cells.dialogue import (
    Code,
    CommMessage,
    Finished,
    GiveUp,
    Leave,
    Run,
    Welcome,
    Withdrawn,
)
from ...runtime.cells.state import module_variables, own_modules
from ...runtime.cells.sync.form import Side
from ...runtime.cells.sync.local_end import CannotTravel, LocalEnd
from ...runtime.cells.sync.names import Uses, Wanted
from ...runtime.cells.sync.outgoing import Outgoing
from ...runtime.compat.cells import future_of
from ...runtime.protocol.cells import KernelEnded, KernelReady, QueueCell
from ...runtime.store import kept
from ...runtime.wording import names_in_words
from ..dask_client import Client
from ..output import say
from ..pools import pool_of
from . import endings, interrupts, predecessors
from .absent import Absent, room_in_memory
from .carrying import Agreement, Apart, Carrying
from .contact import Contact
from .exchange import Exchange
from .inventory import Inventory
from .link import Link, why_unreachable
from .monitor import KernelGone, Monitor
from .queueing import first_environment
from .routing import cluster_and_pool
from .screen import Screen
from .setup import Setups
from .widgets import Callbacks

_MOST_DIALS = 3
_REDIAL_SECONDS = 1
_THE_SHELLS = ("get_ipython", "exit", "quit", "open")
_HISTORY = re.compile(r"_+|_i+|_i?\d+|In|Out|_[dio]h")


class Session:
    """`limit` is the bytes of new variables that come home at once.

    `on_outcome` is called once a cell's results have been applied, which may be a cell later.
    """

    def __init__(
        self,
        place: str,
        shell: Any,
        setups: Setups,
        on_outcome: Callable[[Session, Exchange], object],
    ) -> None:
        self._setups, self._on_outcome = setups, on_outcome
        self.cluster, self._pool = cluster_and_pool(place)
        self.id, self._shell = uuid.uuid4().hex, shell
        self.screen, self.contact = Screen(shell, self._pass_event), Contact(self.cluster, self.id)
        side = Side(shell.user_ns, self._future, self.contact.client, self._check_dask)
        side.adopt_comm, side.module_containers = self.screen.adopt, own_modules.containers
        side.module_variables = module_variables
        self.local_end = LocalEnd(side, self._is_hidden)
        self.absent, self.carrying = Absent(self.local_end, place, self.id), Carrying()
        self.inventory = Inventory(self.local_end, self.absent, lambda: self.link)
        self.inventory.states, self.absent.is_kept = lambda: self.carrying.carried, self._is_kept
        self.callbacks, self.limit, self._last_count = Callbacks(), 0, 0
        self.unfinished: Exchange | None = None  # its results have yet to come home
        self._user: threading.Thread | None = None  # that speaks with the remote kernel

    @property
    def link(self) -> Link | None:
        return self.contact.link

    @property
    def is_busy(self) -> bool:
        """With another thread's cell."""
        return self._user not in (None, threading.current_thread())

    @contextlib.contextmanager
    def _using(self) -> Iterator[None]:
        __tracebackhide__ = True
        interrupts.wait_until(lambda: not self.is_busy)
        earlier, self._user = self._user, threading.current_thread()
        try:
            yield
        finally:
            self._user = earlier

    def _is_kept(self) -> bool:
        with interrupts.held():
            self.inventory.write_all()
            return bool(self.inventory or self._user or self.unfinished)

    def _is_hidden(self, name: str, is_read: bool) -> bool:
        if self._shell.user_ns_hidden.get(name, self) is not self.local_end.namespace.get(name):
            return self._setups.is_own_device(name)
        return name in _THE_SHELLS or bool(not is_read and _HISTORY.fullmatch(name))

    def _future(self, key: Any) -> Any:
        return future_of(self.contact.client(), key)

    def _check_dask(self, future_or_client: Any) -> None:
        client = getattr(future_or_client, "client", future_or_client)
        if getattr(client, "dialled", None) != self.contact.client().dialled:
            raise pickle.PicklingError(f"it does not belong to {self.cluster} as that runs now")

    def run(self, wanted: Wanted, code: Code, again: bool, apart: Apart | None = None) -> Exchange:
        """Run a cell there. Once it has begun, it runs anew only with `again`, or if it asks to."""
        __tracebackhide__ = True
        if not apart:
            self.carrying.bring_home()
        with self._using():
            # What is refused should not ask for a job. With a kernel, its lease comes meanwhile.
            outgoing = None if self.link else self._prepare(wanted)
            client = self.contact.client()  # once, or a cell that met a Stop would start it again
            notebook, seed = predecessors.this_notebook(), first_environment().get("PYTHONHASHSEED")
            where = pool_of(client, self._pool, {}), notebook.path, notebook.kernel_id
            asked, tries = QueueCell(self.id, "", *where, seed, bool(apart)), itertools.count(1)
            follows, self._last_count = code.count == self._last_count + 1, code.count
            while True:
                may_share = bool(follows and self.link and not apart)
                with self.contact.queueing.lease(client, asked, may_share) as key:
                    asked = replace(asked, key=key)
                    outgoing = outgoing or self._prepare(wanted, reads_settings=not apart)
                    ready = self.contact.queueing.wait(client)
                    if self.link and self.link.instance != ready.instance:
                        self._note_loss()
                        outgoing = None
                    if not (self.link or self._connect(client, ready, next(tries))):
                        continue
                    try:
                        assert self.link is not None
                        self.screen.wants_text = client.wants_output
                        with self._settings.fixed_to(
                            self.carrying.to_send(apart.settings) if apart else None
                        ):
                            is_same = not self._setups.replay(self.link, self._replay)
                            first = outgoing if is_same else None
                            return self._travel(wanted, code, key, first, again=again, apart=apart)
                    except KernelGone as gone:
                        news = endings.start_over_or_raise(
                            self.cluster, *self._take_kernel_end(), gone.has_begun, again
                        )
                        outgoing = self._prepare(wanted)  # it raises if its variables are lost
                        say(news)

    def _replay(self, wanted: Wanted, code: Code) -> Exchange:
        try:
            with self.screen.muted():
                return self._travel(wanted, code)
        except KernelGone:
            raise KernelGone from None  # the cell that waits for it has not begun
        finally:
            self._settings.forget()

    def _connect(self, client: Client, ready: KernelReady, attempt: int) -> bool:
        try:
            link = self.contact.connect(client, ready, self.absent.copies, self.screen.show_later)
        except OSError as error:
            if isinstance(error, TimeoutError) or attempt % _MOST_DIALS == 0:
                raise OffloadError(why_unreachable(self.cluster, ready, error)) from None
            time.sleep(_REDIAL_SECONDS)  # its job may have ended just now
            return False
        places, at_home = self.absent.make_folders(ready.places), {*self.absent.copies}
        self.absent.remove_notes(kept.GONE, kept.REMOTES)
        link.channel.send(Welcome(ready.withheld, ready.kept, places, at_home, link.instance))
        self._settings = Agreement(ready)
        return True

    def _prepare(self, wanted: Wanted, *, reads_settings: bool = False) -> Outgoing:
        __tracebackhide__ = True
        if lost := sorted(wanted.uses.sure & self.absent.lost.keys()):
            raise OffloadError(" ".join(self.absent.lost[name] for name in lost))
        room = room_in_memory()  # first: its reads let the client's thread ask for the lease
        try:
            outgoing = interrupts.allowed_in(self.local_end.prepare, wanted)
        except CannotTravel as error:
            raise endings.cannot_travel(self.cluster, error) from None
        outgoing.request.limit, outgoing.request.room = self.limit, room
        outgoing.settings = self._settings.changes() if reads_settings and self.link else None
        return outgoing

    @contextlib.contextmanager
    def _monitoring(self) -> Iterator[Monitor]:
        link = self.link
        assert link is not None
        with Monitor(link, self.screen, self.contact.signal, self.at_risk) as monitor:
            try:
                yield monitor
            except (KernelGone, OffloadError, KeyboardInterrupt):
                raise
            except BaseException:  # the two sides are out of step, and must not go on
                self.contact.signal("was ended, since a transfer failed in the notebook")
                raise

    def _travel(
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
        link, cell = self.link, (code and code.count) or None
        assert link is not None
        if code:
            self.screen.begin_cell(apart.outlet if apart else None)
        with contextlib.ExitStack() as after_trouble:
            while True:
                outgoing = outgoing or self._prepare(wanted)
                # A cell that may start over needs its variables as they are now. Beside one in the
                # background, the others are read from the store.
                uses, changes = outgoing.walk.uses, outgoing.settings
                save_first = bool(again or apart or "Requeue" in uses.attributes | uses.sure)
                changes = self._settings.changes() if changes is None else changes
                run = Run(outgoing.request, changes, key, code, event, save_first)
                exchange = Exchange(
                    self.local_end, self.absent, self._settings, link, outgoing, cell
                )
                exchange.on_begun = apart.on_begun if apart else self.inventory.write_soon
                if apart:
                    exchange.on_applied = functools.partial(self._keep_results, apart, cell)
                after_trouble.pop_all()
                try:
                    with self._monitoring() as monitor:
                        answer = exchange.go(monitor, run, wanted)
                        if isinstance(answer, Finished):
                            self.callbacks.note(answer, wanted, self.screen, self._shell.user_ns)
                            return self._come_back(exchange, monitor)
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
        if (left := self._settings.fixed) is not None:
            self.carrying.note_left(apart.settings, left)
        self.inventory.keep(names, cell)
        self.inventory.write_news(None, math.inf)
        self.absent.remove_notes(kept.OUTPUT)

    def _come_back(self, exchange: Exchange, monitor: Monitor) -> Exchange:
        self.unfinished = exchange
        exchange.come_back(monitor)
        if exchange.outcome is None:
            say(
                "Nothing of the cell has come home. The transfer goes on before the next cell, "
                "unless that is %offload restart --force."
            )
            raise KeyboardInterrupt
        self.unfinished = None
        self._on_outcome(self, exchange)
        exchange.outgoing.walk.let_go()  # or the frames of an error would keep its objects
        self.absent.unloadable.update(exchange.outcome.unloadable)
        for note in dict.fromkeys(exchange.outcome.notes):
            say(note)
        if exchange.outcome.failure:
            raise OffloadError(exchange.outcome.failure)
        if monitor.is_stopped:
            raise KeyboardInterrupt
        return exchange

    def catch_up(self) -> None:
        """Before any cell: notice a kernel that has gone, and finish an interrupted transfer."""
        __tracebackhide__ = True
        if self.is_busy or not (self.link and (self.unfinished or self.link.channel.is_closed)):
            return
        with self._using():
            try:
                if self.link.channel.is_closed or not self.unfinished:
                    raise KernelGone
                with self._monitoring() as monitor:
                    self._come_back(self.unfinished, monitor)
            except KernelGone:
                self._note_loss()

    def fetch(self, names: list[str]) -> None:
        """Bring home those of these variables that can come."""
        away = self.local_end.away
        names = [name for name in names if self.absent.make_room(name)]
        interrupts.wait_until(lambda: not (self.is_busy and {*names} & {*self.at_risk()}))
        if not self.is_busy and (loaded := [n for n in names if n in away and away[n].is_loaded]):
            with self._using():
                try:
                    self._travel(Wanted(Uses(set(loaded)), bring=loaded, is_fetch=True), None)
                except KernelGone:
                    self._note_loss()
        for name in names:
            if name in away and (self.is_busy or not away[name].is_loaded):
                self.absent.read_from_store(name)

    def _pass_event(self, event: CommMessage) -> None:
        """A widget's callbacks run where they were added, as a small cell of their own."""
        with interrupts.held():
            if self.is_busy and self.callbacks.wanted():
                say("This widget's callbacks were not called, since a background cell runs there.")
            if self.is_busy:
                return
            with self._using():
                try:
                    self.catch_up()
                    if wanted := self.callbacks.wanted():
                        code = Code("", "", 0, True, self.parent_header(), {}, self.absent.lost)
                        if failure := self._travel(wanted, code, event=event).finished.failure:
                            say(failure)
                except KernelGone:
                    self._note_loss()
                except OffloadError as error:
                    say(str(error))
        self.callbacks.say_if_lost()

    def parent_header(self) -> dict[str, Any]:
        header = getattr(self._shell, "parent_header", {}).get("header", {})
        return {"msg_id": header.get("msg_id", "")}

    def forget(self, names: Collection[str]) -> None:
        """They have been deleted or bound anew, here or on another cluster."""
        self.local_end.drop(name for name in names if name in self.local_end.away)
        for name in names:
            self.absent.lost.pop(name, None)

    def tidy(self) -> None:
        """After any cell: let go of what the notebook no longer has."""
        self.inventory.write_soon()
        if not (self.unfinished or self.is_busy):
            if (tidy := self.local_end.tidy()) and self.link:
                self.link.channel.send(tidy)
            self.absent.tidy(self.link.saved if self.link else set())
            self.screen.tell_of_moves()

    def at_risk(self) -> list[str]:
        return self.absent.unsaved(self.link.saved) if self.link else []

    def restart(self, *, force: bool) -> list[str]:
        """End the kernel once it has saved. Returns the names that `force` has lost."""
        assert self.link is not None
        with self._using(), contextlib.suppress(KernelGone), self._monitoring() as monitor:
            monitor.measure("Saving variables", 0)
            self.link.channel.send(Leave(force))
            losses = names_in_words(monitor.next().losses)
            raise OffloadError(
                f"The remote kernel is not restarted, since {losses} would be lost. "
                "To restart it even so, add --force."
            )
        return self._take_kernel_end()[1]

    def _take_kernel_end(self) -> tuple[KernelEnded, list[str]]:
        """The kernel has gone. Returns why, and the names that went with it."""
        link, ended = self.link, self.contact.await_end()
        assert link is not None
        self.absent.lose(
            lost := self.at_risk(), f"when the remote kernel {ended.cause.split('. ')[0]}"
        )
        self.contact.link = self.unfinished = None
        self.local_end.start_over()
        self.absent.tidy(link.saved, drafts_too=True)
        self.absent.remove_notes(kept.GONE, kept.REMOTES, kept.OUTPUT)
        self.callbacks.lose()
        return ended, lost

    def _note_loss(self) -> None:
        """The kernel has gone between cells. That is news only if it has cost something."""
        was_unfinished = self.unfinished is not None
        ended, lost = self._take_kernel_end()
        lost += ["all that the interrupted cell had done"] * was_unfinished
        if lost:
            say(endings.describe(self.cluster, ended, lost))
