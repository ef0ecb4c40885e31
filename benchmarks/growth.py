"""How the list route and the loop grow: 5 clusters with 200 jobs, against 50 with 2,000.

    python benchmarks/growth.py

The jobs wait in a real Slurm. No scheduler runs, so the time is the server's own, and it is CPU
time, which leaves out waiting for squeue. The script fails above a ratio of 12.
"""

import asyncio
import logging
import statistics
import sys
import time

from common import site, spread
from pydantic_core import to_json

from dask_offload.batch.kinds import Connections
from dask_offload.manager.context import ServerContext
from dask_offload.manager.reconciler import Backend, Reconciler
from dask_offload.manager.record_writer import RecordWriter
from dask_offload.manager.store import Store
from dask_offload.manager.views.cluster import Viewer
from dask_offload.model.runs import RunCounts
from dask_offload.model.settings import Settings
from dask_offload.model.spec import Fixed
from support.records import new_record

JOBS_EACH = 40
ROUNDS = 15
MOST_GROWTH = 12


async def measure(clusters, slurm, folder):
    settings, store = Settings(), Store(folder / str(clusters))
    connections = Connections(settings, "here")
    context = ServerContext("here", "", folder, settings, store, connections, logging.getLogger())
    records = []
    for number in range(clusters):
        tag = f"dask-c{number}-0"
        options = [f"-J{tag}", f"--array=1-{JOBS_EACH}", "--begin=now+1hour", "--wrap=true"]
        slurm.run("sbatch", *options)
        records.append(new_record(Fixed(jobs=JOBS_EACH), name=f"c{number}", tag=tag))
        records[-1].start.retry.unsure_since = 1  # so that it finds its jobs, as after a crash
        store.folder(f"c{number}").mkdir(parents=True)
    writers, viewer = [RecordWriter(context, record) for record in records], Viewer(context, "/")

    loop, listing = [], []
    for _ in range(ROUNDS):
        # Each is made now and then sees its first look as due, so they share one new squeue.
        now = time.time()
        steps = [
            Reconciler(record, Backend(context, record), writer.save, time.time)
            for record, writer in zip(records, writers, strict=True)
        ]
        await asyncio.sleep(now + 0.6 - time.time())
        began = time.process_time()
        await asyncio.gather(*(each.step() for each in steps))
        await asyncio.gather(*(writer.save() for writer in writers))
        middle = time.process_time()
        views = [
            viewer.cluster(record, now, RunCounts(), owned=True, troubles=[]) for record in records
        ]
        to_json(views)
        loop.append(1000 * (middle - began))
        listing.append(1000 * (time.process_time() - middle))
    assert sum(len(view.jobs) for view in views) == clusters * JOBS_EACH
    slurm.clear()
    return {"A pass of every loop, with a new listing": loop, "The list route": listing}


def main():
    with site() as (slurm, folder):
        small, large = (asyncio.run(measure(size, slurm, folder)) for size in (5, 50))
    print("| CPU time in ms | 5 clusters | 50 clusters | Ratio |\n|---|---|---|---|")
    ratios = {
        what: statistics.median(large[what]) / statistics.median(small[what]) for what in small
    }
    for what, ratio in ratios.items():
        print(f"| {what} | {spread(small[what])} | {spread(large[what])} | {ratio:.1f} |")
    return max(ratios.values()) > MOST_GROWTH


if __name__ == "__main__":
    sys.exit(main())
