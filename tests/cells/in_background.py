"""A notebook whose background cells run as late as they may: once a later cell has to wait.

So each cell that goes ahead of one really does, and a wait that is missing changes the result.
"""

import contextvars
import types

from two_sides import Notebook, as_main

from dask_offload.client.cells import overlap
from dask_offload.client.cells.background import Background, Cell
from dask_offload.client.cells.reads import wanted_by


class _Lazy(Background):
    """With no threads."""

    def start(self, cell):
        self._note_sent(cell)
        self._threads[cell] = None

    def wait(self, cells, why):
        for cell in (each for each in list(cells) if not each.ended):  # as its turn comes
            self.wait(cell.ahead, why)
            contextvars.copy_context().run(self._live, cell)
            if cell.error:
                raise cell.error


class BackgroundNotebook(Notebook):
    """`waited` has, for each cell in the foreground, whether it had to."""

    def __init__(self, *args):
        super().__init__(*args)
        self._shell = types.SimpleNamespace(user_ns=self.namespace, transform_cell=str)
        self._shell._showtraceback = lambda *_: None
        self._background, self.waited = _Lazy(self._shell), []

    def _reach(self, source):
        with as_main(self._home):
            return overlap.reach_of(source, wanted_by(source), [self.local_end], self._shell)

    def _claim(self, source):
        with as_main(self._home):
            found = self.local_end.gather(wanted_by(source))
            claim = overlap.Claim(self._reach(source), found)
        found.walk.let_go()
        return claim

    def send_off(self, source, on_printed=lambda _: None):
        def work(_):
            on_printed(self.offload(source))

        cell = Cell("there", 0, "", None, lambda: self._claim(source), work)
        self._background.check(cell, self._reach(source))
        cell.claim = self._claim(source)
        self._background.start(cell)

    def run(self, source, place=None):
        before = list(self._background.cells)
        self._background.before_cell(lambda: self._reach(source), place)
        self.waited.append(self._background.cells != before)
        return self.offload(source) if place else self.here(source)

    def wait(self):
        self._background.wait(self._background.cells, None)

    def play(self, cells, offloaded, between=None, behind=()):
        printed = {}
        for place, cell in enumerate(cells):
            if place in behind:
                self.send_off(cell, lambda text, place=place: printed.update({place: text}))
            else:
                printed[place] = self.run(cell, "there" if place in offloaded else None)
            if step := (between or {}).get(place):
                getattr(self, step)()
        self.wait()
        return [printed[place] for place in range(len(cells))]
