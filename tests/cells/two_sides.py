"""A notebook and its remote kernel in one process, with only pickles between them."""

import builtins
import contextlib
import io
import pickle
import sys
import types

from dask_offload.client.cells.reads import wanted_by
from dask_offload.runtime.cells.sync.form import Side
from dask_offload.runtime.cells.sync.local_end import LocalEnd
from dask_offload.runtime.cells.sync.messages import Trouble
from dask_offload.runtime.cells.sync.names import Uses, Wanted
from dask_offload.runtime.cells.sync.object_table import each_chunk
from dask_offload.runtime.cells.sync.remote_end import RemoteEnd


@contextlib.contextmanager
def as_main(module):
    real, sys.modules["__main__"] = sys.modules["__main__"], module
    try:
        yield vars(module)
    finally:
        sys.modules["__main__"] = real


def new_main(side="home"):
    module = types.ModuleType("__main__")
    module.__builtins__, module.__side__ = vars(builtins), side  # no such name travels
    return module


class Notebook:
    def __init__(self, limit=256 * 2**20):
        self._home, self._limit = new_main(), limit
        self.namespace = vars(self._home)
        # In one process, cloudpickle would hand back the very class that it was given.
        self.local_end = LocalEnd(Side(self.namespace, private_classes=True))
        self.store = {}
        self.notes = []
        self.sent = self.received = 0
        self._start_kernel()

    def _start_kernel(self):
        self._there = new_main("there")
        self.remote = vars(self._there)
        self.remote_end = RemoteEnd(
            Side(self.remote, private_classes=True), lambda s: iter(self.store[s])
        )

    def save(self):
        with as_main(self._there):
            for stamp, names in self.remote_end.unsaved().items():
                picture = self.remote_end.picture(names)
                self.store[stamp] = list(map(bytes, picture.pieces()))
                self.remote_end.held.saved[stamp] = picture.digest()

    def change_jobs(self):
        self.save()
        self.local_end.start_over()
        self._start_kernel()

    def _carry(self, message):
        data = pickle.dumps(message)
        return pickle.loads(data), len(data) + message.shipment.size

    def _exchange(self, wanted, source):
        while True:
            with as_main(self._home):
                outgoing = self.local_end.prepare(wanted)
            outgoing.request.limit = self._limit
            request, self.sent = self._carry(outgoing.request)
            with as_main(self._there):
                trouble = self._load_request(request, outgoing.chunks)
            if trouble is None:
                break
            self.local_end.withdraw(outgoing, trouble, wanted)
        self.local_end.started(outgoing)
        with as_main(self._there):
            printed = _run(source, self.remote)
            survey = self.remote_end.survey()
        if (outcome := self._take_answer(outgoing, survey)) is None:
            with as_main(self._there):
                survey = self.remote_end.survey_declined()
            outcome = self._take_answer(outgoing, survey)
        self.notes += outgoing.notes + outcome.notes
        self.remote_end.commit(survey)
        return f"OffloadError: {outcome.failure}" if outcome.failure else printed

    def _take_answer(self, outgoing, survey):
        answer, self.received = self._carry(survey.answer)
        with as_main(self._home):
            loader = self.local_end.receive(outgoing, answer)
            for token, chunk, data in each_chunk(survey.chunks):
                loader.take(token, chunk, bytes(data))
            outcome = self.local_end.apply(outgoing, answer, loader)
            if outcome and outcome.unloadable:
                kept = survey.keep(list(outcome.unloadable), outcome.unloaded)
                self.local_end.note_away(kept, loader, None)
        return outcome

    def _load_request(self, request, chunks):
        loader = self.remote_end.receive(request)
        if isinstance(loader, Trouble):
            return loader
        for token, chunk, data in each_chunk(chunks):
            loader.take(token, chunk, bytes(data))
        return self.remote_end.begin(loader)

    def _tidy(self):
        if tidy := self.local_end.tidy():
            self.remote_end.tidy(tidy)

    def offload(self, source, **options):
        """What the cell prints, and the name of its error if it raises."""
        wanted = wanted_by(source)
        vars(wanted).update(options)
        printed = self._exchange(wanted, source)
        self._tidy()
        return printed

    def here(self, source):
        wanted = wanted_by(source)
        away, needed = self.local_end.away, self.local_end.away_among(wanted.uses)
        if loaded := [name for name in needed if away[name].is_loaded]:
            self._exchange(Wanted(Uses(set(loaded)), bring=loaded, is_fetch=True), "")
        with as_main(self._home):
            for name in needed:
                if name in away and not away[name].is_loaded:
                    self.local_end.restore(name, iter(self.store[away[name].remote.stamp]))
        only_deleted = wanted.only_deleted & self.local_end.away.keys()
        self.namespace.update(dict.fromkeys(only_deleted))
        self.local_end.drop(only_deleted)
        with as_main(self._home):
            printed = _run(source, self.namespace)
        self._tidy()
        return printed

    def play(self, cells, offloaded, between=None):
        """`between` has, by a cell's place, `save` or `change_jobs` for after it."""
        printed = []
        for place, cell in enumerate(cells):
            printed.append((self.offload if place in offloaded else self.here)(cell))
            if step := (between or {}).get(place):
                getattr(self, step)()
        return printed


def _run(source, namespace):
    with contextlib.redirect_stdout(io.StringIO()) as printed:
        try:
            exec(source, namespace)
        except Exception as error:
            print(f"{type(error).__name__}: {error}")
    return printed.getvalue().strip()
