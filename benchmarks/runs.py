"""Stage and list 1,000 and 10,000 runs through a real Jupyter server, and compare the cost."""

import statistics
import sys
import tempfile
import time
from collections import defaultdict

from common import Jupyter, spread

SIZES = (1000, 10_000)
ROUNDS = 5
MOST_RATIO = 12
ROUTE = "clusters/a/runs"


def milliseconds(action, times=1):
    taken = []
    for _ in range(times):
        began = time.perf_counter()
        action()
        taken.append(1000 * (time.perf_counter() - began))
    return statistics.median(taken)


def measure(jupyter, size):
    def stage():
        runs = [{"command": ["sh", "-c", f"sleep 600 # {n}"]} for n in range(size)]
        assert len(jupyter.call("POST", ROUTE, runs)) == size

    def list_all():
        offsets = range(0, size, 1000)
        pages = [jupyter.call("GET", f"{ROUTE}?offset={at}&limit=1000") for at in offsets]
        assert sum(len(page["runs"]) for page in pages) == size

    def poll():
        jupyter.call("GET", "clusters")
        jupyter.call("GET", f"{ROUTE}?limit=50")

    jupyter.create("a", "local", cores=2, workers_per_job=1)
    jupyter.until_workers("a", 1)
    figures = {"Stage them": milliseconds(stage)}
    jupyter.until("a", lambda cluster: cluster["runs"]["running"] == 2, "two runs to start")
    figures["List them all"] = milliseconds(list_all)
    figures["Stage and list"] = sum(figures.values())
    figures["One poll of the panel"] = milliseconds(poll, 30)
    jupyter.delete_clusters()
    return figures


def main():
    figures = defaultdict(lambda: defaultdict(list))
    with tempfile.TemporaryDirectory(prefix="bench-") as home, Jupyter(home) as jupyter:
        for size in SIZES * ROUNDS:
            for what, value in measure(jupyter, size).items():
                figures[what][size].append(value)
    ratios = {}
    print(f"| | {SIZES[0]:,} runs, ms | {SIZES[1]:,} runs, ms | Ratio |\n|---|---|---|---|")
    for what, by_size in figures.items():
        few, many = (by_size[size] for size in SIZES)
        ratios[what] = statistics.median(many) / statistics.median(few)
        print(f"| {what} | {spread(few)} | {spread(many)} | {ratios[what]:.1f} |")
    if ratios["Stage and list"] > MOST_RATIO:
        sys.exit(f"The ratio is above {MOST_RATIO}.")


if __name__ == "__main__":
    main()
