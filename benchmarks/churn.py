"""Whether the server's memory, open files and disk use stay flat while jobs come and go.

    python benchmarks/churn.py [--jobs 240]

240 jobs are an hour of four one-minute jobs at a time. Here each runs a task on real Slurm and is
then released at once, while the cluster list is polled as a panel polls it.
"""

import argparse

import psutil
from common import Jupyter, live, site

import dask_offload

AT_A_TIME = 4
SAMPLES = 6


def usage(jupyter):
    server = psutil.Process(jupyter.process.pid)
    files = [
        path
        for path in jupyter.folder("churn").rglob("*")
        if path.name[0] != "." and path.is_file()
    ]
    return {
        "server, MiB": server.memory_info().rss / 2**20,
        "open files": server.num_fds(),
        "files on disk": len(files),
        "disk, KiB": sum(path.stat().st_size for path in files) / 2**10,
        "scheduler, MiB": jupyter.scheduler("churn").memory_info().rss / 2**20,
    }


def main(jobs):
    with site() as (_, home), Jupyter(home) as jupyter:
        jupyter.create("churn", "slurm", jobs=AT_A_TIME)
        released = set()
        with dask_offload.connect("churn") as client:
            while len(released) < jobs:
                cluster = jupyter.until(
                    "churn",
                    lambda c: (
                        sum(j["workers"] for j in live(c) if j["id"] not in released) == AT_A_TIME
                    ),
                    "fresh jobs",
                )
                client.gather(client.map(abs, range(20), pure=False))
                for job in live(cluster):
                    jupyter.call("POST", f"clusters/churn/jobs/{job['id']}/release")
                    released.add(job["id"])
                if len(released) % (jobs // SAMPLES) < AT_A_TIME:
                    figures = ", ".join(f"{what} {n:.0f}" for what, n in usage(jupyter).items())
                    print(f"After {len(released)} jobs: {figures}", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--jobs", type=int, default=240)
    main(parser.parse_args().jobs)
