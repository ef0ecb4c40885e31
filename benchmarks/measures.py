"""One round of each measure, on one product. Each returns its figures by name."""

import concurrent.futures
import contextlib
import multiprocessing
import os
import shlex
import subprocess
import sys
import time

import distributed
import psutil
import requests
from common import QUICK_LAUNCH, wait_for

GRAPH_TASKS = 30_000
THROUGHPUT_TASKS = 5_000
FORM_SECONDS = 3


def _result_from_every_worker(client, workers):
    while len(addresses := client.nthreads()) < workers:
        time.sleep(0.01)
    client.gather([client.submit(abs, -1, workers=[a], pure=False) for a in addresses])


def _create_to_result(product, slurm):
    began = time.perf_counter()
    name = product.create(jobs=1)
    with product.connect(name) as client:
        _result_from_every_worker(client, product.workers)
        seconds = time.perf_counter() - began
    product.delete(name)
    slurm.clear()
    return seconds


def first_result(product, slurm):
    """Both products keep what they import for a server's first cluster, so that one differs."""
    figures = {}
    for way in ("the form", "code"):
        product.jupyter.shut_down()
        product.forget_clusters()
        product.jupyter.start()
        product.poll()
        for which in ("first", "next"):
            if way == "the form":
                product.open_form()
            time.sleep(FORM_SECONDS)
            figures[f"s, {which} cluster, from {way}"] = _create_to_result(product, slurm)
    return figures


def bare_worker(kind, slurm):
    """The floor: one worker with no nanny, for a scheduler that is up already."""
    cluster = distributed.LocalCluster(n_workers=0, dashboard_address="127.0.0.1:0")
    with cluster, distributed.Client(cluster) as client:
        command = [sys.executable, "-m", "distributed.cli.dask_worker", cluster.scheduler_address]
        command += ["--no-nanny", "--no-dashboard", "--nthreads=1", "--interface=lo"]
        if kind == "slurm":
            command = ["sbatch", "-o/dev/null", f"--wrap={shlex.join(command)}"]
        began = time.perf_counter()
        with subprocess.Popen(
            command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
        ) as worker:
            _result_from_every_worker(client, 1)
            seconds = time.perf_counter() - began
            worker.kill()
    slurm.clear()
    return seconds


def _ask_for_status(url, token, pipe):
    delays, give_up = [], time.monotonic() + 900
    with requests.Session() as session:
        pipe.send("ready")
        while not pipe.poll(0.02) and time.monotonic() < give_up:
            began = time.perf_counter()
            session.get(f"{url}api/status", headers={"Authorization": f"token {token}"}, timeout=60)
            delays.append(1000 * (time.perf_counter() - began))
    pipe.send(sorted(delays))


@contextlib.contextmanager
def _status_delays(jupyter):
    """From a process of its own, so that this one's work does not count."""
    context, figures = multiprocessing.get_context("spawn"), {}
    ours, theirs = context.Pipe()
    asker = context.Process(
        target=_ask_for_status, args=(jupyter.url, jupyter.token, theirs), daemon=True
    )
    asker.start()
    ours.recv()
    yield figures
    ours.send("stop")
    delays = ours.recv()
    asker.join()
    figures["ms, p99 of /api/status"] = delays[int(0.99 * len(delays))]
    figures["ms, worst of /api/status"] = delays[-1]


def idle_status(product):
    with _status_delays(product.jupyter) as delays:
        time.sleep(10)
    return delays["ms, p99 of /api/status"]


@contextlib.contextmanager
def _ready_client(product):
    name = product.create(jobs=1)
    with product.connect(name) as client:
        _result_from_every_worker(client, product.workers)
        yield client
    product.delete(name)


def _compute_empty_tasks(client, count):
    client.submit(len, client.map(abs, range(count))).result()


def large_graph(product, slurm):
    with _ready_client(product) as client, _status_delays(product.jupyter) as delays:
        _compute_empty_tasks(client, GRAPH_TASKS)
    return delays


def throughput(product, slurm):
    """With nobody asking Jupyter, which would slow only a scheduler that lives in it."""
    with _ready_client(product) as client:
        began = time.perf_counter()
        _compute_empty_tasks(client, THROUGHPUT_TASKS)
        return {"a second": THROUGHPUT_TASKS / (time.perf_counter() - began)}


def large_scatter(product):
    """The best of three, since the first mostly waits for fresh pages of memory."""

    def seconds(direct):
        began = time.perf_counter()
        future = client.scatter(data, hash=False, direct=direct)
        took = time.perf_counter() - began
        future.release()
        wait_for(lambda: not client.who_has(), "the data to go")
        return took

    data = os.urandom(256 * 2**20)
    with _ready_client(product) as client:
        return {
            f"s, direct={direct}": min(seconds(direct) for _ in range(3))
            for direct in (False, True)
        }


def _calls(product, action):
    def count():
        return product.spy.submissions(), product.spy.count("scancel")

    before = count()
    figures = action() or {}
    sbatch, scancel = (after - earlier for earlier, after in zip(before, count(), strict=True))
    return {**figures, "sbatch": sbatch, "scancel": scancel}


def two_hundred_jobs(product, slurm):
    def until_queued(jobs):
        while len(slurm.run("squeue", "--array", "--noheader", "--format=%i").split()) != jobs:
            time.sleep(0.05)

    def scale_and_stop():
        began = time.perf_counter()
        product.scale(name, 200)
        until_queued(200)
        product.delete(name)
        until_queued(0)
        return {"s": time.perf_counter() - began}

    name = product.create(jobs=0)
    product.connect(name).close()
    return _calls(product, scale_and_stop)


def five_cells(product, slurm):
    def cells():
        for _ in range(5):
            client.gather(client.map(time.sleep, [0.5] * 8, pure=False))
            time.sleep(5)

    name = product.create(jobs=0)
    product.adapt(name, 4)
    with product.connect(name) as client:
        figures = _calls(product, cells)
    product.delete(name)
    slurm.clear()
    return figures


def steady_queries(product, slurm):
    def queries_a_minute(minutes):
        def tab(_):
            while time.monotonic() < end:
                product.poll()
                time.sleep(2)

        before, end = product.spy.count(), time.monotonic() + 60 * minutes
        with concurrent.futures.ThreadPoolExecutor(5) as pool:
            tabs = pool.map(tab, range(5))
            time.sleep(end - time.monotonic())
            queries = product.spy.count() - before
            list(tabs)
        return queries / minutes

    names = [product.create(jobs=1) for _ in range(10)]
    wait_for(lambda: len(slurm.jobs()) == 10, "ten jobs")
    time.sleep(45)
    with_jobs = queries_a_minute(2)
    for name in names:
        product.scale(name, 0)
    time.sleep(10)
    without = queries_a_minute(1)
    for name in names:
        product.delete(name)
    return {"a minute": with_jobs, "a minute with no jobs": without}


def jupyter_start(product):
    """Seconds until the server answers, and its memory in MiB once a tab has polled it."""
    jupyter = product.jupyter
    jupyter.launch = QUICK_LAUNCH  # what that leaves out varies by more than either product adds
    began = time.perf_counter()
    jupyter.spawn()
    while not jupyter.answers():
        time.sleep(0.005)
    seconds = time.perf_counter() - began
    if product.loaded:
        product.poll()
    time.sleep(1)
    figures = {"s": seconds, "MiB": _memory(jupyter)}
    jupyter.shut_down()
    return figures


def memory_after_use(product, slurm):
    with product:
        if product.loaded:
            product.open_form()
            _create_to_result(product, slurm)
        time.sleep(1)
        return {"MiB, after a Local cluster has come and gone": _memory(product.jupyter)}


def _memory(jupyter):
    return psutil.Process(jupyter.process.pid).memory_info().rss / 2**20
