"""The connections to a cell's ranks, and what each has said. Runs in the remote kernel."""

from __future__ import annotations

import contextlib
import functools
import html
import queue
import re
import signal
import ssl
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

from ....protocol.cells import KernelStart, RankEnded
from ....tls import guard
from ...channel import Channel, Closed, dial
from ...dialogue import (
    Clear,
    CommMessage,
    Display,
    Finished,
    Heard,
    Logged,
    Magic,
    Note,
    Progress,
    Ranks,
    Requeued,
    Text,
    Traceback,
)
from ..inbox import Inbox
from . import marks

_TICK_SECONDS = 0.1
_MOST_FOLDED = 2**16  # of each rank's text
_SHOWN = (Text, Logged, Display, Clear, CommMessage, Magic, Note)
_STYLES = re.compile(r"\x1b\[[\d;]*[A-Za-z]|^[^\n]*\r(?=[^\r\n])", re.MULTILINE)


@dataclass(eq=False)
class Member:
    """One rank."""

    number: int
    channel: Channel
    traceback: Traceback | None = None
    finished: Finished | None = None
    is_gone: bool = False
    text: str = ""  # that is folded away
    answers: list[Any] = field(default_factory=list)  # what is not for the screen

    @property
    def is_over(self) -> bool:
        return bool(self.finished or self.is_gone)


def _context(start: KernelStart) -> ssl.SSLContext | None:
    if not (start.certificate and start.key):
        return None
    context = ssl.create_default_context(cafile=start.certificate)
    context.check_hostname = False  # the cluster's one certificate is the proof
    context.verify_flags &= ~ssl.VERIFY_X509_STRICT
    context.load_cert_chain(start.certificate, start.key)
    return guard(context)


class Group(contextlib.ExitStack):
    """Meanwhile an interrupt only counts. Rank 0's output goes to `show`, unless it `is_muted`."""

    def __init__(self, inbox: Inbox, show: Callable[[object], object]) -> None:
        super().__init__()
        self._inbox, self._show = inbox, show
        self._events: queue.SimpleQueue[tuple[Member, Any] | None] = queue.SimpleQueue()
        self.members: list[Member] = []
        self.order: list[Member] = []  # in which they have ended
        self.interrupts, self.is_muted, self.is_requeued = 0, False, False

    def __enter__(self) -> Group:
        self.callback(signal.signal, signal.SIGINT, signal.signal(signal.SIGINT, self._count))
        return self

    def _count(self, *_: object) -> None:
        self.interrupts += 1
        self._events.put(None)

    def connect(self, ranks: Ranks, start: KernelStart) -> None:
        """Raises OSError."""
        context = _context(start)
        for number, each in enumerate(ranks.addresses):
            channel = dial(each.host, each.port, each.secret, context, ranks.entry)
            self.callback(channel.close)
            self.members.append(member := Member(number, channel))
            channel.listen(functools.partial(self._deliver, member))

    def _deliver(self, member: Member, message: object) -> None:
        self._events.put((member, message))

    def send(self, *messages: object) -> None:
        for member in self.members:
            member.channel.send(*messages)

    def ended(self, key: str) -> Iterator[RankEnded]:
        """What the launchers have said of that cell's ranks."""
        return (each for each in list(self._inbox.ranks_ended) if each.key == key)

    def uneven(self) -> dict[str, str]:
        """The marks of the variables that differ among those that have finished."""
        first, *others = (each.finished.marks if each.finished else {} for each in self.members)
        return marks.uneven(first, others)

    def listen(self) -> None:
        """For the next message, or a moment."""
        with contextlib.suppress(queue.Empty):
            if event := self._events.get(timeout=_TICK_SECONDS):
                self._take(*event)

    def wait(self, condition: Callable[[], object], seconds: float) -> None:
        give_up = time.monotonic() + seconds
        while not condition() and time.monotonic() < give_up:
            self.listen()

    def _take(self, member: Member, message: Any) -> None:
        was_over = member.is_over
        match message:
            case Closed():
                member.is_gone = True
            case Finished():
                member.finished = message
            case Traceback():
                member.traceback = message
            case Requeued():
                self.is_requeued = True
            case Heard() | Progress():
                pass
            case _ if not isinstance(message, _SHOWN):
                member.answers.append(message)
            case _ if not self.is_muted:
                self._show_or_fold(member, message)
        if member.is_over and not was_over:
            self.order.append(member)

    def _show_or_fold(self, member: Member, message: object) -> None:
        match message:
            case _ if member.number == 0:
                self._show(message)
            case Text(_, text):
                member.text = (member.text + text)[-_MOST_FOLDED:]
            case Logged({"msg": text}) | Display("display" | "result", {"text/plain": text}):
                member.text = f"{member.text}{text}\n"[-_MOST_FOLDED:]

    def show_folded(self) -> None:
        texts = {m.number: text for m in self.members if (text := _STYLES.sub("", m.text).strip())}
        if texts:
            parts = (
                f"<details><summary>Output of rank {number}</summary>"
                f"<pre>{html.escape(text)}</pre></details>"
                for number, text in texts.items()
            )
            plain = f"[The output of {len(texts)} more rank{'s' * (len(texts) > 1)} is folded away]"
            self._show(Display("display", {"text/html": "".join(parts), "text/plain": plain}))
