"""A cluster's runs with no server and no cluster: the book, and a launcher's part played here."""

import logging
import os
import threading

from dask_offload.manager.context import ServerContext
from dask_offload.manager.runs import RunBook
from dask_offload.manager.store import Store
from dask_offload.model.settings import Settings
from dask_offload.model.spec import Fixed
from dask_offload.runtime.protocol.jobs import StartRun
from dask_offload.runtime.runs import run_host
from dask_offload.runtime.runs.journal import Journal
from dask_offload.runtime.runs.metric_parser import Parser
from support.records import new_record


class Bench:
    """`root` is Jupyter's, and `folder` the cluster's."""

    def __init__(self, home, **settings):
        self.root, self._store = home / "root", Store(home / "state")
        self.folder = self._store.folder("a")
        for folder in (self.root, self.folder):
            folder.mkdir(parents=True, exist_ok=True)
        self.record = new_record(Fixed(jobs=1))
        self.record.start.logs = str(self.folder / "logs")
        self.journal = Journal(self.folder / "runs.jsonl")
        self.restart(**settings)

    def restart(self, **settings):
        log = logging.getLogger("test")
        context = ServerContext("here", "", self.root, Settings(**settings), self._store, None, log)
        self.book = RunBook(context, "a")

    def write(self, name, text=""):
        path = self.root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
        return path

    def stage(self, *command, **fields):
        return self.book.stage(self.record, {"command": list(command) or None, **fields})[0]

    def get(self, run):
        return self.book.get(self.record, run.id)

    def begin(self, run):
        def starting(runs):
            attempts = runs[int(run.id)].attempts + 1
            return {int(run.id): {"state": "running", "attempts": attempts, "job": "7"}}

        return self.journal.change(starting)[int(run.id)]

    def end(self, run, *outcome):
        self.journal.change(lambda runs: {int(run.id): runs[int(run.id)].ending(*outcome)})
        return self.get(run)

    def attempt(self, run, text, *outcome):
        """An attempt that only printed that, and of which no launcher has read anything."""
        stored = self.begin(run)
        stored.log.parent.mkdir(parents=True, exist_ok=True)
        with stored.log.open("a") as log:
            log.write(text)
        return self.end(run, *outcome or (0, None))

    def carry_out(self, run, notice=None):
        """Really run it. Returns the run as it then is, and its log."""
        stored = self.begin(run)
        end = run_host._carry_out(
            stored, StartRun("", 0, [], notice), os.environ, threading.Event()
        )
        outcome = (end.exit_code, None, end.fault, end.signalled)
        return self.end(run, *outcome), stored.log.read_text()


def found(text, pattern=None):
    """The last value of each metric in that output."""
    last = {}
    for line in Parser(pattern).read(text):
        last = {line.renamed.get(name, name): value for name, value in last.items()} | line.metrics
    return last


def curves(bench, text):
    """The last values and the curves of a run that printed that."""
    run = bench.attempt(bench.stage("train"), text)
    series = bench.book.metrics(bench.record, run.id).series
    return run.metrics, {name: (each.by, each.x, each.y) for name, each in series.items()}
