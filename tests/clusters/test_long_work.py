"""`time_left` and `Requeue`, and the Local walltime that lets them be tried on a laptop."""

import math
import os
import threading
import time
from types import SimpleNamespace
from unittest import mock

import distributed
import pytest

import dask_offload
from dask_offload.runtime.jobs.demand import Demand
from dask_offload.runtime.jobs.pools import Pools
from dask_offload.runtime.jobs.retry_limits import RetryLimits
from support.jupyter import live, states
from support.kernel import run_example

ONE_CORE = SimpleNamespace(slots=1, workers=1, resources={}, has_gpu=False)


def test_a_task_that_requeues_goes_on_in_a_later_job(jupyter, tmp_path):
    checkpoint = tmp_path / "checkpoint"
    checkpoint.touch()

    def train(data):
        with checkpoint.open("a") as file:
            file.write(f"{os.environ['SLURM_JOB_ID']} {dask_offload.time_left()}\n")
        if len(checkpoint.read_text().splitlines()) < 3:
            raise dask_offload.Requeue
        return data

    jupyter.create("a", "slurm", walltime="10m")
    with dask_offload.connect("a") as client:
        assert client.submit(train, client.scatter("data")).result() == "data"
        cluster = jupyter.until("a", lambda c: states(c) == ["running"], "the spent jobs to go")
    jobs, seconds = zip(*map(str.split, checkpoint.read_text().splitlines()), strict=True)
    assert len(set(jobs)) == 3
    assert all(400 < float(left) <= 600 for left in seconds)
    assert [job["state"] for job in cluster["jobs"]] == ["running", "ended", "ended"]


def test_a_task_that_only_ever_requeues_fails_in_the_end(jupyter):
    def wants_too_much():
        if dask_offload.time_left() < 3600:
            raise dask_offload.Requeue

    jupyter.create("a", "local", walltime="10m")
    with (
        dask_offload.connect("a") as client,
        pytest.raises(distributed.KilledWorker, match=r"5 jobs in a row.*walltime of 10 min"),
    ):
        client.submit(wants_too_much).result(timeout=400)


def test_a_task_that_keeps_losing_its_job_fails_in_the_end():
    limits = RetryLimits(1800)
    job = SimpleNamespace(deadline=time.time() + 1000, joined=time.time() - 100)
    *earlier, last = (limits.job_ended("train", "Task 'train'", job, 90) for _ in range(5))
    assert earlier == [None] * 4
    assert "5 jobs that ended early" in last


def test_outside_a_job_time_does_not_run_out():
    assert dask_offload.time_left() == math.inf


def test_computing_lost_results_again_does_not_keep_a_cluster_alive(jupyter):
    def slow_the_second_time(mark):
        if mark.exists():
            time.sleep(3600)
        mark.touch()
        return threading.Lock()  # which cannot be saved

    jupyter.create("a", "local")
    with dask_offload.connect("a") as client:
        result = client.submit(slow_the_second_time, jupyter.folder("a") / "mark")
        distributed.wait(result)
        held = jupyter.until("a", lambda c: c["results"] and not c["tasks"], "the result to show")
        jupyter.call("POST", f"clusters/a/jobs/{live(held)[0]['id']}/release")
        jupyter.until("a", lambda c: c["tasks"] and c["workers"], "the result to be recomputed")
        jupyter.call("PATCH", "clusters/a", {"stop_after": "1s"})
        assert "stop_after" in jupyter.until_state("a", "stopped")["message"]


def test_a_result_lost_before_the_next_measure_is_not_asked_for_again():
    task = mock.Mock(key="x", state="memory", resource_restrictions=None)
    demand = Demand(Pools(SimpleNamespace(all_pools={"main": ONE_CORE})))
    scheduler = SimpleNamespace(tasks={"x": task}, workers={}, queued=[task], unrunnable=[])
    demand.note_request(["x"])
    demand.note_losing(SimpleNamespace(has_what=[task]))
    task.state = "queued"
    assert not demand.measure(scheduler, can_get_jobs=True)
    assert demand.jobs == 1
    demand.note_request(["x"])
    assert demand.measure(scheduler, can_get_jobs=True)


def test_the_example_trains_across_three_jobs(jupyter, tmp_path):
    printed = run_example("long-training.ipynb", tmp_path)
    assert "y = 3 x + 1, across 3 jobs" in printed.splitlines()
    assert jupyter.call("GET", "clusters") == []
