"""What `%%offload --ranks` costs: the bytes that the notebook sends, and the start beside torchrun.

    python benchmarks/ranks.py [--rounds 5]

It fails if more ranks make the notebook send more, or if an empty cell is slower than torchrun.
"""

import argparse
import collections
import statistics
import sys
import time

from common import Jupyter, site, spread
from timed_kernel import TimedKernel

from support.ranked_training import torchrun

INPUT_BYTES = 2**26
MOST_SENT, MOST_TIME = 1.05, 1
JOIN = "import torch.distributed as dist\ndist.init_process_group('gloo'); dist.barrier()"


def sent(kernel, ranks):
    """Against the size of a new input, which each rank reads."""
    kernel.run(f"data = np.random.default_rng().bytes({INPUT_BYTES})")
    notebook = kernel.process()
    before = notebook.io_counters().write_chars
    kernel.run(f"%%offload wide --ranks {ranks}\nassert len(data) == {INPUT_BYTES}")
    return (notebook.io_counters().write_chars - before) / INPUT_BYTES


def start_ratio(kernel, folder, title, code, rounds):
    (script := folder / "script.py").write_text(code)
    cell, times = f"%%offload wide --ranks 2\n{code}", collections.defaultdict(list)
    kernel.run(cell)
    torchrun(script)
    for _ in range(rounds):
        times["cell"].append(kernel.seconds(cell))
        began = time.perf_counter()
        torchrun(script)
        times["torchrun"].append(time.perf_counter() - began)
    ratio = statistics.median(times["cell"]) / statistics.median(times["torchrun"])
    print(
        f"{title}: {spread(times['cell'])} s, torchrun {spread(times['torchrun'])} s: {ratio:.2f}"
    )
    return ratio


def main(rounds):
    with site() as (_, home), Jupyter(home) as jupyter, TimedKernel(jupyter, path="") as kernel:
        jupyter.create("wide", "slurm", jobs=1, cores=4, workers_per_job=1, memory="4g")
        kernel.run("%load_ext dask_offload\nimport numpy as np")
        kernel.run("%%offload wide\npass")
        shares = {ranks: sent(kernel, ranks) for ranks in (1, 2, 4)}
        for ranks, share in shares.items():
            print(f"Sent for --ranks {ranks}: {share:.3f} of the input")
        kernel.run("del data")
        empty = start_ratio(kernel, home, "Empty", "pass", rounds)
        start_ratio(kernel, home, "Joining a group", JOIN, rounds)
    return max(shares.values()) > MOST_SENT or empty > MOST_TIME


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=5)
    sys.exit(main(**vars(parser.parse_args())))
