"""A notebook's use of one cluster: its remote kernel, through all of that kernel's lives.

Runs in the user's kernel.
"""

from __future__ import annotations

import contextlib
import itertools
import pickle
import re
import time
import uuid
from collections.abc import Callable, Collection, Iterator
from typing import Any, cast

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
from ...runtime.cells.state.settings import Settings
from ...runtime.cells.state.table import Environment, table
from ...runtime.cells.sync.form import Side
from ...runtime.cells.sync.local_end import CannotTravel, LocalEnd
from ...runtime.cells.sync.names import Uses, Wanted
from ...runtime.cells.sync.outgoing import Outgoing
from ...runtime.compat.cells import future_of
from ...runtime.protocol.cells import GIVEN_BACK, CellRefused, KernelEnded, KernelReady
from ...runtime.protocol.server import SignalKernel
from ...runtime.wording import names_in_words
from ..api import client_for
from ..dask_client import Client
from ..output import say
from ..pools import pool_of
from . import interrupts
from .absent import Absent, room_in_memory
from .exchange import Exchange
from .link import Link, dial, why_unreachable
from .monitor import KernelGone, Monitor
from .queueing import Queueing, first_environment
from .routing import cluster_and_pool
from .screen import Screen
from .setup import Setups
from .widgets import Callbacks

_CAUSE_SECONDS = 10  # for the scheduler to learn why a kernel has gone
_SIGNAL_SECONDS = 5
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
        self.screen = Screen(shell, self._pass_event)
        side = Side(shell.user_ns, self._future, self._client, self._check_dask, self.screen.adopt)
        side.module_containers = own_modules.containers
        side.module_variables = module_variables
        self.local_end = LocalEnd(side, self._is_hidden)
        self.absent = Absent(self.local_end, self.cluster, self.id)
        self.callbacks, self.limit = Callbacks(), 0
        self.link: Link | None = None
        self.unfinished: Exchange | None = None  # its results have yet to come home
        self._queueing, self._last_count = Queueing(self.id), 0
        self._heard: Client | None = None

    def _is_hidden(self, name: str, is_read: bool) -> bool:
        if self._shell.user_ns_hidden.get(name, self) is not self._shell.user_ns[name]:
            return self._setups.is_own_device(name)
        return name in _THE_SHELLS or bool(not is_read and _HISTORY.fullmatch(name))

    def _client(self) -> Client:
        client = cast(Client, interrupts.allowed_in(client_for, self.cluster))
        if client is not self._heard:
            client.listen_for(KernelReady, self._queueing.hear)
            client.listen_for(CellRefused, self._queueing.hear)
            client.listen_for(KernelEnded, self._hear_end)
            self._heard = client
        return client

    def _future(self, key: Any) -> Any:
        return future_of(self._client(), key)

    def _check_dask(self, future_or_client: Any) -> None:
        client = getattr(future_or_client, "client", future_or_client)
        if getattr(client, "dialled", None) != self._client().dialled:
            raise pickle.PicklingError(f"it does not belong to {self.cluster} as that runs now")

    def _hear_end(self, ended: KernelEnded) -> None:
        if (link := self.link) and link.instance == ended.instance:
            link.note_end(ended)

    def run(self, wanted: Wanted, code: Code, *, again: bool) -> Exchange:
        """Run a cell there. Once it has begun, it runs anew only with `again`, or if it asks to."""
        __tracebackhide__ = True
        # What is refused should not ask for a job. With a kernel there, its lease comes meanwhile.
        outgoing = None if self.link else self._prepare(wanted)
        client = self._client()  # once, or a cell that a Stop has met would start its cluster again
        key, pool, tries = None, pool_of(client, self._pool, {}), itertools.count(1)
        follows, self._last_count = code.count == self._last_count + 1, code.count
        while True:
            with self._queueing.lease(
                client, pool, key, may_share=follows and bool(self.link)
            ) as key:
                outgoing = outgoing or self._prepare(wanted)
                ready = self._queueing.wait(client)
                if self.link and self.link.instance != ready.instance:
                    self._note_loss()
                    outgoing = None
                try:
                    self.link = self.link or self._connect(client, ready)
                except OSError as error:
                    if isinstance(error, TimeoutError) or next(tries) == _MOST_DIALS:
                        raise OffloadError(why_unreachable(self.cluster, ready, error)) from None
                    time.sleep(_REDIAL_SECONDS)  # its job may have ended just now
                    continue
                self.screen.wants_text = client.wants_output
                try:
                    outgoing = None if self._setups.replay(self.link, self._replay) else outgoing
                    return self._travel(wanted, code, key=key, outgoing=outgoing, again=again)
                except KernelGone as gone:
                    news = self._start_over_or_raise(has_begun=gone.has_begun, again=again)
                    outgoing = self._prepare(wanted)  # it raises if the cell's variables are lost
                    say(news)

    def _replay(self, wanted: Wanted, code: Code) -> Exchange:
        try:
            with self.screen.muted():
                return self._travel(wanted, code)
        except KernelGone:
            raise KernelGone from None  # the cell that waits for it has not begun
        finally:
            self._settings.forget()

    def _connect(self, client: Client, ready: KernelReady) -> Link:
        context = client.security.get_connection_args("client")["ssl_context"]
        try:
            channel = interrupts.allowed_in(dial, ready, context)
        except BaseException:  # it may have taken one of the two connections, and takes no others
            self._order(SignalKernel(self.id, GIVEN_BACK))
            raise
        link = Link(ready, channel, self.absent.copies, self.screen.show_later)
        places = self.absent.make_folders(ready.places)
        channel.send(Welcome(ready.withheld, ready.kept, places, {*self.absent.copies}))
        environment = Environment(first_environment(), ready.withheld, ready.kept)
        self._settings = Settings(table(environment))
        return link

    def _prepare(self, wanted: Wanted) -> Outgoing:
        __tracebackhide__ = True
        if lost := sorted(wanted.uses.sure & self.absent.lost.keys()):
            raise OffloadError(" ".join(self.absent.lost[name] for name in lost))
        room = room_in_memory()  # first: its reads let the client's thread ask for the lease
        try:
            outgoing = interrupts.allowed_in(self.local_end.prepare, wanted)
        except CannotTravel as error:
            raise OffloadError(
                f"These cannot travel to {self.cluster}: {error}. "
                "Make them inside the cell, or in one that begins with %%offload --setup. "
                "Or name the variables to send with -i."
            ) from None
        outgoing.request.limit, outgoing.request.room = self.limit, room
        outgoing.settings = self._settings.changes() if self.link else None
        return outgoing

    @contextlib.contextmanager
    def _monitoring(self) -> Iterator[Monitor]:
        link = self.link
        assert link is not None
        with Monitor(link, self.screen, self._signal, self.at_risk) as monitor:
            try:
                yield monitor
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
        again: bool = False,
    ) -> Exchange:
        __tracebackhide__ = True
        link, cell = self.link, (code and code.count) or None
        assert link is not None
        if code:
            self.screen.begin_cell()
        with contextlib.ExitStack() as after_trouble:
            while True:
                outgoing = outgoing or self._prepare(wanted)
                # A cell that may start over needs its variables as they are now.
                uses = outgoing.walk.uses
                save_first = again or "Requeue" in uses.attributes | uses.sure
                changes = (
                    self._settings.changes() if outgoing.settings is None else outgoing.settings
                )
                run = Run(outgoing.request, changes, key, code, event, save_first)
                exchange = Exchange(
                    self.local_end, self.absent, self._settings, link, outgoing, cell
                )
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
        try:
            if self.link and self.link.channel.is_closed:
                raise KernelGone
            if self.unfinished:
                with self._monitoring() as monitor:
                    self._come_back(self.unfinished, monitor)
        except KernelGone:
            self._note_loss()

    def fetch(self, names: list[str]) -> None:
        """Bring home those of these variables that can come."""
        away = self.local_end.away
        names = [name for name in names if self.absent.make_room(name)]
        if loaded := [name for name in names if away[name].is_loaded]:
            wanted = Wanted(Uses(set(loaded)), bring=loaded, is_fetch=True)
            try:
                self._travel(wanted, None)
            except KernelGone:
                self._note_loss()
        for name in names:
            if name in away and not away[name].is_loaded:
                self.absent.read_from_store(name)

    def _pass_event(self, event: CommMessage) -> None:
        """A widget's callbacks run where they were added, as a small cell of their own."""
        try:
            with interrupts.held():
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
        if not self.unfinished:
            if (tidy := self.local_end.tidy()) and self.link:
                self.link.channel.send(tidy)
            self.absent.tidy(self.link.saved if self.link else set())
            self.screen.tell_of_moves()

    def at_risk(self) -> list[str]:
        return self.absent.unsaved(self.link.saved) if self.link else []

    def restart(self, *, force: bool) -> list[str]:
        """End the kernel once it has saved. Returns the names that `force` has lost."""
        assert self.link is not None
        with contextlib.suppress(KernelGone), self._monitoring() as monitor:
            monitor.measure("Saving variables", 0)
            self.link.channel.send(Leave(force))
            losses = names_in_words(monitor.next().losses)
            raise OffloadError(
                f"The remote kernel is not restarted, since {losses} would be lost. "
                "To restart it even so, add --force."
            )
        return self._take_kernel_end()[1]

    def _signal(self, cause: str | None) -> None:
        assert self.link is not None
        if cause:
            self.link.note_end(KernelEnded(self.id, self.link.instance, cause))
        self._order(SignalKernel(self.id, cause))
        if cause:
            self.link.channel.close()

    def _order(self, order: SignalKernel) -> None:
        with contextlib.suppress(Exception):  # with the cluster gone, so is the kernel
            client = self._heard
            assert client is not None
            client.sync(client.ask, order, callback_timeout=_SIGNAL_SECONDS)

    def _take_kernel_end(self) -> tuple[KernelEnded, list[str]]:
        """The kernel has gone. Returns why, and the names that went with it."""
        link = self.link
        assert link is not None
        for _ in range(10 * _CAUSE_SECONDS):
            if not (self._heard and self._heard.status == "running") or link.wait_for_cause(0.1):
                break
        link.close()
        ended = link.ended or KernelEnded(self.id, link.instance, "ended with its job", True)
        self.absent.lose(
            lost := self.at_risk(), f"when the remote kernel {ended.cause.split('. ')[0]}"
        )
        self.link = self.unfinished = None
        self.local_end.start_over()
        self.absent.tidy(link.saved, drafts_too=True)
        self.callbacks.lose()
        return ended, lost

    def _note_loss(self) -> None:
        """The kernel has gone between cells. That is news only if it has cost something."""
        was_unfinished = self.unfinished is not None
        ended, lost = self._take_kernel_end()
        lost += ["all that the interrupted cell had done"] * was_unfinished
        if lost:
            say(self._describe_end(ended, lost))

    def _describe_end(self, ended: KernelEnded, lost: list[str]) -> str:
        loss = f" Lost with it: {names_in_words(lost)}." if lost else ""
        return f"The remote kernel on {self.cluster} {ended.cause}.{loss}"

    def _start_over_or_raise(self, *, has_begun: bool, again: bool) -> str:
        __tracebackhide__ = True
        ended, lost = self._take_kernel_end()
        what = self._describe_end(ended, lost)
        if ended.last_words:
            say(f"Its last output was:\n{ended.last_words.rstrip()}")
        failed = f"{what} The notebook's variables are as before this cell."
        if not ended.went_with_job:
            raise OffloadError(failed)
        if has_begun and not again:
            raise OffloadError(
                f"{failed} It had begun, and may have written files, so it is not run again. To "
                "have a cell start over by itself, begin it with %%offload --again."
            )
        if ended.give_up:
            raise OffloadError(f"{failed} {ended.give_up}")
        return f"{what} The cell {'starts over' if has_begun else 'waits for the next job'}."
