"""What a finished or interrupted cell has done is kept, however its job ends."""

import psutil
import pytest

from support.cells import BIG, ON_DEMAND, begin, error_of, open_notebook, there, until_begun
from support.jupyter import live
from support.waiting import wait_for

TRAIN = """
print("begun")
try:
    while True:
        big += 1; steps.append(1); time.sleep(0.01)
except KeyboardInterrupt:
    big[:] = len(steps)
"""


@pytest.fixture
def notebook(jupyter):
    with open_notebook(jupyter) as kernel:
        yield kernel


def test_a_cell_that_follows_at_once_waits_for_the_save(jupyter, slurm, notebook):
    jupyter.create("gpu", "slurm", gpu_type="t4", memory="2g")
    notebook.start("%%offload gpu\nbig = np.ones((40, 2**20))")
    cell = begin(notebook, "print('begun'); time.sleep(999)")
    slurm.run("scancel", live(jupyter.get("gpu"))[0]["id"])
    assert "Lost with it" not in cell.finish().error
    assert notebook.run("print(big.sum())") == "41943040.0"


@pytest.mark.parametrize(
    ("route", "why"),
    [
        ("stop", "its cluster was stopped"),
        ("jobs/{job}/release", "its job was released"),
        ("kernels/{kernel}/restart", "it was restarted"),
    ],
    ids=["stop", "release", "restart"],
)
def test_a_running_cell_is_interrupted_and_saved(jupyter, notebook, route, why):
    jupyter.create("gpu", "slurm", gpu_type="t4")
    notebook.run("steps = []")
    cell = begin(notebook, f"big = {BIG}\n{TRAIN}")
    cluster = jupyter.until("gpu", lambda cluster: cluster["kernels"], "the kernel")
    names = {"job": cluster["jobs"][0]["id"], "kernel": cluster["kernels"][0]["id"]}
    jupyter.call("POST", f"clusters/gpu/{route.format(**names)}")
    assert f"interrupted, since {why}. What it had done is kept" in cell.finish().error
    jupyter.until("gpu", lambda cluster: not cluster["kernels"], "the kernel to end")
    assert notebook.run("print(big[-1] == len(steps) > 0)") == "True"


def test_the_walltime_interrupts_in_time_and_the_next_cell_goes_to_a_new_job(jupyter, notebook):
    jupyter.create("gpu", "local", walltime="40s")
    notebook.run("steps = []")
    first = there(notebook, f"big = {BIG}; print(os.environ['DASK_OFFLOAD_JOB'])")
    job_left = "float(os.environ['DASK_OFFLOAD_DEADLINE']) - time.time()"
    cell = begin(notebook, f"{TRAIN}print(dask_offload.time_left() < 1, {job_left} > 0)")
    following = notebook.start(
        "%%offload gpu\nprint(big[0] == len(steps), os.environ['DASK_OFFLOAD_JOB'])"
    )
    assert "since its job is about to reach its walltime" in cell.finish().error
    assert cell.stdout.split() == ["begun", "True", "True"]
    is_kept, job = following.finish().stdout.split()
    assert (is_kept, job != first) == ("True", True)


def test_a_stop_between_two_cells_does_not_start_the_cluster_again(jupyter, notebook):
    jupyter.create("gpu", "local")
    remote = psutil.Process(int(there(notebook, f"big = {BIG}; print(os.getpid())")))
    remote.suspend()
    cell = notebook.start("%%offload gpu\nprint('ran')")
    jupyter.until("gpu", lambda cluster: cluster["tasks"], "the cell's turn")
    jupyter.call("POST", "clusters/gpu/stop")
    with pytest.raises(AssertionError):
        wait_for(lambda: jupyter.get("gpu")["state"] == "stopped", "a stop that should wait", 2)
    remote.resume()
    assert ("gpu has stopped" in cell.finish().error, cell.stdout) == (True, "")
    assert notebook.run("print(big.sum())") == "524288.0"
    assert jupyter.get("gpu")["state"] == "stopped"


def test_a_kernel_that_cannot_be_reached_does_not_count_as_saved(jupyter, notebook):
    jupyter.create("gpu", "local", scaling=ON_DEMAND)
    launcher = psutil.Process(int(there(notebook, "lock = held_lock(); print(os.getppid())")))
    launcher.suspend()
    try:
        jupyter.call("POST", "clusters/gpu/release")
        held = jupyter.until("gpu", lambda c: any(job["held"] for job in c["jobs"]), "the hold")
    finally:
        launcher.resume()
    assert "stopped answering" in held["message"] or "does not answer" in held["message"]
    jupyter.until("gpu", lambda c: "lock cannot be pickled" in c["message"], "the true hold")
    assert there(notebook, "print(lock.locked()); del lock") == "True"
    job = live(jupyter.get("gpu"))[0]["id"]
    for _ in range(2):
        jupyter.call("POST", f"clusters/gpu/jobs/{job}/release")
    jupyter.until("gpu", lambda cluster: not live(cluster), "a second press to end it")


def test_a_cell_that_asks_for_it_starts_over_from_its_first_inputs(
    jupyter, slurm, notebook, tmp_path
):
    jupyter.create("gpu", "slurm", gpu_type="t4")
    gate = tmp_path / "gate"
    notebook.start(f"%%offload gpu\nbig, log = {BIG}, []")
    wait = f"print('begun')\nwhile not os.path.exists({str(gate)!r}): time.sleep(0.01)"
    cell = until_begun(notebook.start(f"%%offload gpu --again\nbig += 1; log.append(1)\n{wait}"))
    slurm.preempt(live(jupyter.get("gpu"))[0]["id"])
    wait_for(lambda: "The cell starts over" in cell.stderr, "the loss to be noticed")
    gate.touch()
    assert (cell.finish().stdout, cell.error) == ("begun\nbegun\n", None)
    assert notebook.run("print(big[0], log)") == "2.0 [1]"


def test_requeue_does_not_lose_what_its_cell_needs(jupyter, notebook):
    jupyter.create("gpu", "local")
    there(notebook, "items = (n for n in range(3))")
    error = error_of(notebook, "%%offload gpu\nfirst = next(items)\nraise dask_offload.Requeue")
    assert "since items, which it uses, would be lost" in error
    assert there(notebook, "print(first, list(items))") == "0 [1, 2]"


def test_requeue_waits_for_the_hold_of_what_cannot_be_pickled(jupyter, notebook):
    jupyter.create("gpu", "local")
    there(notebook, "lock = held_lock()")
    cell = notebook.start("%%offload gpu\nraise dask_offload.Requeue")
    wait_for(lambda: "waits to go to another job: lock cannot be" in cell.stderr, "the note")
    notebook.interrupt()
    assert "since it was interrupted" in cell.finish().error
    assert there(notebook, "print(lock.locked())") == "True"


def test_a_late_cell_ends_no_hold_and_is_not_begun_in_vain(jupyter, notebook):
    jupyter.create("gpu", "local", walltime="40s")
    job = "print(os.environ['DASK_OFFLOAD_JOB'])"
    first = there(notebook, f"items = (n for n in range(3)); {job}")
    cells = ["time.sleep(999)", f"{job}; rescued = next(items); time.sleep(999)", job]
    long, rescue, other = [notebook.start(f"%%offload gpu\n{code}") for code in cells]
    assert "about to reach its walltime" in long.finish().error
    assert "about to reach its walltime" in rescue.finish().error
    assert rescue.stdout.strip() == first != other.finish().stdout.strip()
    assert (other.error, "Lost with it: items" in other.stderr) == (None, True)
    assert notebook.run("print(rescued)") == "0"
