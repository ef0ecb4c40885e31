"""One site of the chaos run: its clusters, notebooks and graphs, and the watch on all of them."""

import collections
import contextlib
import itertools
import math
import os
import re
import sys
import time
import uuid

from chaos_cells import Place
from chaos_notebook import Notebook
from chaos_oracle import Fault, History
from common import live

import dask_offload
from dask_offload.manager.record import Record
from support.kernel import Kernel

# The QoS allows one GPU at a time, so a job of `gpu` gets no successor before its walltime.
CLUSTERS = {
    "cpu": {"kind": "slurm"},
    "gpu": {
        "kind": "slurm",
        "gpu_type": "a100",
        "qos": "lion",
        "walltime": "1m",
        "pools": {"load": {}},
    },
    "here": {"kind": "local"},
}
PLACES = [
    Place(name, pool) for name in CLUSTERS for pool in ("main", *CLUSTERS[name].get("pools", ()))
]
SHORT_OF_TIME = Place("gpu", "main")
ON_DEMAND = {"mode": "adaptive", "maximum": 1}
STORE_BYTES = 2**28
_TICK_SECONDS = 0.01
_SHOWN_EVENTS = 30


def settings(home):
    return {"store_directory": str(home / "store"), "store_limit": f"{STORE_BYTES >> 20} MiB"}


class Site:
    """`patience` is the seconds after which a wait counts as a hang."""

    def __init__(self, jupyter, slurm, seed, patience):
        self.jupyter, self.slurm, self._seed, self._patience = jupyter, slurm, seed, patience
        self.history = History(SHORT_OF_TIME)
        self.faults, self.outcomes = collections.Counter(), collections.Counter()
        self.event_number = 0
        self._began, self._events = time.time(), collections.deque(maxlen=_SHOWN_EVENTS)
        self._store = jupyter.home / "store"
        self._store.mkdir(mode=0o700)
        self._filler, self._empties_at = self._store / f"variables-{uuid.uuid4().hex}", math.inf
        self._clients, self._graphs, self._helped_at = {}, [], 0
        self._numbers, self._closed = itertools.count(1), []
        self._must_end = []  # the remote kernels of notebooks that are gone, and since when
        for name, fields in CLUSTERS.items():
            jupyter.create(name, jobs=1, release_after="20s", **fields)
        self.notebooks = [self._open(), self._open()]

    def _open(self):
        trace = self.jupyter.home / f"notebook-{next(self._numbers)}.jsonl"
        return Notebook(self.jupyter, self.history, trace)

    def replace(self, notebook):
        """For one that has ended."""
        self._closed.append(notebook)
        self._must_end += [(time.time(), each) for each in notebook.remote_kernels()]
        self.notebooks[self.notebooks.index(notebook)] = self._open()

    def attach(self, notebook, cell, *, at_once):
        """Its kernel has been killed under that cell. Else it waits for the remote ones to end."""
        if not at_once and not self.wait(lambda: not notebook.remote_kernels(), self._patience):
            self.report(Fault("held jobs", notebook.remote_kernels()), notebook)
        try:
            if notebook.attach(cell):
                moment = "at once" if at_once else "once the remote kernel had ended"
                self.outcomes[f"attached: {moment}"] += 1
                return
            self.outcomes["attached: to a cell that was cut short"] += 1
        except Fault as fault:
            self.report(fault, notebook)
        notebook.close()
        self.replace(notebook)

    def _clock(self, at):
        return "now" if at is None else f"{at - self._began:.3f}"

    def log(self, text):
        self._events.append(f"{self._clock(time.time())} event {self.event_number}: {text}")

    def report(self, fault, notebook=None):
        self.faults[fault.kind] += 1
        lines = [f"===== FAULT, seed {self._seed}, event {self.event_number}: {fault}"]
        lines += notebook.describe(self._clock) if notebook else []
        lines += ["--- events", *self._events, f"--- clusters at {self._clock(time.time())}"]
        for cluster in map(self.jupyter.get, CLUSTERS):
            lines.append(f"{cluster['name']}: {cluster['state']}. {cluster['message']}")
            lines += [f"  {job['id']} {job['pool']}: {job['explanation']}" for job in live(cluster)]
        print("\n".join(lines), file=sys.stderr, flush=True)

    def request(self, method, route, body=None):
        response = self.jupyter.request(method, f"clusters/{route}", body)
        now, cluster = time.time(), route.partition("/")[0]
        is_down = any(blow.job is None for blow in self.history.between(now, now, cluster))
        if response.status_code == 500 or (response.status_code > 500 and not is_down):
            self.report(Fault("server errors", f"{method} {route}: {response.text}"))

    def change(self, place, **fields):
        body = {f"pools.{place.pool}.{name}": value for name, value in fields.items()}
        self.request("PATCH", place.cluster, body)

    def stop(self, cluster):
        self.history.strike(cluster, is_crash=False)
        self.request("POST", f"{cluster}/stop")

    def fill_store(self, seconds):
        """With one sparse file, as if another notebook had saved it."""
        if not self._filler.exists():
            self._filler.mkdir(mode=0o700)
            with (self._filler / "value").open("wb") as file:
                file.truncate(STORE_BYTES)
        self._empties_at = time.time() + seconds

    def _empty_store(self):
        if self._filler.exists():
            self._empties_at = math.inf
            (self._filler / "value").unlink()
            self._filler.rmdir()
            self.log("the store is empty again")

    def compute(self, name, size):
        """Leaves work running, for later events to hit. A task in the wrong pool spoils the sum."""
        has_pools = "pools" in CLUSTERS[name]

        def is_in(pool):
            return not has_pools or os.environ["DASK_OFFLOAD_POOL"] == pool

        def square(number):
            time.sleep(0.1)
            return number * number if is_in("load") else -1

        def add_up(squares):
            return sum(squares) if is_in("main") else -1

        with contextlib.suppress(dask_offload.OffloadError):
            if name not in self._clients or self._clients[name].status != "running":
                self._clients[name] = dask_offload.connect(name, set_as_default=False)
            client = self._clients[name]
            squares = client.map(square, range(size), pure=False)
            future = client.submit(add_up, squares, resources={"GPU": 1} if has_pools else None)
            self._graphs.append((future, sum(number * number for number in range(size))))

    def _collect_graphs(self, *, finally_=False):
        """A stop or a dead scheduler may lose one, but none may be wrong or hang."""
        for future, expected in list(self._graphs):
            if future.done() or finally_:
                self._graphs.remove((future, expected))
                try:
                    total = future.result(timeout=self._patience)
                except TimeoutError:
                    self.report(Fault("hangs", f"the graph of {future.key} gives no result"))
                except Exception:
                    self.outcomes["graphs: lost with their cluster"] += 1
                else:
                    self.outcomes["graphs: right"] += total == expected
                    if total != expected:
                        self.report(Fault("wrong results", f"a graph gave {total}, not {expected}"))

    def wait(self, condition, seconds=math.inf):
        """Returns its last value. All is watched meanwhile."""
        deadline = time.monotonic() + seconds
        while True:
            self._watch()
            if (value := condition()) or time.monotonic() > deadline:
                return value
            time.sleep(_TICK_SECONDS)

    def _watch(self):
        if time.time() > self._empties_at:
            self._empty_store()
        for notebook in list(self.notebooks):
            try:
                self.outcomes.update(f"cells: {ending}" for ending in notebook.endings())
                self._mind_wait(notebook)
            except Fault as fault:
                self._recover(fault, notebook)
        self._collect_graphs()
        while self._must_end and time.time() > self._must_end[0][0] + self._patience:
            if (process := self._must_end.pop(0)[1]).is_running():
                self.report(Fault("held jobs", f"{process} has outlived its notebook"))

    def _mind_wait(self, notebook):
        cell = notebook.current
        if cell and cell.place and not cell.notes and notebook.silence > 1:
            if any(self._is_running_in(other, cell.place) for other in self.notebooks):
                notebook.excuse_wait()
            elif time.time() > self._helped_at + 1:
                self._helped_at = time.time()
                self._allow_jobs(cell.place)
        if notebook.silence > self._patience:
            raise Fault("hangs", f"cell {cell.number} does not answer")

    def _is_running_in(self, notebook, place):
        cell = notebook.current
        return cell and cell.place == place and cell.notes and notebook.silence < 0

    def _allow_jobs(self, place):
        """As its user would: scale a pool that has no jobs, or pauses after losing some."""
        cluster = self.jupyter.get(place.cluster)
        scaling = cluster["resolved"]["pools"].get(place.pool, cluster["resolved"])["scaling"]
        is_pausing = "Trying again in" in cluster["message"]
        for each in PLACES if is_pausing else [place] * (scaling.get("jobs") == 0):
            if each.cluster == place.cluster:
                self.log(f"scale {each}, since a cell waits")
                self.change(each, scaling=ON_DEMAND)

    def _recover(self, fault, notebook):
        self.report(fault, notebook)
        place = fault.kind == "hangs" and notebook.current.place
        notebook.kill()
        if place:
            self.log(f"stop {place.cluster}, which may be stuck")
            self.history.strike(place.cluster, is_crash=True)
            self.stop(place.cluster)
        self.replace(notebook)

    def _is_quiet(self):
        return not any(notebook.pending for notebook in self.notebooks)

    def finish(self):
        """Read every variable and result, and see that nothing is left."""
        self.log("the end")
        self._empty_store()
        self.wait(self._is_quiet)
        for notebook in self.notebooks:
            notebook.send(notebook.author.status(), *notebook.author.audit())
        for place in PLACES:
            self.change(place, scaling=ON_DEMAND, release_after="1s")
        for name in CLUSTERS:
            self.compute(name, 3)
        self.wait(self._is_quiet)
        self._collect_graphs(finally_=True)
        for notebook in self.notebooks:
            notebook.close()
        self._closed, self.notebooks = self._closed + self.notebooks, []
        for client in self._clients.values():
            client.close()

        self._expect_none("leaked jobs", self._jobs)  # with no Stop to help
        self._expect_none("leaked processes", self._remote_kernels)
        for name in CLUSTERS:
            self.stop(name)
        self._expect_none("leaked jobs", self.slurm.jobs)
        self._expect_none("leaked processes", self.jupyter.cluster_processes)
        self._forget()
        self._expect_none("leaked files", self._stored_files, 90)
        self._check_records()

    def _forget(self):
        """What is kept for the notebooks' next kernels."""
        with Kernel(self.jupyter) as kernel:
            kernel.run("%load_ext dask_offload")
            for notebook in self._closed:
                error = kernel.start(f"%offload forget --from {notebook.name}.ipynb").finish().error
                if error and "Nothing is kept" not in error:
                    self.report(Fault("unexplained errors", error))

    def _stored_files(self):
        """But for the marks of a dead owner, which have no data and go at a later sweep."""
        marks = ("owner.json", "kept.gone", "kept.dead-")
        return [path for path in self._store.glob("*/*") if not path.name.startswith(marks)]

    def _jobs(self):
        return self.slurm.jobs() + [job["id"] for job in live(self.jupyter.get("here"))]

    def _remote_kernels(self):
        return [process for notebook in self._closed for process in notebook.remote_kernels()]

    def _expect_none(self, kind, find, seconds=0):
        deadline = time.monotonic() + max(seconds, self._patience)
        while (found := find()) and time.monotonic() < deadline:
            time.sleep(0.5)
        if found:
            self.report(Fault(kind, found))

    def _check_records(self):
        for notebook in self._closed:
            try:
                notebook.read_trace()
            except Fault as fault:
                self.report(fault, notebook)
        # Kernels write there too, and ipykernel has errors of its own when it is closed mid-cell.
        for frames in re.findall(r"Traceback .*\n(?: .*\n)*.*", self.jupyter.log()):
            if "dask_offload/" in frames or "ipykernel/" not in frames:
                self.report(Fault("server errors", frames))
        for name in CLUSTERS:
            try:
                Record.model_validate(self.jupyter.record(name))
            except ValueError as error:
                self.report(Fault("unreadable records", error))
