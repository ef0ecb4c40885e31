"""How much longer `dask offload --help` takes than Dask's own `dask --help`."""

import resource
import statistics
import subprocess
import sys
import time

ROUNDS = 21
MOST_EXTRA_SECONDS = 0.3

# Dask loads every entry point, so its own start is measured with ours replaced by an empty group.
WITHOUT_US = """
import sys, types, click
sys.modules["dask_offload.cli"] = types.SimpleNamespace(offload=click.Group("offload"))
"""
DASK = "from dask.__main__ import main; main()"
CASES = {
    "dask --help, without this package": [WITHOUT_US + DASK, "--help"],
    "dask --help": [DASK, "--help"],
    "dask offload --help": [DASK, "offload", "--help"],
    "dask offload create --help": [DASK, "offload", "create", "--help"],
}


def processor_seconds():
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def measure(arguments):
    began, used = time.perf_counter(), processor_seconds()
    subprocess.run([sys.executable, "-c", *arguments], check=True, stdout=subprocess.DEVNULL)
    return time.perf_counter() - began, processor_seconds() - used


def main():
    rounds = [[measure(arguments) for arguments in CASES.values()] for _ in range(ROUNDS)]
    medians = [
        [statistics.median(values) for values in zip(*case, strict=True)]
        for case in zip(*rounds, strict=True)
    ]
    own_time, own_processor = medians[0]
    for name, (elapsed, processor) in zip(CASES, medians, strict=True):
        print(
            f"{name:36}{elapsed:.3f} s ({elapsed / own_time:.2f} times), "
            f"processor {processor:.3f} s ({processor / own_processor:.2f} times)"
        )
    return max(elapsed for elapsed, _ in medians) - own_time > MOST_EXTRA_SECONDS


if __name__ == "__main__":
    sys.exit(main())
