"""While a call waits for the cluster: show why on one line, and notice if the cluster ends.

Runs in the user's kernel or script.
"""

from __future__ import annotations

import contextvars
import threading
import time
from collections.abc import Callable
from datetime import datetime, timezone

from ..model import status
from ..model.errors import OffloadError
from . import notebook, rest
from .handle import Handle, has_settled, wait_until
from .waiting_line import Line, describe

_POLL_SECONDS = 1
_NOTICE_SECONDS = 10  # for the server to learn why a scheduler went away


def _is_held_up(info: status.Cluster) -> bool:
    return info.attention != "none" or (info.tasks > 0 and not info.workers)


def _has_ended(info: status.Cluster, address: str) -> bool:
    return info.connection is None or info.connection.address != address


def until_ended(cluster: Handle, address: str) -> None:
    """Wait for the server to notice that a client has ended the scheduler at that address."""
    give_up = time.monotonic() + _NOTICE_SECONDS
    wait_until(
        cluster,
        lambda info: (
            has_settled(info) and (_has_ended(info, address) or time.monotonic() > give_up)
        ),
    )


def reconnect_advice(cluster: str) -> str:
    return f"To start over, run: client = connect({cluster!r})"


def why_ended(cluster: Handle, address: str) -> OffloadError:
    """The error for a client that has lost the scheduler at that address, with the cause."""
    give_up = time.monotonic() + _NOTICE_SECONDS
    again = reconnect_advice(cluster.name)
    lost = f"The connection to {cluster.name} was lost."
    while True:
        try:
            info = cluster.info()
        except OffloadError as error:
            return OffloadError(f"{lost} {error}")
        if info.state in ("stopped", "failed"):
            ended = info.with_message(f"{cluster.name} has {info.state}.")
            return OffloadError(f"{ended} {again}")
        if info.state != "stopping" and _has_ended(info, address):
            return OffloadError(f"{cluster.name} has been started anew. {again}")
        if time.monotonic() > give_up and has_settled(info):
            return OffloadError(f"{lost} It is {info.state}. {info.message} {again}")
        time.sleep(0.1)


class Watch:
    """Follows the cluster while one call waits, on a thread, so that it never delays a result.

    A call that `is_queued` is known not to have begun, even where all is well with the cluster.
    """

    def __init__(
        self, cluster: Handle, has_workers: Callable[[], bool], *, is_queued: bool
    ) -> None:
        self._cluster, self._has_workers, self._is_queued = cluster, has_workers, is_queued
        self._context = contextvars.copy_context()
        is_main = threading.current_thread() is threading.main_thread()
        self._visible = is_main or (is_queued and notebook.in_kernel())  # under a background cell
        self._line = Line()
        self._drawing = threading.Lock()
        self._over = threading.Event()
        self._began = time.monotonic()

    def start(self, on_end: Callable[[], object]) -> None:
        """Begin to follow. `on_end` is called if the cluster stops or fails."""
        arguments = (self._follow, on_end)
        threading.Thread(target=self._context.run, args=arguments, daemon=True).start()

    def close(self) -> None:
        with self._drawing:
            self._over.set()
            self._line.draw("", "")

    def _follow(self, on_end: Callable[[], object]) -> None:
        while not self._over.is_set():
            try:
                info = self._cluster.info()
            except rest.NoServer:
                text = f"{self._cluster.name}: No Jupyter server is running to ask for a job."
                self._show("" if self._has_workers() else text, text, held_up=True)
            except OffloadError:
                pass  # the scheduler may be well, and the next answer may come
            else:
                if info.state in ("stopped", "failed"):
                    on_end()
                    return
                text = describe(info, time.monotonic() - self._began, datetime.now(timezone.utc))
                held_up = self._is_queued or _is_held_up(info)
                self._show(text, info.message if held_up else "", held_up=held_up)
            self._over.wait(_POLL_SECONDS)

    def _show(self, text: str, reason: str, *, held_up: bool) -> None:
        with self._drawing:
            if self._visible and not self._over.is_set() and (held_up or self._line.is_shown):
                self._line.draw(text, reason)
