"""Random starts, scales, stops, cells, releases, preemptions and kills on real Slurm.

    python benchmarks/chaos.py [--seed 1] [--events 100]

Nothing may leak, and no result may be wrong or hang. The seed fixes the events and their order.
What each one hits also depends on timing.
"""

import argparse
import collections
import contextlib
import json
import os
import random
import re
import sys
import time

import psutil
from common import Jupyter, live, site, wait_for

import dask_offload
from dask_offload.manager.record import Record
from support.kernel import Kernel

CLUSTERS = {
    "cpu": {"kind": "slurm"},
    "gpu": {"kind": "slurm", "gpu_type": "a100", "qos": "lion", "pools": {"load": {}}},
    "here": {"kind": "local"},
}
PATIENCE = 90
NAMED_ERROR = re.compile(
    "^OffloadError|^NameError: data, from|TaskKilled|gave up, because", re.MULTILINE
)


# `data` is large enough to stay in the remote kernel, and holds the notebook's own `log`.
FIRST_CELL = """%load_ext dask_offload
%config Offload.home_limit = "1 MiB"
import time, numpy as np
log = []
"""
CELL = """
if "data" not in globals():
    data = [np.full(2**18, len(log)), log]
data[0] += 1
time.sleep(1)
data[1].append(int(data[0][-1]))
"""


def pools_of(name):
    return ["main", *CLUSTERS[name].get("pools", ())]


def one_pool(name, pick):
    """By a later digit than those that an event goes by."""
    return pools_of(name)[int(pick * 1000) % len(pools_of(name))]


class Notebook:
    """Runs one cell at a time, for events to hit. Each that succeeds adds the next number."""

    def __init__(self, jupyter, chaos):
        self._kernel, self._tally, self._cell = Kernel(jupyter, path=""), chaos.tally, None
        self._kernel.run(FIRST_CELL)
        self.process = psutil.Process(int(self._kernel.run("import os; print(os.getpid())")))
        self._successes = 0

    def end(self):
        self._kernel.client.stop_channels()
        with contextlib.suppress(psutil.Error):
            self.process.kill()

    def begin(self, magic):
        if self._cell is None:
            self._cell = self._kernel.start(magic + CELL)

    def collect(self, finally_=False):
        cell = self._cell
        if cell and finally_:
            try:
                cell.finish()
            except AssertionError:
                self._tally["hung results"] += 1
        if not (cell and cell.has_ended):
            return
        self._cell = None
        self._successes += not cell.error
        is_right = self._kernel.run("print(log)") == str([*range(1, self._successes + 1)])
        is_named = NAMED_ERROR.search(cell.error or "")
        if not is_right or (cell.error and not is_named):
            self._tally["wrong results"] += 1
            print(cell.error, file=sys.stderr)
        self._tally["cells that failed, saying why" if cell.error else "right cells"] += 1
        if "was lost" in (cell.error or ""):
            self._kernel.run("del data")


class Chaos:
    """Each event is a method that takes a cluster's name and a number from 0 to 1."""

    def __init__(self, jupyter, slurm):
        self.jupyter, self.slurm = jupyter, slurm
        self.tally = collections.Counter()
        self.notebook = Notebook(jupyter, self)
        self.clients, self.awaited = {}, []

    def request(self, method, route, body=None):
        status = self.jupyter.request(method, route, body).status_code
        self.tally["server errors"] += status >= 500

    def start(self, name, pick):
        self.request("POST", f"clusters/{name}/start")

    def stop(self, name, pick):
        self.request("POST", f"clusters/{name}/stop")

    def scale(self, name, pick, pool=None):
        jobs = int(pick * 6)
        scaling = (
            {"mode": "fixed", "jobs": jobs} if jobs < 3 else {"mode": "adaptive", "maximum": 2}
        )
        field = f"pools.{pool or one_pool(name, pick)}.scaling"
        self.request("PATCH", f"clusters/{name}", {field: scaling})

    def compute(self, name, pick):
        """Leaves work running, for later events to hit. A task in the wrong pool spoils the sum."""
        has_pools = "pools" in CLUSTERS[name]

        def is_in(pool):
            return not has_pools or os.environ["DASK_OFFLOAD_POOL"] == pool

        def square(number):
            time.sleep(0.5)
            return number * number if is_in("load") else -1

        def add_up(squares):
            return sum(squares) if is_in("main") else -1

        size = 2 + int(pick * 20)
        with contextlib.suppress(dask_offload.OffloadError):
            if name not in self.clients or self.clients[name].status != "running":
                self.clients[name] = dask_offload.connect(name, set_as_default=False)
            client = self.clients[name]
            squares = client.map(square, range(size), pure=False)
            future = client.submit(add_up, squares, resources={"GPU": 1} if has_pools else None)
            self.awaited.append((future, sum(number * number for number in range(size))))

    def cancel_from_outside(self, name, pick):
        if jobs := self.slurm.jobs():
            with contextlib.suppress(Exception):  # it may have ended meanwhile
                self.slurm.run("scancel", jobs[int(pick * len(jobs))].id)

    def offload(self, name, pick):
        """A cluster that is scaled to no jobs would keep the cell waiting."""
        pool, resolved = one_pool(name, pick), self.jupyter.get(name)["resolved"]
        if resolved["pools"].get(pool, resolved)["scaling"].get("jobs") == 0:
            self.scale(name, 0.9, pool)
        self.notebook.begin(f"%%offload {name} --pool {pool}")

    def release(self, name, pick):
        jobs = live(self.jupyter.get(name))
        job = f"/jobs/{jobs[0]['id']}" if jobs and pick < 0.5 else ""
        self.request("POST", f"clusters/{name}{job}/release")

    def preempt(self, name, pick):
        if jobs := [job for job in self.slurm.jobs() if job.state == "RUNNING"]:
            with contextlib.suppress(Exception):  # it may have ended meanwhile
                self.slurm.preempt(jobs[int(pick * len(jobs))].id)

    def kill_jupyter(self, name, pick):
        """Its kernels end with it."""
        self.jupyter.crash()
        self.notebook.end()
        self.jupyter.start()
        self.notebook = Notebook(self.jupyter, self)

    def kill_scheduler(self, name, pick):
        self._kill(name, "scheduler", 0)

    def kill_worker(self, name, pick):
        """A launcher, a nanny or a worker."""
        self._kill(name, "job", pick)

    def _kill(self, name, role, pick):
        with contextlib.suppress(psutil.Error):
            found = [p for p in self.jupyter.cluster_processes(name) if role in p.cmdline()]
            if found:
                found[int(pick * len(found))].kill()
                self.tally[f"{role} processes killed"] += 1

    def collect(self, finally_=False):
        """A stop or a dead scheduler may lose work, but no result may be wrong or hang."""
        self.notebook.collect(finally_)
        for future, expected in list(self.awaited):
            if future.done() or finally_:
                self.awaited.remove((future, expected))
                try:
                    right = future.result(timeout=PATIENCE) == expected
                    self.tally["right results" if right else "wrong results"] += 1
                except TimeoutError:
                    self.tally["hung results"] += 1
                except Exception:
                    self.tally["results lost with their cluster"] += 1


EVENTS = {
    Chaos.start: 3,
    Chaos.stop: 1,
    Chaos.scale: 4,
    Chaos.cancel_from_outside: 2,
    Chaos.offload: 8,
    Chaos.release: 3,
    Chaos.preempt: 1,
    Chaos.kill_jupyter: 0.5,
    Chaos.kill_scheduler: 1,
    Chaos.kill_worker: 3,
}
MUST_BE_ZERO = (
    *("leaked jobs", "leaked processes", "leaked files", "wrong results", "hung results"),
    *("unreadable records", "server errors"),
)


def run(seed, events):
    chance = random.Random(seed)
    with site() as (slurm, home), Jupyter(home) as jupyter:
        chaos = Chaos(jupyter, slurm)
        for name, fields in CLUSTERS.items():
            jupyter.create(name, jobs=1, **fields)
        for number in range(events):
            (event,) = chance.choices(list(EVENTS), list(EVENTS.values()))
            name = chance.choice(list(CLUSTERS))
            print(f"{number + 1:3} {event.__name__} {name}", file=sys.stderr)
            if chance.random() < 0.4:
                chaos.compute(name, chance.random())
            time.sleep(chance.choice([0, 0.3, 1, 3]))
            event(chaos, name, chance.random())
            chaos.collect()

        for name in CLUSTERS:
            for pool in pools_of(name):
                chaos.scale(name, 0.2, pool)
            chaos.compute(name, 0.1)
        chaos.collect(finally_=True)
        for name in CLUSTERS:
            chaos.stop(name, 0)
        with contextlib.suppress(AssertionError):
            wait_for(lambda: not (slurm.jobs() or jupyter.cluster_processes()), "the end", PATIENCE)
        chaos.tally["leaked jobs"] = len(slurm.jobs())
        chaos.tally["leaked processes"] = len(jupyter.cluster_processes())
        chaos.notebook.end()
        store = jupyter.folder("cpu").parents[1] / "store"
        with contextlib.suppress(AssertionError):
            wait_for(lambda: not list(store.glob("*")), "the store to be swept", PATIENCE)
        chaos.tally["leaked files"] = len(list(store.rglob("*")))
        chaos.tally["server errors"] += jupyter.log().count("Traceback")
        for name in CLUSTERS:
            try:
                Record.model_validate(jupyter.record(name))
            except ValueError:
                chaos.tally["unreadable records"] += 1
        if chaos.tally["server errors"]:
            print(jupyter.log(), file=sys.stderr)
    return {**dict.fromkeys(MUST_BE_ZERO, 0), **chaos.tally}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--events", type=int, default=100)
    tally = run(**vars(parser.parse_args()))
    print(json.dumps(tally, indent=1))
    sys.exit(any(tally[key] for key in MUST_BE_ZERO))
