"""Stage, list and compare 1,000 and 10,000 runs through a real Jupyter server, and time both."""

import statistics
import sys
import tempfile
import time
from collections import defaultdict

from common import Jupyter, spread

from dask_offload.runtime.runs.journal import Journal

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


def finish(jupyter, size):
    """Give the stopped cluster finished trials, with the files that their workers would leave."""
    jupyter.call(
        "POST", ROUTE, [{"command": ["a"], "params": {"lr": n, "seed": 1}} for n in range(size)]
    )
    done = {"state": "completed", "attempts": 1, "exit_code": 0, "ended": time.time() - 3600}
    journal = Journal(jupyter.folder("a") / "runs.jsonl")
    for run in journal.change(lambda runs: dict.fromkeys(runs, done)).values():
        run.log.parent.mkdir(parents=True, exist_ok=True)
        loss = run.id * 7919 % size
        run.log.write_text(
            "".join(f"epoch {n} loss={loss + 1 / n} acc={n}\n" for n in range(1, 11))
        )
        run.metrics().read_on(1, to_the_end=True)


def measure_comparing(jupyter, size):
    def compare():
        table = jupyter.call("GET", "clusters/a/compare?sort=loss")
        assert (len(table["rows"]), table["unread"], table["rows"][0]["loss"]) == (size, 0, 0.1)

    jupyter.create("a", "local", jobs=0)
    jupyter.call("POST", "clusters/a/stop")
    jupyter.until_state("a", "stopped")
    finish(jupyter, size)
    jupyter.get("a")  # it reads the journal's news, as the panel's poll would have
    figures = {"Compare them": milliseconds(compare), "Compare again": milliseconds(compare, 9)}
    jupyter.delete_clusters()
    return figures


def main():
    figures = defaultdict(lambda: defaultdict(list))
    with tempfile.TemporaryDirectory(prefix="bench-") as home, Jupyter(home) as jupyter:
        for size in SIZES * ROUNDS:
            for what, value in (measure(jupyter, size) | measure_comparing(jupyter, size)).items():
                figures[what][size].append(value)
    ratios = {}
    print(f"| | {SIZES[0]:,} runs, ms | {SIZES[1]:,} runs, ms | Ratio |\n|---|---|---|---|")
    for what, by_size in figures.items():
        few, many = (by_size[size] for size in SIZES)
        ratios[what] = statistics.median(many) / statistics.median(few)
        print(f"| {what} | {spread(few)} | {spread(many)} | {ratios[what]:.1f} |")
    for what in ("Stage and list", "Compare them"):
        if ratios[what] > MOST_RATIO:
            sys.exit(f"{what}: the ratio is above {MOST_RATIO}.")


if __name__ == "__main__":
    main()
