"""A notebook's use of one cluster: its remote kernel, through all of that kernel's lives.

Runs in the user's kernel.
"""

from __future__ import annotations

import contextlib
import itertools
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
    Leave,
    Welcome,
)
from ...runtime.cells.state import module_variables, own_modules
from ...runtime.cells.sync.form import Side
from ...runtime.cells.sync.local_end import LocalEnd
from ...runtime.cells.sync.names import Uses, Wanted
from ...runtime.cells.sync.outgoing import Outgoing
from ...runtime.compat.cells import future_of
from ...runtime.protocol.cells import KernelEnded, KernelReady, QueueCell
from ...runtime.store import kept
from ...runtime.wording import names_in_words
from ..dask_client import Client
from ..output import say
from ..pools import pool_of
from . import endings, interrupts, predecessors, widths
from .absent import Absent
from .carrying import Agreement, Apart, Carrying
from .contact import Contact
from .exchange import Exchange
from .inventory import Inventory
from .link import Link, why_unreachable
from .monitor import KernelGone
from .queueing import first_environment
from .requests import Requests
from .routing import cluster_and_pool
from .screen import Screen
from .setup import Setups
from .widgets import Callbacks
from .widths import Width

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
        self._setups = setups
        self._requests = Requests(self, lambda exchange: on_outcome(self, exchange))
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
        self._knows_of_gpus = False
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
        self.inventory.close()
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

    def run(
        self, wanted: Wanted, code: Code, again: bool, apart: Apart | None, width: Width
    ) -> Exchange:
        """Run a cell there. Once it has begun, it runs anew only with `again`, or if it asks to."""
        __tracebackhide__ = True
        requests, tries = self._requests, itertools.count(1)
        if not apart:
            self.carrying.bring_home()
        with self._using():
            self._widen(width)
            # What is refused should not ask for a job. With a kernel, its lease comes meanwhile.
            outgoing = None if self.link else requests.prepare(wanted)
            client = self.contact.client()  # once, or a cell that met a Stop would start it again
            notebook, seed = predecessors.this_notebook(), first_environment().get("PYTHONHASHSEED")
            where = pool_of(client, self._pool, {}), notebook.path, notebook.kernel_id
            asked = QueueCell(self.id, "", *where, seed, bool(apart), *width)
            follows, self._last_count = code.count == self._last_count + 1, code.count
            while True:
                may_share = bool(follows and self.link and not (apart or width.ranks))
                with self.contact.queueing.lease(client, asked, may_share) as key:
                    asked = replace(asked, key=key)
                    outgoing = outgoing or requests.prepare(wanted, reads_settings=not apart)
                    ready = self.contact.queueing.wait(client)
                    if self.link and self.link.instance != ready.instance:
                        self._note_loss()
                        outgoing = None
                    if not self.link and (
                        not self._connect(client, ready, next(tries)) or self._widen(width)
                    ):
                        outgoing = None
                        continue
                    self.screen.wants_text = client.wants_output
                    code.ranks = widths.ranks_for(ready, wanted, outgoing)
                    try:
                        return self._send(wanted, code, key, outgoing, again, apart)
                    except KernelGone as gone:
                        news = endings.start_over_or_raise(
                            self.cluster, *self._take_kernel_end(), gone.has_begun, again
                        )
                        outgoing = requests.prepare(wanted)  # it raises if its variables are lost
                        say(news)

    def _send(
        self,
        wanted: Wanted,
        code: Code,
        key: str,
        outgoing: Outgoing | None,
        again: bool,
        apart: Apart | None,
    ) -> Exchange:
        __tracebackhide__ = True
        requests = self._requests
        assert self.link is not None
        with requests.settings.fixed_to(self.carrying.to_send(apart.settings) if apart else None):
            outgoing = None if self._setups.replay(self.link, requests.replay) else outgoing
            exchange = requests.travel(wanted, code, key, outgoing, again=again, apart=apart)
        widths.note_uneven(exchange.finished)
        return exchange

    def _widen(self, width: Width) -> bool:
        """End a kernel that sees other GPUs. One that would lose something can still lead ranks."""
        __tracebackhide__ = True
        if not self.link or self.link.view == width.view:
            return False
        if not (losses := self._ask_to_leave(force=False)):
            self._note_loss()
        elif not width.ranks:
            raise OffloadError(
                f"To see other GPUs, the remote kernel must start anew, and {losses} "
                "would be lost. Delete what you no longer need, or run %offload restart --force."
            )
        return not losses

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
        kernel = link.instance, ready.view == 0
        link.channel.send(Welcome(ready.withheld, ready.kept, places, at_home, *kernel))
        if not self._knows_of_gpus and (advice := widths.advice(ready)):
            self._knows_of_gpus = True
            say(advice)
        self._requests.settings = Agreement(ready)
        return True

    def catch_up(self) -> None:
        """Before any cell: notice a kernel that has gone, and finish an interrupted transfer."""
        __tracebackhide__ = True
        if self.is_busy or not (self.link and (self.unfinished or self.link.channel.is_closed)):
            return
        with self._using():
            try:
                if self.link.channel.is_closed or not self.unfinished:
                    raise KernelGone
                with self._requests.monitoring() as monitor:
                    self._requests.come_back(self.unfinished, monitor)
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
                    self._requests.travel(
                        Wanted(Uses(set(loaded)), bring=loaded, is_fetch=True), None
                    )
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
                        if failure := self._requests.travel(
                            wanted, code, event=event
                        ).finished.failure:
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
        with self._using():
            if losses := self._ask_to_leave(force=force):
                raise OffloadError(
                    f"The remote kernel is not restarted, since {losses} would be lost. "
                    "To restart it even so, add --force."
                )
            return self._take_kernel_end()[1]

    def _ask_to_leave(self, *, force: bool) -> str:
        """Returns what would be lost, where it stays for that."""
        assert self.link is not None
        with contextlib.suppress(KernelGone), self._requests.monitoring() as monitor:
            monitor.measure("Saving variables", 0)
            self.link.channel.send(Leave(force))
            return names_in_words(monitor.next().losses)
        return ""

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
        self.absent.remove_notes(kept.GONE, kept.REMOTES)
        self.callbacks.lose()
        return ended, lost

    def _note_loss(self) -> None:
        """The kernel has gone between cells. That is news only if it has cost something."""
        was_unfinished = self.unfinished is not None
        ended, lost = self._take_kernel_end()
        lost += ["all that the interrupted cell had done"] * was_unfinished
        if lost:
            say(endings.describe(self.cluster, ended, lost))
