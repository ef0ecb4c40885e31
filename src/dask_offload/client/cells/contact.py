"""Reach a session's remote kernel through its cluster, and learn of its end. In the notebook."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Sequence
from typing import cast

from ...runtime.cells import carried
from ...runtime.cells.channel import dial
from ...runtime.protocol.cells import GIVEN_BACK, CellRefused, KernelEnded, KernelReady
from ...runtime.protocol.server import SignalKernel
from ..api import client_for
from ..dask_client import Client
from . import interrupts, turns
from .link import Link
from .queueing import Queueing

_CAUSE_SECONDS = 10  # for the scheduler to learn why a kernel has gone
_SIGNAL_SECONDS = 5
_CUT_OFF = "lost its connection to the notebook"


class Contact:
    """`link` leads to the remote kernel, while there is one."""

    def __init__(self, cluster: str, session: str) -> None:
        self._cluster, self._session = cluster, session
        self.queueing = Queueing(session)
        self.link: Link | None = None
        self.heard: Client | None = None  # the latest client

    def client(self) -> Client:
        """It may have to connect, and to start the cluster."""
        with turns.given_up():
            client = cast(Client, interrupts.allowed_in(client_for, self._cluster))
        if client is not self.heard:
            client.listen_for(KernelReady, self.queueing.hear)
            client.listen_for(CellRefused, self.queueing.hear)
            client.listen_for(KernelEnded, self._hear_end)
            self.heard = client
        return client

    def _hear_end(self, ended: KernelEnded) -> None:
        if (link := self.link) and link.instance == ended.instance:
            link.note_end(ended)

    def connect(
        self,
        client: Client,
        ready: KernelReady,
        copies: dict[str, Sequence[bytes]],
        show: Callable[[object], object],
    ) -> Link:
        """Raises OSError."""
        context = client.security.get_connection_args("client")["ssl_context"]
        entry = carried.pickled_entry("cells.remote.main", "serve")
        try:
            with turns.given_up():
                where = ready.host, ready.port, ready.secret
                channel = interrupts.allowed_in(dial, *where, context, entry)
        except BaseException:  # it may have taken one of the two connections, and takes no others
            self._order(GIVEN_BACK)
            raise
        self.link = Link(ready, channel, copies, show)
        return self.link

    def signal(self, cause: str | None) -> None:
        """Interrupt the kernel or, given a cause, end it."""
        assert self.link is not None
        if cause:
            self.link.note_end(KernelEnded(self._session, self.link.instance, cause))
        self._order(cause)
        if cause:
            self.link.channel.close()

    def _order(self, cause: str | None) -> None:
        with contextlib.suppress(Exception):  # with the cluster gone, so is the kernel
            assert self.heard is not None
            order = SignalKernel(self._session, cause)
            self.heard.sync(self.heard.ask, order, callback_timeout=_SIGNAL_SECONDS)

    def await_end(self) -> KernelEnded:
        """Its connection has closed. It must not go on as if the notebook had gone."""
        link = self.link
        assert link is not None
        with turns.given_up():
            for _ in range(10 * _CAUSE_SECONDS):
                if not (self.heard and self.heard.status == "running") or link.wait_for_cause(0.1):
                    break
            else:
                self._order(_CUT_OFF)
            link.close()
        return link.ended or KernelEnded(self._session, link.instance, "ended with its job", True)
