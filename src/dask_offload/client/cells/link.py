"""The notebook's connection to one remote kernel. Runs in the user's kernel."""

from __future__ import annotations

import queue
import threading
from collections.abc import Callable, Sequence
from typing import Any

from ...runtime.cells.channel import Channel, Chunk, Closed
from ...runtime.cells.dialogue import Piece, Recall, Saved
from ...runtime.protocol.cells import KernelEnded, KernelReady

_LAST_WORDS_SECONDS = 5


def why_unreachable(cluster: str, ready: KernelReady, error: OSError) -> str:
    return (
        f"This notebook cannot reach job {ready.job} of {cluster} at {ready.host}, "
        f"port {ready.port} ({error}). Set interface to a network that they share."
    )


class Link:
    """While a cell watches it, messages wait in `events`. At other times `show` gets them at once.

    `copies` has the pieces of each save that the store had no room for, by its stamp.
    """

    def __init__(
        self,
        ready: KernelReady,
        channel: Channel,
        copies: dict[str, Sequence[bytes]],
        show: Callable[[Any], object],
    ) -> None:
        self.instance, self.job, self.gpus = ready.instance, ready.job, ready.gpus
        self.events: queue.SimpleQueue[Any] = queue.SimpleQueue()
        self.saved: set[str] = set()  # stamps. This host may see their files only later
        self.ended: KernelEnded | None = None
        self.view = ready.view
        self.commits = 0  # the replies that the notebook has taken
        self.channel, self._copies, self._pieces = channel, copies, list[bytes]()
        self._show, self._is_watched, self._lock = show, False, threading.Lock()
        self._heard_why, self._heard_all = threading.Event(), threading.Event()
        channel.listen(self._deliver)

    def _deliver(self, message: object) -> None:
        match message:
            case Piece(None):
                self._pieces = []
            case Piece(bytes(data)):
                self._pieces.append(data)
            case Saved(stamp, is_at_home=True):
                self._copies[stamp], self._pieces = self._pieces, []
            case Saved(stamp):
                self.saved.add(stamp)
            case Recall(stamp, number):
                pieces = self._copies[stamp]
                self.channel.send(Piece(pieces[number] if number < len(pieces) else None))
            case _:
                if isinstance(message, Closed):
                    self._heard_all.set()
                with self._lock:
                    (self.events.put if self._is_watched else self._dispose)(message)

    def _dispose(self, message: object) -> None:
        if isinstance(message, Chunk):
            self.channel.took_chunk()
        else:
            self._show(message)

    def watch(self, is_watched: bool) -> None:
        with self._lock:
            self._is_watched = is_watched
            while not self.events.empty():
                self._dispose(self.events.get())

    def note_end(self, ended: KernelEnded) -> None:
        """From any thread. A host that has vanished closes no connection, so this does."""
        self.ended = self.ended or ended
        self._heard_why.set()
        if ended.went_with_job:
            threading.Thread(target=self.close, daemon=True).start()

    def close(self) -> None:
        """Once the last that it sent has come, which may be the end of a save."""
        self._heard_all.wait(_LAST_WORDS_SECONDS)
        self.channel.close()

    def wait_for_cause(self, seconds: float) -> bool:
        return self._heard_why.wait(seconds)
