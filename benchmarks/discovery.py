"""How discovery grows with a site's size, and how long it holds up Jupyter's event loop.

    python benchmarks/discovery.py

Slurm's commands are scripts that print a generated site, so the time is dask-offload's own.
"""

import asyncio
import random
import statistics
import sys
import tempfile
import time
from pathlib import Path

from jupyter_client.kernelspec import KernelSpecManager

from dask_offload.batch.kinds import Connections
from dask_offload.catalog import Catalog
from dask_offload.model.settings import Settings

SIZES = (300, 3000)
ROUNDS = 15
MOST_GROWTH = 12
PARTITIONS = [f"part{number}" for number in range(24)]
PARTITIONS_OF_A_NODE = 8
GPU_TYPES = ("a100", "h100", "v100-32gb", "nvidia_a100_3g.20gb", None)
STATES = ("idle", "mixed", "mixed-", "allocated", "drained", "idle~")
OTHER_RESOURCES = "nsight:no_consume:1,scratch:local:no_consume:1,gpumem:no_consume:80G"


def node_rows(count):
    """A rack holds 30 like nodes and is a feature, so shapes grow with the site too."""
    chance = random.Random(0)
    for number in range(count):
        rack = number // 30
        gpu, used = GPU_TYPES[rack % len(GPU_TYPES)], chance.randrange(5)
        gres = f"gpu:{gpu}:4(S:0-1),{OTHER_RESOURCES}" if gpu else OTHER_RESOURCES
        in_use = f"gpu:{gpu}:{used}(IDX:0-{used}),nsight:0" if gpu else "gpu:0"
        row = f"n{number}|{chance.choice(STATES)}|64|512000|{gres}|{in_use}|ib,rack{rack}"
        for partition in random.Random(rack).sample(PARTITIONS, PARTITIONS_OF_A_NODE):
            yield f"{partition}|{row}"


def generate_site(folder, nodes):
    folder.mkdir()
    outputs = {
        "sinfo": node_rows(nodes),
        "scontrol": (f"PartitionName={name} State=UP MaxTime=1-0" for name in PARTITIONS),
        "sacctmgr": [],
        "sbatch": [],
    }
    for command, lines in outputs.items():
        (folder / f"{command}.txt").write_text("\n".join(lines))
        (folder / command).write_text('#!/bin/sh\nexec cat "$0.txt"\n')
        (folder / command).chmod(0o755)
    return Settings(commands={command: str(folder / command) for command in outputs})


async def discover_once(settings, folder, nodes):
    """Seconds from an empty cache to the JSON, and the longest that another task had to wait."""
    connections = Connections(settings, "here")
    catalog = Catalog(settings, [], connections, KernelSpecManager(), folder, lambda *_: "")

    async def answer():
        site = await catalog.site()
        site.model_dump_json()
        return site

    began = time.perf_counter()
    task, stall = asyncio.create_task(answer()), 0.0
    while not task.done():
        before = time.perf_counter()
        await asyncio.sleep(0.001)
        stall = max(stall, time.perf_counter() - before - 0.001)
    elapsed = time.perf_counter() - began
    found = sum(size.count for each in task.result().slurm.partitions for size in each.nodes)
    assert found == nodes * PARTITIONS_OF_A_NODE
    return elapsed, stall


async def main():
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        sites = {nodes: generate_site(folder / str(nodes), nodes) for nodes in SIZES}
        await discover_once(sites[SIZES[0]], folder, SIZES[0])  # imports happen once
        runs = {nodes: [] for nodes in SIZES}
        for _ in range(ROUNDS):  # in turns, so that other load falls on both alike
            for nodes, settings in sites.items():
                runs[nodes].append(await discover_once(settings, folder, nodes))
    medians = []
    for nodes, measured in runs.items():
        times, stalls = zip(*measured, strict=True)
        medians.append(statistics.median(times))
        print(
            f"{nodes:5} nodes: median {medians[-1] * 1000:.0f} ms; longest stall of a run: "
            f"median {statistics.median(stalls) * 1000:.0f} ms, worst {max(stalls) * 1000:.0f} ms"
        )
    growth = medians[1] / medians[0]
    print(f"Ratio: {growth:.1f} (at most {MOST_GROWTH})")
    return growth > MOST_GROWTH


if __name__ == "__main__":
    sys.exit(asyncio.run(main()))
