"""Run a cell in its ranks, and take rank 0's changes. Runs in the remote kernel."""

from __future__ import annotations

import builtins
import contextlib
import dataclasses
import math
import pickle
import time
from collections.abc import Callable, Mapping
from typing import Any

from ....protocol.cells import KernelStart
from ....protocol.jobs import LOST_PEER
from ....task import Requeue
from ....wording import names_in_words
from ...channel import Chunk
from ...dialogue import (
    Code,
    Commit,
    End,
    Go,
    Interrupt,
    Leave,
    Note,
    Ranks,
    Reply,
    Run,
    Started,
    Traceback,
    Welcome,
)
from ...state.settings import Settings
from ...state.table import Setting
from ...sync.form import Side, StandIn
from ...sync.local_end import CannotTravel, LocalEnd, Outcome
from ...sync.messages import ERROR, VALUE, Trouble
from ...sync.names import Uses, Wanted
from ...sync.object_table import each_chunk
from ...sync.outgoing import Outgoing
from ..inbox import Inbox
from . import marks
from .group import Group, Member

_EACH_RANKS_OWN = (
    *("RANK", "LOCAL_RANK", "GROUP_RANK", "ROLE_*", "*WORLD_SIZE"),
    *("MASTER_ADDR", "MASTER_PORT", "TORCHELASTIC_*"),
)
_GPU_RANDOM, _MOST_GPUS = "CUDA's random state", 64
_ENDING_SECONDS = 6  # for rank 0, once another has failed
_INTERRUPT_SECONDS = 30  # and once another has stopped at an interrupt, which it may be handling
_LINGER_SECONDS = 2  # for the others to take what a rank that has ended sent last
_CAUSE_SECONDS = 3
_EXIT_SECONDS = 30
_AS_BEFORE = "The notebook's variables are as before this cell."


class Failure(Exception):
    """The cell fails for a reason that is not its own error."""


class Leader:
    """It keeps the setup cells that this kernel has run again, since each rank must too."""

    def __init__(
        self,
        side: Side,
        table: Mapping[str, Setting],
        inbox: Inbox,
        show: Callable[[object], object],
        start: KernelStart,
        welcome: Welcome,
    ) -> None:
        self._side, self._table, self._inbox, self._show = side, table, inbox, show
        self._start = start
        self._welcome = Welcome([*welcome.withheld, *_EACH_RANKS_OWN], welcome.kept, [], set())
        self._setups: list[tuple[Code, dict[str, Any]]] = []
        self._uneven: dict[str, str] = {}

    def take_uneven(self) -> dict[str, str]:
        """The marks of the variables that differed among the last cell's ranks."""
        uneven, self._uneven = self._uneven, {}
        return uneven

    def _warn_of_uneven(self, ranks: Ranks, uneven: Mapping[str, str]) -> None:
        values = self._side.namespace
        names = [n for n in ranks.read & uneven.keys() if marks.mark(values.get(n)) == uneven[n]]
        if names and len(ranks.addresses) > 1:
            text = (
                f"{names_in_words(sorted(names))} differed among the ranks in an earlier cell, "
                "and now every rank has rank 0's. Make in this cell what is each rank's own."
            )
            self._show(Note(text))

    def note_setup(self, code: Code) -> None:
        assert code.replay is not None
        inputs = {name: self._side.namespace[name] for name in code.replay.inputs}
        self._setups.append((code, {"the setup": None, **inputs}))

    def run(self, code: Code, provided: Mapping[str, Any]) -> tuple[object, BaseException | None]:
        """The cell's value, and its error, which has been shown. Raises Failure."""
        assert code.ranks is not None
        side = dataclasses.replace(self._side)  # a table of its own tells it what is known
        local_end = LocalEnd(side, lambda n, _: provided.get(n, self) is side.namespace[n])
        with Group(self._inbox, self._show) as group:
            group.callback(group.show_folded)
            try:
                group.connect(code.ranks, self._start)
            except OSError as error:
                raise Failure(f"A rank cannot be reached ({error}). {_AS_BEFORE}") from None
            group.send(self._welcome)
            cell = _Cell(group, local_end, code.ranks, self._show)
            uneven = dict(code.ranks.uneven)
            for setup, inputs in self._setups:
                uneven |= cell.replay(setup, inputs, Settings(self._table))
            self._warn_of_uneven(code.ranks, uneven)
            group.callback(lambda: self._uneven.update(group.uneven()))
            return cell.run(dataclasses.replace(code, ranks=None), Settings(self._table))


class _Cell:
    def __init__(
        self, group: Group, local_end: LocalEnd, ranks: Ranks, show: Callable[[object], object]
    ) -> None:
        self._group, self._local_end, self._ranks, self._show = group, local_end, ranks, show

    def replay(self, code: Code, inputs: dict[str, Any], settings: Settings) -> dict[str, str]:
        """Only `Group.uneven` comes back of it, so all ranks go on to have the same objects."""
        group = self._group
        group.is_muted = True
        outgoing = self._begin(Wanted(Uses(), only=set(), bring=[], extras=inputs), code, settings)
        self._wait_for_all(lambda m: m.is_over and any(type(a) is End for a in m.answers))
        if failed := next((m for m in group.members if m.finished and m.finished.error), None):
            why = ": ".join(failed.finished.error)  # type: ignore[union-attr,arg-type]
            raise Failure(f"The setup cell [{code.count}] failed in rank {failed.number} ({why}).")
        self._local_end.objects.forget([node.token for node in outgoing.order])
        group.send(Commit(None, {}))
        uneven = group.uneven()
        for member in group.members:
            member.finished, member.answers = None, []
        group.is_muted, group.order = False, []
        return uneven

    def run(self, code: Code, settings: Settings) -> tuple[object, BaseException | None]:
        group, uses = self._group, Uses({*self._ranks.sure}, anything=True)
        outgoing = self._begin(
            Wanted(uses), dataclasses.replace(code, is_rank=True, is_background=False), settings
        )
        try:
            was_interrupted = self._follow()
            if group.is_requeued:
                return None, Requeue()
            first = self._first_failure(was_interrupted)
            outcome = self._take_reply(outgoing, settings)
        finally:
            outgoing.walk.let_go()
        if outcome and not any(map(_has_failed, group.members)):
            group.send(Leave(True))
            group.wait(lambda: group.interrupts or self._are_gone(), _EXIT_SECONDS)
        return self._result(first, outcome, was_interrupted)

    def _are_gone(self) -> bool:
        return all(member.is_gone for member in self._group.members)

    def _wait_for_all(self, is_ready: Callable[[Member], object]) -> None:
        """Before the cell's own code."""
        group = self._group
        while not all(map(is_ready, group.members)) or any(m.is_gone for m in group.members):
            self._check()
            group.listen()

    def _check(self) -> None:
        if self._group.interrupts:
            raise KeyboardInterrupt
        if gone := next((each for each in self._group.members if each.is_gone), None):
            raise Failure(f"{self._why_gone(gone)} {_AS_BEFORE}")
        if why := self._why_no_meeting():
            raise Failure(f"{why} {_AS_BEFORE}")

    def _begin(self, wanted: Wanted, code: Code, settings: Settings) -> Outgoing:
        group, local_end = self._group, self._local_end
        while True:
            try:
                outgoing = local_end.prepare(wanted)
            except CannotTravel as error:
                raise Failure(
                    f"These cannot travel to the ranks: {error}. Make them inside the cell."
                ) from None
            request, changes = outgoing.request, settings.changes()
            request.limit, request.is_last = request.room, True
            group.send(Run(request, _alike_on_every_gpu(changes), None, code, None, False))
            for token, number, data in each_chunk(outgoing.chunks):
                self._check()
                for member in group.members:
                    member.channel.send_bytes(data, token, number)
            group.send(End())
            self._wait_for_all(lambda member: member.answers)
            answers = [member.answers.pop(0) for member in group.members]
            if all(isinstance(each, Started) for each in answers):
                local_end.started(outgoing)
                settings.agree(changes)
                group.send(Go())
                return outgoing
            trouble = next(each for each in answers if isinstance(each, Trouble))
            if any(isinstance(each, Started) for each in answers):
                why = next(iter(trouble.failures.values()), "")
                raise Failure(f"Rank {answers.index(trouble)} cannot load its variables ({why}).")
            local_end.withdraw(outgoing, trouble, wanted)

    def _follow(self) -> bool:
        """Until all have ended, or rank 0 has had its time. Returns whether an interrupt came."""
        group, (first, *others) = self._group, self._group.members
        told, give_up, leave_at = 0, math.inf, dict[Member, float]()
        while not (all(each.is_over for each in group.members) or group.is_requeued):
            group.listen()
            now, failed = time.monotonic(), [each for each in group.order if _has_failed(each)]
            has_trouble = bool(failed or self._why_no_meeting())
            if group.interrupts > told or (has_trouble and not told and give_up == math.inf):
                told = group.interrupts
                group.send(Interrupt())
            if has_trouble:
                patience = _ENDING_SECONDS if not told else _INTERRUPT_SECONDS
                give_up = min(give_up, now + patience)
            for member in (each for each in others if each.finished):
                # Its peers learn of that from the closed connections, as under torchrun.
                if now > leave_at.setdefault(member, now + _LINGER_SECONDS * (not has_trouble)):
                    leave_at[member] = math.inf
                    if has_trouble:
                        member.channel.close()
                    else:
                        member.channel.send(Leave(True))
            if now > give_up or (first.is_over and (told or any(map(self._is_culprit, failed)))):
                break
        return told > 0

    def _is_culprit(self, member: Member) -> bool:
        """The others have only lost it, or been interrupted for it."""
        if member.finished is None:
            return True
        name, text = member.finished.error or ("", "")
        return not (name == "KeyboardInterrupt" or LOST_PEER.search(text))

    def _first_failure(self, was_interrupted: bool) -> Member | None:
        failed = [each for each in self._group.order if _has_failed(each)]
        others = () if was_interrupted else failed
        return next(filter(self._is_culprit, failed), next(iter(others), None))

    def _take_reply(self, outgoing: Outgoing, settings: Settings) -> Outcome | None:
        group, local_end, first = self._group, self._local_end, self._group.members[0]

        def next_answer() -> Any:
            group.wait(lambda: first.answers or first.is_gone, math.inf)
            return first.answers.pop(0) if first.answers else None

        if not (first.finished and isinstance(reply := next_answer(), Reply)):
            return None
        loader = local_end.receive(outgoing, reply.answer)
        settings.before_loading(reply.settings)
        while isinstance(message := next_answer(), Chunk):
            loader.take(*message)
            first.channel.took_chunk()
        if message is None:
            return None
        if (outcome := local_end.apply(outgoing, reply.answer, loader)) is None:
            raise Failure(f"{outgoing.failure} {_AS_BEFORE}")
        settings.after_loading(reply.settings)
        for name, why in outcome.unloadable.items():
            why = (
                f"{name} was only in the ranks of its cell, and cannot be loaded elsewhere ({why})"
            )
            local_end.namespace[name] = StandIn(why)
        for note in (*first.finished.notes, *reply.notes):
            self._show(Note(note))
        first.channel.send(Commit(None, {}))
        return outcome

    def _why_no_meeting(self) -> str | None:
        return next((e.cause for e in self._group.ended(self._ranks.key) if e.rank is None), None)

    def _why_gone(self, member: Member) -> str:
        def news() -> list[Any]:
            return [e for e in self._group.ended(self._ranks.key) if e.rank == member.number]

        self._group.wait(news, _CAUSE_SECONDS)
        for ended in news():
            if ended.last_words:
                self._show(Note(f"Rank {member.number} last printed:\n{ended.last_words.rstrip()}"))
            return f"Rank {member.number} {ended.cause}."
        return f"Rank {member.number} has ended."

    def _result(
        self, first: Member | None, outcome: Outcome | None, was_interrupted: bool
    ) -> tuple[object, BaseException | None]:
        kept = "What rank 0 had done is kept." if outcome else _AS_BEFORE
        if why := self._why_no_meeting():
            raise Failure(f"{why} {kept}")
        if first and not first.finished:
            raise Failure(f"{self._why_gone(first)} {kept}")
        if first and first.finished and first.finished.failure:
            raise Failure(f"In rank {first.number}: {first.finished.failure}")
        zero = self._group.members[0]
        if first := first or (zero if was_interrupted and _has_failed(zero) else None):
            return None, self._error_of(first, outcome, kept, was_interrupted)
        if was_interrupted and (outcome is None or any(map(_has_failed, self._group.members))):
            raise KeyboardInterrupt(kept)
        if outcome is None:
            raise Failure(f"{self._why_gone(zero)} {kept}")
        if outcome.failure:
            raise Failure(outcome.failure)
        return outcome.extras.get(VALUE), None

    def _error_of(
        self, member: Member, outcome: Outcome | None, kept: str, was_interrupted: bool
    ) -> BaseException:
        name, text = (member.finished and member.finished.error) or ("RuntimeError", "")
        error = outcome.extras.get(ERROR) if outcome and member.number == 0 else None
        if was_interrupted and not self._is_culprit(member):
            name, text, error = "KeyboardInterrupt", "", KeyboardInterrupt()
        shown = member.traceback
        lines = shown.lines if shown and shown.name == name else [f"{name}: {text}"]
        where = f"This is the error of rank {member.number}. {kept}"
        self._show(Traceback(name, f"{text} (in rank {member.number})".strip(), [*lines, where]))
        return error if isinstance(error, BaseException) else _like(name, text)


def _has_failed(member: Member) -> bool:
    finished = member.finished
    return bool(finished.error or finished.failure) if finished else member.is_gone


def _like(name: str, text: str) -> BaseException:
    cls = getattr(builtins, name, None)
    with contextlib.suppress(TypeError):
        if isinstance(cls, type) and issubclass(cls, Exception):
            return cls(text)
    error: BaseException = type(name, (Exception,), {"__module__": "__main__"})(text)
    return error


def _alike_on_every_gpu(settings: dict[str, bytes]) -> dict[str, bytes]:
    """Each rank's GPU starts from the random state of the first."""
    match pickle.loads(settings[_GPU_RANDOM]) if _GPU_RANDOM in settings else None:
        case "states", [first, *_]:
            return settings | {_GPU_RANDOM: pickle.dumps(("states", [first] * _MOST_GPUS))}
    return settings
