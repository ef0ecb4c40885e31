"""Work that does not move is explained, and then mended or failed.

The scheduler's patience is 30 s, so the cases run side by side, each on a cluster of its own.
"""

import os
import sys
import threading
import traceback

import distributed
import numpy
import psutil
import pytest

import dask_offload
from support.kernel import Kernel
from support.side_by_side import side_by_side
from support.waiting import wait_for

pytestmark = pytest.mark.xdist_group("stalls")

SMALL_WORKER = {"memory": "500m"}


def leak():
    """A function that fills 87 % of its worker's memory for good. It travels by value."""

    def fill():
        room = 0.87 * distributed.get_worker().memory_manager.memory_limit
        sys.kept = b"x" * int(room - psutil.Process().memory_info().rss)
        return os.getpid()

    return fill


def connect(name):
    return dask_offload.connect(name, set_as_default=False)


def finish(*futures):
    assert [future.exception() for future in futures] == [None] * len(futures)


def paused_worker(jupyter, folder):
    def once():
        with (folder / "computed").open("a") as file:
            file.write("x")
        return numpy.arange(1000)

    jupyter.create("paused", "slurm", jobs=1, **SMALL_WORKER)
    with connect("paused") as client, Kernel(jupyter) as kernel:
        kernel.run("from dask_offload import connect; client = connect('paused')")
        computed, scattered = client.submit(once), client.scatter({("a", 1): "only here"})
        finish(computed)
        before = client.submit(leak()).result()
        card = jupyter.until("paused", lambda c: "paused" in c["message"], "the pause")
        cell = kernel.start("import os; print(client.submit(os.getpid).result())")
        summed = client.submit(sum, computed)  # it asks for its input while that is stored
        jupyter.until("paused", lambda c: c["tasks"] == 2, "both tasks to wait")
        after = int(cell.finish().stdout)
        return {
            "card": card,
            "lines": cell.lines,
            "pids": (before, after),
            "results": (summed.result(timeout=150), client.gather(scattered)),
            "computed": (folder / "computed").read_text(),
            "after": jupyter.until("paused", lambda c: c["attention"] == "none", "calm"),
        }


def paused_with_what_cannot_be_saved(jupyter, folder):
    jupyter.create("unsaved", "local", **SMALL_WORKER)
    with connect("unsaved") as client:
        lock = client.submit(threading.Lock)
        finish(lock)
        client.submit(leak()).result()
        jupyter.until("unsaved", lambda c: "paused" in c["message"], "the pause")
        error = client.submit(abs, -1).exception(timeout=150)
        card = jupyter.until("unsaved", lambda c: c["attention"] == "user", "the user's turn")
        return {"error": error, "lock": lock.status, "card": card}


def long_task_with_full_memory(jupyter, folder):
    fill = leak()

    def work():
        fill()
        distributed.Event("done").wait()
        del sys.kept
        return os.getpid()

    def status(dask_scheduler):
        return [worker.status.name for worker in dask_scheduler.workers.values()]

    jupyter.create("long", "local", resources={"slot": 1}, **SMALL_WORKER)
    with connect("long") as client:
        running = client.submit(work)
        wait_for(lambda: client.run_on_scheduler(status) == ["paused"], "the pause")
        behind = client.submit(os.getpid)
        # This fails after the same 30 s, and so tells that they have passed.
        unmet = client.submit(abs, -1, resources={"slot": 2}).exception(timeout=150)
        card = jupyter.until("long", lambda c: c["tasks"] == 2, "the two that are left")
        distributed.Event("done", client).set()
        return {"card": card, "unmet": unmet, "pids": client.gather([running, behind])}


def waiting_for_each_other(jupyter, folder):
    def parent(depth, **options):
        if not depth:
            return 0
        return (
            distributed.get_client().submit(parent, depth - 1, pure=False, **options).result() + 1
        )

    jupyter.create("nested", "local", resources={"slot": 1})
    with connect("nested") as client:
        threads = client.submit(parent, 2).result(timeout=150)
        slot = {"resources": {"slot": 1}}
        stuck = client.submit(lambda: parent(1, **slot), **slot)
        card = jupyter.until("nested", lambda c: c["attention"] == "user", "the deadlock")
        return {"threads": threads, "card": card, "error": stuck.exception(timeout=150)}


def results_that_cannot_travel(jupyter, folder):
    def refusing(error):
        def refuse():
            raise error

        return type("Refusing", (), {"__reduce__": lambda _: (refuse, ())})()

    def leave():
        sys.exit("no data")

    jupyter.create("two", "local", cores=2, workers_per_job=2)
    with connect("two") as client:
        client.wait_for_workers(2)
        here, there = ({"workers": [address]} for address in client.nthreads())
        good = client.submit(int, "7", **here)
        bad = client.submit(refusing, ValueError("not here"), **here)
        unreadable = client.submit(refusing, FileNotFoundError("weights.pt"), **here)
        finish(good, bad, unreadable)
        errors = [client.submit(lambda *_: 0, good, bad, **there).exception(timeout=150)]
        innocent = client.submit(abs, good, **there).result(timeout=150)
        errors.append(client.submit(id, unreadable, **there).exception(timeout=150))
        pids = client.run(os.getpid)
        try:
            dask_offload.offload("two")(leave)()
        except Exception as error:
            exited = error
        return {
            "errors": errors,
            "innocent": innocent,
            "exited": exited,
            "pids": (pids, client.run(os.getpid)),
        }


@pytest.fixture(scope="module")
def outcome(_shared_jupyter, slurm, tmp_path_factory):
    scenarios = [
        paused_worker,
        paused_with_what_cannot_be_saved,
        long_task_with_full_memory,
        waiting_for_each_other,
        results_that_cannot_travel,
    ]
    folder = tmp_path_factory.mktemp("stalls")
    yield from side_by_side(scenarios, _shared_jupyter, slurm, folder)


def test_a_paused_worker_is_said_and_restarted_with_its_results_safe(outcome):
    seen = outcome(paused_worker)
    assert "memory (500 MiB) is nearly full" in seen["card"]["jobs"][0]["explanation"]
    assert any("worker is paused" in line for line in seen["lines"])
    assert len(set(seen["pids"])) == 2
    assert seen["results"] == (499500, {("a", 1): "only here"})
    assert seen["computed"] == "x"
    assert "was restarted" in " ".join(seen["after"]["warnings"])


def test_a_worker_is_not_restarted_where_that_would_lose_a_result(outcome):
    seen = outcome(paused_with_what_cannot_be_saved)
    assert "cannot be pickled" in str(seen["error"])
    assert (seen["lock"], "is not restarted" in seen["card"]["message"]) == ("finished", True)


def test_a_long_task_is_no_stall_however_full_its_memory(outcome):
    seen = outcome(long_task_with_full_memory)
    assert (seen["card"]["attention"], len(set(seen["pids"]))) == ("none", 1)


def test_a_task_fails_that_needs_what_no_worker_has(outcome):
    error = outcome(long_task_with_full_memory)["unmet"]
    assert "needs slot=2, which no worker of this cluster has" in str(error)


def test_tasks_that_wait_for_each_others_threads_go_on(outcome):
    assert outcome(waiting_for_each_other)["threads"] == 2


def test_tasks_that_wait_for_each_others_resources_fail(outcome):
    seen = outcome(waiting_for_each_other)
    assert "waits for tasks that it has submitted" in seen["card"]["message"]
    assert "waits for tasks that it has submitted" in str(seen["error"])


def test_a_result_that_cannot_be_unpickled_raises_in_the_future_that_needs_it(outcome):
    seen = outcome(results_that_cannot_travel)
    assert list(map(repr, seen["errors"])) == [
        "ValueError('not here')",
        "FileNotFoundError('weights.pt')",
    ]
    assert "went from one worker to another" in seen["errors"][0].__notes__[0]
    assert seen["innocent"] == 7


def test_sys_exit_is_one_error_with_its_text_and_kills_no_worker(outcome):
    seen = outcome(results_that_cannot_travel)
    assert str(seen["exited"]) == "The task called sys.exit('no data')."
    assert traceback.extract_tb(seen["exited"].__traceback__)[-1].name == "leave"
    assert seen["pids"][0] == seen["pids"][1]
