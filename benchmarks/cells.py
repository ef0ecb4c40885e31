"""What an offloaded cell costs, beside `client.scatter`, afar, ipyparallel and a plain run.

    python benchmarks/cells.py [--rounds 5] [--only data empty training saves objects
                                                    saved_bytes many_saves device_copies]

Everything runs in real kernels, on one real Slurm job with TLS. The rivals take turns with it.
"""

import argparse
import collections
import os
import statistics
import subprocess
import sys
import time

from common import Jupyter, site, spread, wait_for
from large_state import OURS, device_copies, many_saves, saved_bytes
from timed_kernel import Peak, TimedKernel

SIZE = 400 * 2**20
RIVALS = ("afar==0.7.*", "innerscope", "ipyparallel==9.*", "decorator")
# With its gradients and Adam's two moments, this is 400 MiB.
MODEL = """
model = torch.nn.Linear(5120, 5120, bias=False)
opt = torch.optim.Adam(model.parameters())
"""
TRAINING = """
import time, torch
def train(model, opt, steps):
    began = time.perf_counter()
    for _ in range(steps):
        opt.zero_grad(); model(torch.ones(8, 5120)).square().mean().backward(); opt.step()
    with open({log!r}, "a") as log:
        print(time.perf_counter() - began, file=log)
"""
BUDGET = "next(m for n, m in sys.modules.items() if n.endswith('.save_budget')).SaveBudget"
# In the remote kernel, this adds up the seconds that cells wait for saves.
COUNT_WAITS = f"""
import sys
def count(budget):
    real, budget.waits = budget.note_wait, []
    budget.note_wait = lambda self, seconds: (budget.waits.append(seconds), real(self, seconds))
count({BUDGET})
del count
"""
WAITS = f"print(sum({BUDGET}.waits))"


def data(jupyter, kernel, times, rounds):
    notebook, scheduler = kernel.process(), jupyter.scheduler("gpu")
    fresh = f"A = np.random.default_rng().random({SIZE // 8})"
    for _ in range(rounds):
        kernel.run(fresh)
        peaks = Peak(notebook), Peak(scheduler)
        times["first cell"].append(kernel.seconds(OURS + "total = A.sum()"))
        times["copies in the notebook"].append(peaks[0].added() / SIZE)
        times["copies in the scheduler"].append(peaks[1].added() / SIZE)
        times["next cell"].append(kernel.seconds(OURS + "total = A.sum()"))
        times["scatter"].append(kernel.seconds("future = client.scatter(A)"))
        kernel.run(f"del future\n{fresh}")
        times["afar's first cell"].append(kernel.seconds("%%afar --get total\ntotal = A.sum()"))
        times["afar's next cell"].append(kernel.seconds("%%afar --get total\ntotal = A.sum()"))
    kernel.run("del A")
    return [
        ("first cell", "scatter"),
        ("next cell", "scatter"),
        ("next cell", "afar's next cell"),
    ]


def empty(jupyter, kernel, times, rounds):
    kernel.run("import ipyparallel; engines = ipyparallel.Cluster(n=1).start_and_connect_sync()")
    with TimedKernel(jupyter, path="") as bare:
        cells = {
            "empty cell": (kernel, OURS + "x = 1"),
            "ipyparallel's": (kernel, "%%px\nx = 1"),
            "afar's": (kernel, "%%afar --get x\nx = 1"),
            "local cell": (kernel, "pass"),
            "local cell without the extension": (bare, "pass"),
        }
        for _ in range(rounds):
            for name, (where, code) in cells.items():
                times[name].append(statistics.median(where.seconds(code) for _ in range(40)))
            for name in ("empty cell", "ipyparallel's"):
                lone = (time.sleep(0.05) or kernel.seconds(cells[name][1]) for _ in range(20))
                times[f"{name} after a pause"].append(statistics.median(lone))
    kernel.run("engines.cluster.stop_cluster_sync()")
    return [
        ("empty cell", "ipyparallel's"),
        ("empty cell after a pause", "ipyparallel's after a pause"),
        ("empty cell", "afar's"),
        ("local cell", "local cell without the extension"),
    ]


def training(jupyter, kernel, times, rounds):
    log = jupyter.home / "seconds"
    kernel.run(TRAINING.format(log=str(log)) + MODEL + "train(model, opt, 1)")
    steps = max(1, round(5 / kernel.seconds("train(model, opt, 5)")))
    cell = f"train(model, opt, {steps})"
    ways = {
        "plain training": ("", ""),
        "training made there": (OURS, OURS),
        "training made here": ("", OURS),
        "afar's training": ("%%afar model, opt\n", "%%afar --get done\ndone = 1; "),
    }
    kernel.run(OURS + COUNT_WAITS)
    notebook = kernel.process()
    for _ in range(rounds):
        for name, (making, running) in ways.items():
            kernel.run("del model, opt")
            kernel.run(f"{making}{MODEL.strip()}\ntrain(model, opt, 1)")
            kernel.run(running + "model.eval();")
            waited, read = float(kernel.run(OURS + WAITS)), notebook.io_counters().read_chars
            times[name].append(total := sum(kernel.seconds(running + cell) for _ in range(10)))
            in_code = sum(map(float, log.read_text().split()[-10:]))
            times[f"{name}, in its own code"].append(in_code)
            if running == OURS:
                came = notebook.io_counters().read_chars - read
                waited = float(kernel.run(OURS + WAITS)) - waited
                times[f"{name}, waiting for saves"].append(waited)
                times[f"{name}, less that wait"].append(total - waited)
                times[f"{name}, in the exchange"].append(total - waited - in_code)
                times[f"{name}, per cent of its size that comes home"].append(100 * came / SIZE)
    kernel.run("del model, opt")
    timed = [name for name in times if name in ways or name.endswith("that wait")]
    return [(name, "plain training") for name in timed[1:]]


def saves(jupyter, kernel, times, rounds):
    """The same ten cells, on state that is saved and on state that a socket keeps from it."""
    kernel.run(TRAINING.format(log=os.devnull) + "import socket")
    kernel.run(f"{OURS}{MODEL}train(model, opt, 1)")
    steps = max(1, round(5 / kernel.seconds(OURS + "train(model, opt, 5)")))
    cell = f"{OURS}began = time.time(); train(model, opt, {steps}); spent += time.time() - began"
    guards = "model.guard = opt.param_groups[0]['guard'] = socket.socket()"
    ways = {"with saves": "", "with no saves": guards}
    for _ in range(rounds):
        for way, guard in ways.items():
            kernel.run("del model, opt")
            kernel.run("%offload restart gpu --force")  # for a new budget
            kernel.run(f"{OURS}{MODEL}train(model, opt, 1); spent = 0\n{guard}")
            if not guard:
                wait_for(lambda: "in the store" in kernel.run("%offload status"), "the first save")
            total, spent = kernel.seconds_for_all([cell] * 10), float(kernel.run("print(spent)"))
            times[f"ten cells {way}"].append(total)
            times[f"outside their code, {way}"].append(total - spent)
            if not guard:
                times["the budget"].append(2 + spent / 10)
        saved, unsaved = (times[f"outside their code, {way}"][-1] for way in ways)
        times["what saves cost"].append(saved - unsaved)
    kernel.run("del model, opt")
    return [("ten cells with saves", "ten cells with no saves"), ("what saves cost", "the budget")]


def objects(jupyter, kernel, times, rounds):
    kernel.run("import pickle")
    for _ in range(rounds):
        for count in (10_000, 100_000):
            kernel.run(f"rows = [{{'n': n, 'tags': [n]}} for n in range({count // 2})]")
            unreached = [kernel.seconds(OURS + "x = 1") for _ in range(20)]
            times[f"beside {count:,} objects"].append(statistics.median(unreached))
            times[f"sending {count:,}"].append(kernel.seconds(OURS + "x = len(rows)"))
            times[f"reading {count:,} again"].append(kernel.seconds(OURS + "x = len(rows)"))
            times[f"pickling {count:,}"].append(float(kernel.run(timed("pickle.dumps(rows, 5)"))))
            there_and_back = timed("pickle.loads(pickle.dumps(rows, 5))")
            times[f"a pickle's round trip of {count:,}"].append(float(kernel.run(there_and_back)))
            kernel.run("del rows")
            kernel.run(OURS + "x = 1")
    rows = ("sending {}", "reading {} again", "beside {} objects")
    return [
        ("reading 100,000 again", "pickling 100,000"),
        ("sending 100,000", "a pickle's round trip of 100,000"),
        *((row.format("100,000"), row.format("10,000")) for row in rows),
    ]


def timed(code):
    return f"import time; began = time.perf_counter(); {code}; print(time.perf_counter() - began)"


MEASURES = {
    measure.__name__: measure
    for measure in (data, empty, training, saves, objects, saved_bytes, many_saves, device_copies)
}
WITH_RIVALS = {"data", "empty", "training"}


def main(rounds, only):
    with site() as (_, home):
        rivals, has_rivals = home / "rivals", bool(WITH_RIVALS & {*only})
        install = ["pip", "install", "--no-deps", "--compile-bytecode", "--target", rivals]
        if has_rivals:
            subprocess.run([sys.executable, "-m", "uv", "--quiet", *install, *RIVALS], check=True)
        path = ":".join(filter(None, [str(rivals), os.environ.get("PYTHONPATH")]))
        # afar's cells are plain tasks, which get both cores only if they are told to.
        variables = {"PYTHONPATH": path, "OMP_NUM_THREADS": "2", "MKL_NUM_THREADS": "2"}
        with Jupyter(home, env=variables) as jupyter:
            jupyter.create("gpu", "slurm", jobs=1, gpu_type="t4", cores=2, memory="6g")
            with TimedKernel(jupyter, path="") as kernel:
                kernel.run("%load_ext dask_offload" + "\n%load_ext afar" * has_rivals)
                kernel.run("import dask_offload, numpy as np")
                kernel.run("client = dask_offload.connect('gpu'); client.wait_for_workers(1)")
                print(f"Starting a remote kernel: {kernel.seconds(OURS + 'np'):.2f} s")
                for name in only:
                    times = collections.defaultdict(list)
                    pairs = MEASURES[name](jupyter, kernel, times, rounds)
                    for what, values in times.items():
                        print(f"{what}: {spread(values)}")
                    for ours, other in pairs:
                        ratio = statistics.median(times[ours]) / statistics.median(times[other])
                        print(f"{ours} / {other}: {ratio:.2f}", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--only", nargs="+", choices=MEASURES, default=list(MEASURES))
    main(**vars(parser.parse_args()))
