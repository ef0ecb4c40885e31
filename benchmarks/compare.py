"""dask-offload beside dask-labextension 7 with dask-jobqueue, in one run on real Slurm.

    python benchmarks/compare.py [--rounds 7] [--only local-1 start ...]

The other product is installed into benchmarks/.labextension, with the same Dask and Jupyter.
The two take turns, and which goes first alternates. It prints a Markdown table.
"""

import argparse
import collections
import functools
import math
import statistics

import measures
from common import site, spread
from products import HELD_BACK, Labextension, Offload, install_rival

QUEUE_ONLY = {"kind": "slurm", "directives": HELD_BACK, "spied": True}

# Its title, what to measure, on which clusters, and the most rounds that it is worth.
ROWS = {
    "local-1": ("First result: Local, 1 worker", measures.first_result, {}, math.inf),
    "local-4": ("First result: Local, 4 workers", measures.first_result, {"workers": 4}, math.inf),
    "slurm-1": (
        "First result: Slurm, 1 worker",
        measures.first_result,
        {"kind": "slurm"},
        math.inf,
    ),
    "slurm-4": (
        "First result: Slurm, 4 workers",
        measures.first_result,
        {"kind": "slurm", "workers": 4},
        math.inf,
    ),
    "graph": ("A graph of 30,000 tasks", measures.large_graph, {"workers": 2}, 3),
    "tasks": ("Empty tasks", measures.throughput, {"workers": 2}, math.inf),
    "jobs": ("Scale to 200 jobs, then stop", measures.two_hundred_jobs, QUEUE_ONLY, 5),
    "cells": ("Five cells, up to 4 jobs", measures.five_cells, {"kind": "slurm", "spied": True}, 1),
    "queries": ("Slurm queries, 10 clusters and 5 tabs", measures.steady_queries, QUEUE_ONLY, 1),
}


def turns(rounds, pair):
    for number in range(rounds):
        yield from pair if number % 2 else reversed(pair)


def print_row(title, theirs, ours):
    base = statistics.median(theirs)
    ratio = f"{statistics.median(ours) / base:.2f}" if base else ""
    print(f"| {title} | {spread(theirs)} | {spread(ours)} | {ratio} |", flush=True)


def compare(row, rounds, slurm, folder):
    title, measure, options, most_rounds = ROWS[row]
    figures = collections.defaultdict(lambda: collections.defaultdict(list))
    with Labextension(folder, **options) as theirs, Offload(folder, **options) as ours:
        for product in turns(min(rounds, most_rounds), (theirs, ours)):
            for name, value in measure(product, slurm).items():
                figures[name][product].append(value)
    for name, values in figures.items():
        print_row(f"{title}: {name}", values[theirs], values[ours])


def floor(rounds, slurm, folder):
    for kind in ("local", "slurm"):
        seconds = [measures.bare_worker(kind, slurm) for _ in range(rounds)]
        print(f"| The floor, a bare worker, {kind}: s | {spread(seconds)} | | |", flush=True)
    with Offload(folder, loaded=False) as bare:
        delays = [measures.idle_status(bare) for _ in range(rounds)]
    print(f"| The floor, p99 of an idle, bare Jupyter: ms | {spread(delays)} | | |", flush=True)


def start(rounds, slurm, folder):
    """A small difference of two noisy times needs more rounds than the other rows."""
    after_use = functools.partial(measures.memory_after_use, slurm=slurm)
    for measure, times in ((measures.jupyter_start, 3 * rounds), (after_use, min(rounds, 3))):
        added = collections.defaultdict(lambda: collections.defaultdict(list))
        for kind in turns(times, (Labextension, Offload)):
            bare, loaded = (measure(kind(folder, loaded=on)) for on in (False, True))
            for name in bare:
                added[name][kind].append(loaded[name] - bare[name])
        for name, values in added.items():
            print_row(f"Added to Jupyter: {name}", values[Labextension], values[Offload])


def tls(rounds, slurm, folder):
    seconds = collections.defaultdict(lambda: collections.defaultdict(list))
    with Offload(folder, settings={"tls": False}) as plain, Offload(folder) as private:
        for product in turns(rounds, (plain, private)):
            for name, value in measures.large_scatter(product).items():
                seconds[name][product].append(value)
    for name, values in seconds.items():
        title = f"Scatter 256 MiB, ours without TLS and with it: {name}"
        print_row(title, values[plain], values[private])


def main():
    others = {"floor": floor, "start": start, "tls": tls}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=7)
    parser.add_argument("--only", nargs="+", choices=[*ROWS, *others], default=[*others, *ROWS])
    arguments = parser.parse_args()
    install_rival()
    print("| Measure | dask-labextension | dask-offload | Ratio |\n|---|---|---|---|")
    with site() as (slurm, folder):
        for row in arguments.only:
            if row in others:
                others[row](arguments.rounds, slurm, folder)
            else:
                compare(row, arguments.rounds, slurm, folder)


if __name__ == "__main__":
    main()
