"""A cluster outlives its jobs. Slurm's shortest walltime is a minute, so these run side by side."""

import os
import threading
import time

import distributed
import pytest

import dask_offload
from support.jupyter import live, states
from support.side_by_side import side_by_side

pytestmark = pytest.mark.xdist_group("walltime")


def stream_of_tasks(jupyter, folder):
    def step(number):
        with (folder / "starts").open("a") as starts:
            starts.write(f"{number}\n")
        time.sleep(5)
        return number, os.environ["SLURM_JOB_ID"]

    jupyter.create("stream", "slurm", walltime="1m")
    with dask_offload.connect("stream", set_as_default=False) as client:
        scattered = client.scatter("precious")
        results = client.gather(client.map(step, range(11)))
        return {
            "results": results,
            "starts": sorted(map(int, (folder / "starts").read_text().split())),
            "scattered": scattered.result(),
            "cluster": jupyter.get("stream"),
        }


def overlong_task(jupyter, folder):
    jupyter.create("long", "slurm", walltime="1m", gpu_type="t4", gpus=4, workers_per_job=1)
    with dask_offload.connect("long", set_as_default=False) as client:
        return client.submit(time.sleep, 3600).exception(timeout=400)


def no_room_for_a_successor(jupyter, folder):
    jupyter.create("lion", "slurm", jobs=1, walltime="1m", gpu_type="a100", qos="lion")
    with dask_offload.connect("lion", set_as_default=False) as client:
        job = client.submit(os.getenv, "SLURM_JOB_ID")
        first = job.result()
        scattered, _unsavable = client.scatter("precious"), client.submit(threading.Lock)
        warned = jupyter.until("lion", lambda c: "ends in" in "".join(c["warnings"]), "a warning")
        jupyter.until("lion", lambda c: first not in [j["id"] for j in live(c)], "its end", 150)
        jupyter.until_workers("lion", 1)
        kept, second = client.gather([job, scattered]), client.submit(os.getenv, "SLURM_JOBID")
        jobs = first, second.result()
        return {"warned": warned, "jobs": jobs, "kept": kept, "after": jupyter.get("lion")}


def idle_job(jupyter, folder):
    jupyter.create("idle", "slurm", walltime="1m")
    with dask_offload.connect("idle", set_as_default=False) as client:
        client.submit(abs, -1).result()
        return jupyter.until("idle", lambda c: not live(c), "the job to end", 180)


@pytest.fixture(scope="module")
def outcome(_shared_jupyter, slurm, tmp_path_factory):
    scenarios = [stream_of_tasks, overlong_task, no_room_for_a_successor, idle_job]
    folder = tmp_path_factory.mktemp("walltime")
    yield from side_by_side(scenarios, _shared_jupyter, slurm, folder)


def test_a_successor_takes_over_and_each_task_runs_once(outcome):
    seen = outcome(stream_of_tasks)
    assert [number for number, _ in seen["results"]] == seen["starts"] == list(range(11))
    assert len({job for _, job in seen["results"]}) >= 2
    assert seen["scattered"] == "precious"
    assert "failed" not in [job["state"] for job in seen["cluster"]["jobs"]]


def test_a_task_longer_than_the_walltime_fails_naming_it(outcome):
    error = outcome(overlong_task)
    assert isinstance(error, distributed.KilledWorker)
    assert "does not finish within the walltime of 1 min" in str(error)


def test_where_no_successor_can_run_the_card_warns_and_work_goes_on(outcome):
    seen = outcome(no_room_for_a_successor)
    warning = seen["warned"]["warnings"][0]
    assert "QoS lion lets no other job run beside it" in warning
    assert warning.endswith(": 1 result will be computed again.")
    first, second = seen["jobs"]
    assert first != second
    assert seen["kept"] == [first, "precious"]
    ended = next(job for job in seen["after"]["jobs"] if job["id"] == first)
    assert (ended["state"], ended["explanation"]) == ("ended", "It reached its walltime of 1 min.")


def test_an_idle_adaptive_job_is_not_renewed(outcome):
    cluster = outcome(idle_job)
    assert (len(cluster["jobs"]), states(cluster), cluster["state"]) == (1, [], "running")
