"""A notebook whose kernel dies under an offloaded cell, and the next one, which attaches."""

import contextlib
import math
import types
import uuid
from pathlib import Path

from two_sides import Notebook, as_main

from dask_offload.client.cells.carrying import Carrying
from dask_offload.client.cells.inventory import Inventory
from dask_offload.client.cells.left_behind import Brought, LeftBehind
from dask_offload.client.cells.predecessors import Predecessor
from dask_offload.runtime.protocol.store import Place
from dask_offload.runtime.store import kept, owners


class _Died(Exception):
    pass


class KeptNotebook(Notebook):
    """It writes its inventory only when it is told to. `folder` is its own in the store."""

    has_lull = True  # while the cell runs under which it dies
    is_in_background = False  # that cell

    def __init__(self, store, limit=256 * 2**20):
        super().__init__(limit, [Place(str(store), 2**40)])
        self.folder = Path(self._places[0].folder)
        self._inventory = Inventory(self.local_end, self._absent, lambda: self._link)
        self._inventory.write_soon = lambda: None
        self._is_dying = False

    def _start_kernel(self, *args):
        super()._start_kernel(*args)
        self._link.instance = self._kernel._alone.inventory.instance = uuid.uuid4().hex

    def _come_back(self, exchange, monitor):
        if self._is_dying:
            self._inventory.note_cell(7)
            if self.is_in_background:
                self._inventory.cells = lambda: [kept.Cell(7, "", [], began=1.0)]
                self._inventory.write_news(None)
            if self.has_lull:
                self._inventory._write_all(lambda: False)
            raise _Died
        super()._come_back(exchange, monitor)

    def keep(self, *names):
        """As if a background cell had bound them."""
        self._inventory.keep(names, None)
        with as_main(self._home):
            self._inventory.write_news(None, math.inf)

    def begin_local_cell(self, most):
        with as_main(self._home):
            self._inventory.write_news(8, most)

    def die_under(self, source):
        """The remote kernel keeps what that cell has done."""
        self._is_dying = True
        with contextlib.suppress(_Died):
            self.offload(source)
        with as_main(self._kernel.main):
            self._kernel._alone.keep(dict)

    def attach(self, folder):
        """Returns what it says."""
        left = LeftBehind(Predecessor("", [Place(str(folder), 2**40)], owners.read(folder), 0))
        parts = {"local_end": self.local_end, "absent": self._absent, "inventory": self._inventory}
        with as_main(self._home):
            left.bring(types.SimpleNamespace(**parts, carrying=Carrying()), (), Brought())
        return "\n".join(left.report())
