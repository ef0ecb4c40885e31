"""The cells that run in the background, and who waits for them. Runs in the user's kernel.

Each has a thread. It sees the variables as they were when it was sent: a later cell that could
change one of its objects waits, and one that binds a name that it reads leaves it the old value.
"""

from __future__ import annotations

import contextlib
import contextvars
import threading
import time
from collections.abc import Callable, Iterable, Iterator, MutableMapping
from dataclasses import dataclass, field
from typing import Any

from ...model.units import describe_duration
from ...runtime.cells.dialogue import Traceback
from ...runtime.cells.sync.whereabouts import AS_SENT
from ...runtime.store import kept
from ...runtime.wording import names_in_words
from .. import notebook
from ..output import say
from ..waiting_line import Line
from . import interrupts
from .overlap import Claim, Reach
from .placeholders import PLACEHOLDER


class _AsSent(MutableMapping[str, Any]):
    """The namespace, with the values from before later cells bound some of its names."""

    def __init__(self, namespace: dict[str, Any]) -> None:
        self._namespace, self._earlier = namespace, dict[str, list[Any]]()

    def fix(self, name: str) -> None:
        """Each is held twice, so that no changed object stays remote under an outdated name."""
        self._earlier.setdefault(name, [self[name]] * 2 if name in self else [])

    def __getitem__(self, name: str) -> Any:
        if (held := self._earlier.get(name)) is None:
            held = [value] if (value := self._namespace[name]) is not PLACEHOLDER else []
        if not held:
            raise KeyError(name)
        return held[0]

    def __setitem__(self, name: str, value: Any) -> None:
        if name in self._earlier:
            self._earlier[name] = [value] * 2
        else:
            self._namespace[name] = value

    def __delitem__(self, name: str) -> None:
        if name in self._earlier:
            self._earlier[name] = []
        else:
            del self._namespace[name]

    def __iter__(self) -> Iterator[str]:
        return filter(self.__contains__, dict.fromkeys([*self._namespace, *self._earlier]))

    def __len__(self) -> int:
        return sum(1 for _ in self)


@dataclass(eq=False)
class Cell:
    """`work` runs on its thread. `find_claim` is asked again once a cell ahead of it has ended."""

    place: str
    count: int
    title: str
    cell_id: str | None
    find_claim: Callable[[], Claim]
    work: Callable[[Cell], object]
    claim: Claim | None = None
    ahead: list[Cell] = field(default_factory=list)
    began: float | None = None  # its own code
    ended: float | None = None
    error: BaseException | None = None
    traceback: Traceback | None = None  # of that, where it has been shown
    failed: Cell | None = None  # itself, or the one for which it has not run
    line: Line = field(default_factory=Line)
    #: For one that stands for an earlier kernel's. It is called also where that one never runs.
    on_end: Callable[[], object] | None = None

    def __str__(self) -> str:
        return f"[{self.count}]"

    @property
    def only_attaches(self) -> bool:
        """To the user it is the `%offload attach` that waits for it, and no background cell."""
        return bool(self.on_end and not self.began)

    def draw(self, text: str) -> None:
        if notebook.in_kernel():
            self.line.draw(text, text)

    def note_begun(self, when: float | None = None) -> None:
        self.began = when or time.time()
        self.draw(f"Running in the background on {self.place}.")

    def describe(self) -> str:
        if self.failed:
            return (
                "has failed" if self.failed is self else f"did not run, since {self.failed} failed"
            )
        if self.began:
            return f"has run for {describe_duration(time.time() - self.began)}"
        waiting = [str(each) for each in self.ahead if not each.ended]
        return f"waits for cell {waiting[-1]}" if waiting else "waits for its job"


class CellFailed(Exception):
    """The cell that is running has waited for one that failed."""

    def __init__(self, cell: Cell) -> None:
        self.cell = cell


class Background:
    """`cells` has those that have not ended, and those whose error no cell has raised yet."""

    def __init__(self, shell: Any) -> None:
        self._shell, self.cells = shell, list[Cell]()
        self._as_sent: dict[Cell, _AsSent] = {}
        self._threads: dict[Cell, threading.Thread] = {}
        self.on_change: Callable[[Cell], object] = lambda _: None

    def _claim(self, cell: Cell) -> Claim:
        if cell.claim is None:
            reset = AS_SENT.set(self._as_sent.get(cell))
            try:
                cell.claim = cell.find_claim()
            finally:
                AS_SENT.reset(reset)
        return cell.claim

    def _in_the_way(self, reach: Reach, place: str | None) -> dict[Cell, str]:
        reasons = {}
        for cell in list(self.cells):
            is_there = cell.place == place
            if why := f"both run on {place}" if is_there else self._claim(cell).why_wait(reach):
                reasons[cell] = why
        return reasons

    def before_cell(self, find_reach: Callable[[], Reach], place: str | None = None) -> None:
        """For one in the foreground, here or at that place. Raises CellFailed."""
        __tracebackhide__ = True
        while self.cells and (reasons := self._in_the_way(reach := find_reach(), place)):
            last = list(reasons)[-1]
            self.wait(reasons, f"Waiting for background cell {last}, since {reasons[last]}.")
        if self.cells:
            read = set[str]().union(*(self._claim(cell).reach.reads for cell in self.cells))
            for as_sent in self._as_sent.values():
                for name in reach.binds & read:
                    as_sent.fix(name)

    def wait(self, cells: Iterable[Cell], why: str | None) -> None:
        """Raises CellFailed, once for each failure."""
        __tracebackhide__ = True
        cells = list(cells)
        if not _are_over(cells):
            if why:
                say(why)
            try:
                interrupts.wait_until(lambda: _are_over(cells))
            except KeyboardInterrupt:
                raise KeyboardInterrupt(
                    "This cell no longer waits, and has not run. To end those in the background "
                    "too, run %offload cancel."
                ) from None
        self._raise_failure(cells)

    def _raise_failure(self, cells: list[Cell]) -> None:
        __tracebackhide__ = True
        if failed := next((each.failed for each in cells if each.failed), None):
            behind = self._behind(failed)
            interrupts.wait_until(lambda: all(each.ended for each in behind))
            self._drop([failed, *behind])
            also = f" Nor has {names_in_words(map(str, behind))}, behind it." if behind else ""
            if behind or not failed.only_attaches:
                say(f"Background cell {failed} has failed, so this cell has not run.{also}")
            raise CellFailed(failed)

    def _behind(self, first: Cell) -> list[Cell]:
        found = [first]
        for cell in self.cells:
            found += [cell] * any(each in found for each in cell.ahead)
        return found[1:]

    def _drop(self, cells: Iterable[Cell]) -> None:
        gone = set(cells)
        self.cells = [each for each in self.cells if each not in gone]

    def forget_failure(self, cell_id: str | None) -> None:
        """That cell is run again, perhaps mended."""
        for cell in [each for each in self.cells if cell_id and each.cell_id == cell_id]:
            if cell.failed is cell:
                self._drop([cell, *self._behind(cell)])

    def check(self, cell: Cell, reach: Reach) -> None:
        """Find what it has to wait for. Raises CellFailed where one of those has."""
        __tracebackhide__ = True
        readers = (each for each in self.cells if self._claim(each).reach.reads & reach.binds)
        cell.ahead = [*dict.fromkeys([*readers, *self._in_the_way(reach, cell.place)])]
        self._raise_failure(cell.ahead)

    def _note_sent(self, cell: Cell) -> None:
        self.cells.append(cell)
        self._as_sent[cell] = _AsSent(self._shell.user_ns)

    def start(self, cell: Cell) -> None:
        self._note_sent(cell)
        cell.draw(
            f"In the background: it {cell.describe()}." if cell.ahead else "In the background."
        )
        self.on_change(cell)
        context = contextvars.copy_context()  # by which ipykernel places output
        self._threads[cell] = thread = threading.Thread(
            target=context.run, args=(self._live, cell), daemon=True, name="offload"
        )
        thread.start()

    def _live(self, cell: Cell) -> None:
        AS_SENT.set(self._as_sent[cell])
        with contextlib.suppress(KeyboardInterrupt), interrupts.held():
            try:
                interrupts.wait_until(lambda: _are_over(cell.ahead))
                cell.failed = next((each.failed for each in cell.ahead if each.failed), None)
                if cell.failed:
                    say(f"This cell has not run, since cell {cell.failed} failed ahead of it.")
                else:
                    cell.work(cell)
            except BaseException as error:
                cell.error, cell.failed = error, cell
                if cell.traceback is None:
                    self._show(cell, error)
            finally:
                self._end(cell)

    def _show(self, cell: Cell, error: BaseException) -> None:
        name = type(error).__name__
        text = str(error) or ("The cell was cancelled." if name == "KeyboardInterrupt" else "")
        cell.traceback = Traceback(name, text, [f"{name}: {text}"])
        self._shell._showtraceback(type(error), error, cell.traceback.lines)

    def _end(self, cell: Cell) -> None:
        del self._as_sent[cell], self._threads[cell]
        cell.draw("")
        if cell.on_end:
            cell.on_end()
        for each in self.cells:
            if cell in each.ahead and not each.ended:
                each.claim = None
        if not cell.failed:
            self._drop([cell])
        cell.ended = time.time()
        self.on_change(cell)
        if not (cell.failed or cell.only_attaches or notebook.in_kernel()):
            say(f"Background cell {cell} has ended.")

    def as_kept(self, place: str) -> list[kept.Cell]:
        """From any thread: what a later kernel is to know of them."""
        found = []
        for cell in [each for each in self.cells if each.place == place and not each.on_end]:
            names, shown = sorted(claim.names if (claim := cell.claim) else ()), cell.traceback
            error = [shown.name, shown.text] if shown and cell.failed is cell else []
            found.append(kept.Cell(cell.count, cell.title, names, cell.began, error))
        return found

    def interrupt(self, place: str | None = None) -> list[Cell]:
        """From any thread. Returns those that had not ended."""
        found = {cell: t for cell, t in [*self._threads.items()] if place in (None, cell.place)}
        for thread in reversed(found.values()):  # or the next would begin
            interrupts.put_off(thread)
        return list(found)

    def cancel(self) -> None:
        """What they have done is kept, and their errors are not raised again."""
        cells = self.interrupt()
        while not all(each.ended for each in cells):
            try:
                interrupts.wait_until(lambda: all(each.ended for each in cells))
            except KeyboardInterrupt:  # it goes to them, as to a cell that does not stop
                self.interrupt()
        self._drop(self.cells)
        say(
            f"Cancelled: {names_in_words(map(str, cells))}."
            if cells
            else "No cell is in the background."
        )


def _are_over(cells: list[Cell]) -> bool:
    return all(each.ended for each in cells) or any(each.failed and each.ended for each in cells)
