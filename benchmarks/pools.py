"""GPU seconds and time of a pool of CPU jobs beside a GPU job, against one GPU job of 8 cores.

    python benchmarks/pools.py [--rounds 1]

The tasks only sleep: 120 s of loading on 8 cores, and 10 s on one GPU. The GPU seconds are Slurm's
own account of the jobs. It fails if the graph with a barrier misses an aim.
"""

import argparse
import statistics
import sys
import time

from common import Jupyter, live, site, spread, wait_for

import dask_offload

LOADING_SECONDS, CORES, GPU_SECONDS = 120, 8, 10
BATCHES = 192
MOST_GPU_SHARE, MOST_TIME_RATIO = 0.25, 1.2

GPU = {"GPU": 1}
RELEASE = {"release_after": "5s"}
CPUS = {"cores": CORES, "memory": "8g", **RELEASE}
CLUSTERS = {
    "One GPU job": {"gpu_type": "t4", **CPUS},
    "Pools": {"gpu_type": "t4", **RELEASE, "pools": {"cpu": CPUS}},
}


def nap(*inputs, seconds):
    time.sleep(seconds)


def loaded(client):
    return client.map(nap, range(BATCHES), seconds=LOADING_SECONDS * CORES / BATCHES)


def with_a_barrier(client):
    barrier = client.submit(len, loaded(client))
    return client.submit(nap, barrier, seconds=GPU_SECONDS, resources=GPU)


def streaming(client):
    """Each batch goes to the GPU as soon as it is loaded."""
    inferred = client.map(nap, loaded(client), seconds=GPU_SECONDS / BATCHES, resources=GPU)
    return client.submit(len, inferred)


def gpu_jobs(slurm, tag):
    """How long each of that start's GPU jobs ran, once Slurm has accounted for all its jobs."""

    def rows():
        text = slurm.run("sacct", "-XnP", f"--name={tag}", "--format=State,ElapsedRaw,AllocTRES")
        rows = [line.split("|") for line in text.splitlines()]
        return all(state not in ("PENDING", "RUNNING") for state, *_ in rows) and rows

    return [int(seconds) for _, seconds, held in wait_for(rows, "Slurm's account") if "gpu" in held]


def measure(jupyter, slurm, graph, fields):
    """The seconds to the result, the GPU seconds until every job has gone, and the GPU jobs."""
    jupyter.create("bench", "slurm", **fields)
    with dask_offload.connect("bench") as client:
        began = time.monotonic()
        graph(client).result()
        seconds = time.monotonic() - began
        jupyter.until("bench", lambda cluster: not live(cluster), "the jobs to be given back")
    held = gpu_jobs(slurm, jupyter.record("bench")["start"]["tag"])
    jupyter.delete_clusters()
    return seconds, sum(held), len(held)


def compare(jupyter, slurm, graph, rounds):
    """The ratios of the time and of the GPU seconds, pools to one job."""
    figures = {name: [] for name in CLUSTERS}
    for _ in range(rounds):
        for name, fields in CLUSTERS.items():
            figures[name].append(measure(jupyter, slurm, graph, fields))
    medians = []
    for name, rows in figures.items():
        seconds, held, jobs = zip(*rows, strict=True)
        medians.append((statistics.median(seconds), statistics.median(held)))
        print(f"  {name}: {spread(seconds)} s, {spread(held)} GPU seconds in {spread(jobs)} jobs")
    ratios = [pools / one for one, pools in zip(*medians, strict=True)]
    print(f"  Ratios: time {ratios[0]:.2f}, GPU seconds {ratios[1]:.2f}", flush=True)
    return ratios


def main(rounds):
    with site() as (slurm, home), Jupyter(home) as jupyter:
        print("With a barrier")
        time_ratio, gpu_share = compare(jupyter, slurm, with_a_barrier, rounds)
        print("Streaming")
        compare(jupyter, slurm, streaming, rounds)
    return time_ratio > MOST_TIME_RATIO or gpu_share > MOST_GPU_SHARE


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=1)
    sys.exit(main(**vars(parser.parse_args())))
