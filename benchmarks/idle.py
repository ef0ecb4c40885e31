"""How much of a held GPU's time is idle in a working day, and what giving it back costs the user.

    python benchmarks/idle.py [--minutes 20]

It measures on real Slurm what starting, saving and restoring 400 MiB take. With those costs it
replays days of 200 cells through the product's own plan. `--minutes` then lives the beginning of
one such day for real.
"""

import argparse
import dataclasses
import math
import os
import random
import statistics
import sys
import time

from common import Jupyter, live, site, spread
from timed_kernel import TimedKernel

from dask_offload.batch.jobs import NewJob
from dask_offload.manager import transitions
from dask_offload.manager.plan import plan
from dask_offload.manager.record import Record
from dask_offload.runtime.protocol.server import JobReport, KernelReport, Report

OURS = "%%offload gpu\n"
DAYS = 20
SAVE_DELAY = 3  # after a cell, before the remote kernel begins to save


@dataclasses.dataclass
class Costs:
    worker: float  # from a submission to a worker, where the queue is empty
    kernel: float  # from then until a cell runs, with its variables restored
    save: float
    end: float  # from the order to give a job back until it has gone


def day(seed):
    """Each cell's seconds of work, and of the pause after it. Half the pauses are in a burst."""
    chance = random.Random(seed)
    for _ in range(200):
        if chance.random() < 0.5:
            pause = 10 * chance.random()
        else:
            pause = min(3600, 300 * math.exp(chance.gauss(0, 1)))
        yield 45 * math.exp(chance.gauss(0, 1.3)), pause


class Replay:
    """One cluster's record, fed the reports that its scheduler would send."""

    def __init__(self, record, costs, queue):
        self.record, self.costs, self.queue = Record.model_validate(record), costs, queue
        self.record.start.jobs, self.record.start.queue_wait = [], 0
        self.now = self.held = self.busy = self.waited = self.last_work = 0

    def wants(self, demand):
        start, jobs = self.record.start, self.record.start.live_jobs
        is_recent = self.now - self.last_work < self.record.resolved.release_after
        report = Report(
            address="",
            demand=demand,
            recent_demand=int(demand or is_recent),
            jobs={job.id: JobReport(workers=1, tasks=demand) for job in jobs},
            kernels=[KernelReport("", job.id, start_seconds=self.costs.kernel) for job in jobs],
        )
        transitions.note_report(self.record, report, self.now)
        start.report = report
        return plan(self.record, self.now)

    def cell(self, work, pause):
        asked = self.now
        if self.wants(1).submit:
            transitions.note_submission(self.record.start, NewJob("1"), self.now)
            self.now += self.queue + self.costs.worker
            self.wants(1)
            self.now += self.costs.kernel
            self.held += self.costs.worker + self.costs.kernel
        self.last_work = self.now = self.now + work
        self.busy, self.waited = self.busy + work, self.waited + self.now - asked
        while self.now < self.last_work + pause and not self.wants(0).drain:
            self.now = min(self.now + 1, self.last_work + pause)
        kept = self.now - self.last_work
        if self.now < self.last_work + pause:
            kept = max(kept, SAVE_DELAY + self.costs.save) + self.costs.end
            self.record.start.jobs = []
        self.held += work + kept
        self.now = self.last_work + pause

    def live(self, cells):
        for work, pause in cells:
            self.cell(work, pause)
        return 1 - self.busy / self.held, self.waited


def held_throughout(cells, costs, queue):
    """The user's wait with one job for the whole day."""
    return queue + costs.worker + costs.kernel + sum(work for work, _ in cells)


def until_saved(jupyter, size):
    began = time.monotonic()
    while jupyter.get("gpu")["stored"]["bytes"] < size:
        time.sleep(0.05)
    return time.monotonic() - began


def measure(jupyter, kernel):
    kernel.run(OURS + f"state = np.random.default_rng().random({400 * 2**17})")
    rounds = []
    for _ in range(3):
        kernel.run(OURS + "state += 1")
        save = until_saved(jupyter, 400 * 2**20) - SAVE_DELAY
        end = kernel.seconds("cluster.release()")
        whole = kernel.seconds(OURS + "state[0];")
        worker = jupyter.record("gpu")["start"]["queue_wait"]
        rounds.append((worker, whole - worker, max(0, save), end))
    return Costs(*map(statistics.median, zip(*rounds, strict=True)))


def saving_a_gibibyte(jupyter, kernel):
    """From the request to release the job, until the file has its name."""
    store, ours, plain = jupyter.folder("gpu").parents[1] / "store", [], []
    kernel.run(OURS + f"large = np.random.default_rng().random({2**27})")
    data = os.urandom(2**30)
    for _ in range(5):
        kernel.run(OURS + "large += 1")
        before, began = set(store.glob("*/*-1")), time.monotonic()
        jupyter.call("POST", "clusters/gpu/release")
        while not set(store.glob("*/*-1")) - before:
            time.sleep(0.005)
        ours.append(time.monotonic() - began)
        kernel.run("cluster.release()")
        began = time.monotonic()
        with (store / "plain").open("wb") as file:
            file.write(data)
            os.fsync(file.fileno())
        plain.append(time.monotonic() - began)
        (store / "plain").unlink()
    kernel.run("del large")
    ratio = statistics.median(ours) / statistics.median(plain)
    print(f"Saving 1 GiB: {spread(ours)} s, a plain write {spread(plain)} s, ratio {ratio:.2f}")


def for_real(jupyter, kernel, costs, record, minutes, seed):
    cells, seconds = [], 60 * minutes
    for work, pause in day(seed):
        if seconds > 0:
            cells.append((min(work, seconds), min(pause, max(60, seconds - work))))
            seconds -= work + pause
    kernel.run("cluster.release()")
    hours, waited = jupyter.get("gpu")["usage"]["gpu_hours"], 0
    for work, pause in cells:
        waited += kernel.seconds(OURS + f"state[0] += 1; time.sleep({work})")
        time.sleep(pause)
    kernel.run("cluster.release()")
    after = jupyter.until("gpu", lambda cluster: not live(cluster), "the end")["usage"]
    idle = 1 - sum(work for work, _ in cells) / (3600 * (after["gpu_hours"] - hours))
    foreseen, least = Replay(record, costs, 0).live(cells), held_throughout(cells, costs, 0)
    print(f"{len(cells)} cells for real: {idle:.0%} idle, the wait {waited / least:.2f} times")
    print(f"The replay of those: {foreseen[0]:.0%} idle, the wait {foreseen[1] / least:.2f} times")


def main(minutes, seed):
    settings = {"store_limit": "10 GiB"}
    with site() as (_, home), Jupyter(home, settings=settings) as jupyter:
        jupyter.create("gpu", "slurm", gpu_type="t4", memory="4g")
        with TimedKernel(jupyter, path="") as kernel:
            kernel.run("%load_ext dask_offload\nimport dask_offload, time, numpy as np")
            kernel.run("cluster = dask_offload.Cluster('gpu')")
            print(costs := measure(jupyter, kernel), flush=True)
            saving_a_gibibyte(jupyter, kernel)
            record = jupyter.record("gpu")
            fixed, rules = {**record["start"], "is_auto_release": False}, {"auto": record}
            for rule in ("5m", "1h"):
                resolved = {**record["resolved"], "release_after": rule}
                rules[rule] = {**record, "start": fixed, "resolved": resolved}
            days = [list(day(each)) for each in range(DAYS)]
            for queue in (0, 120):
                for rule, ruled in rules.items():
                    lived = [(Replay(ruled, costs, queue).live(cells), cells) for cells in days]
                    idle = [100 * outcome[0] for outcome, _ in lived]
                    waits = [o[1] / held_throughout(cells, costs, queue) for o, cells in lived]
                    print(f"Queue {queue} s, {rule}: {spread(idle)} % idle, wait {spread(waits)}")
            sys.stdout.flush()
            if minutes:
                for_real(jupyter, kernel, costs, record, minutes, seed)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=int, default=0)
    parser.add_argument("--seed", type=int, default=0, help="of the day that is lived for real")
    main(**vars(parser.parse_args()))
