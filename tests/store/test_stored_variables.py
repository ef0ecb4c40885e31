"""The variables of a remote kernel outlive its job, in a real kernel on Slurm."""

import os
import re
import signal

import pytest

from support.cells import HELD_LOCK, NO_MEMORY, there
from support.jupyter import live
from support.kernel import Kernel
from support.waiting import wait_for

START = """
%load_ext dask_offload
%config Offload.home_limit = "1 MiB"
import dask_offload, os, threading, time, numpy as np
cluster, log = dask_offload.Cluster("gpu"), []
"""
MAKE = "big = np.arange(2**19); parts = {'view': big[:2], 'log': log}"


@pytest.fixture
def notebook(jupyter):
    jupyter.create("gpu", "slurm", gpu_type="t4")
    with Kernel(jupyter, path="") as kernel:
        kernel.run(START + HELD_LOCK)
        yield kernel


def until_saved(jupyter, count):
    return jupyter.until("gpu", lambda c: c["stored"]["variables"] == count, "the save")


def test_they_go_on_across_jobs_with_their_aliases_and_outlive_the_cluster(
    jupyter, slurm, notebook, stored
):
    there(notebook, MAKE)
    jobs = set()
    for turn in range(3):
        notebook.run(f"cluster.release(); log.append({turn})")
        assert slurm.jobs() == []
        assert re.search(r"big +ndarray +4 MiB +in the store", notebook.run("%offload status"))
        code = (
            "big += 1; parts['log'].append(int(parts['view'][0])); print(os.getenv('SLURM_JOB_ID'))"
        )
        jobs.add(there(notebook, code))
    assert len(jobs) == 3
    notebook.run("cluster.stop()")
    assert (until_saved(jupyter, 2)["stored"]["bytes"] // 2**20, len(stored())) == (4, 1)
    notebook.run("cluster.delete()")
    assert notebook.run("big[0] = 9; print(parts, parts['log'] is log)") == (
        "{'view': array([9, 4]), 'log': [0, 1, 1, 2, 2, 3]} True"
    )
    assert stored() == []


def test_a_preempted_cell_starts_over_from_the_save_but_never_from_an_older_one(
    jupyter, slurm, notebook, stored
):
    def preempt(code, mark):
        wait = f"print('begun')\nwhile not os.path.exists({mark!r}): time.sleep(0.01)"
        cell = notebook.start(f"%%offload gpu --again\n{code}\n{wait}\nprint(big[0])")
        wait_for(lambda: "begun" in cell.stdout, "the cell to begin")
        slurm.preempt(live(jupyter.get("gpu"))[0]["id"])
        wait_for(lambda: "ended with" in cell.stderr or cell.has_ended, "the loss to be noticed")
        (jupyter.root / mark).touch()
        return cell.finish()

    there(notebook, MAKE)
    until_saved(jupyter, 2)
    (save,) = stored()
    there(notebook, "big.sum()")
    cell = preempt("big += 1", "first-preemption")
    assert (cell.stdout, cell.error) == ("begun\nbegun\n1\n", None)
    assert "The cell starts over" in cell.stderr
    wait_for(lambda: notebook.cell("pass") and not save.exists(), "the next save to replace it")

    # With the store out of reach and no memory at home, the next change cannot be saved.
    until_saved(jupyter, 2)
    notebook.run(NO_MEMORY)
    save.parent.chmod(0o750)
    there(notebook, "big += 1")
    cell = preempt("", "second-preemption")
    save.parent.chmod(0o700)
    assert re.search(r"big, from cell \[\d+\], was lost when the remote kernel ended", cell.error)


def test_what_cannot_be_saved_holds_the_job_and_a_torn_save_is_named(jupyter, notebook, stored):
    there(notebook, f"{MAKE}; lock = held_lock()\nwith open('closed', 'w') as file: pass")
    (job,) = (each["id"] for each in live(jupyter.get("gpu")))
    said = notebook.cell("cluster.release()").stderr
    assert "lock cannot be pickled, and will go with the job after 5 idle minutes" in said
    assert there(notebook, "print(lock.locked(), os.environ['SLURM_JOB_ID'])") == f"True {job}"
    patience = "[m for n, m in sys.modules.items() if n.endswith('.saver')][0].UNSAVABLE_SECONDS"
    there(notebook, f"import sys; {patience} = 0")
    notebook.run("cluster.release()")
    assert live(jupyter.get("gpu")) == []
    assert re.search(r"lock, from cell \[\d+\], was lost", notebook.start("lock").finish().error)

    os.truncate(*stored(), 2**20)
    for mark in ("", "%%offload gpu\n"):
        assert re.search(r"big\b.* is torn", notebook.start(f"{mark}big.sum()").finish().error)


@pytest.mark.parametrize("stop", ["cluster.stop()", "dask_offload.connect('gpu').shutdown()"])
def test_a_stop_saves_first(notebook, stop):
    notebook.run(f"get_ipython().run_cell_magic('offload', 'gpu', {MAKE!r}); {stop}")
    assert notebook.run("print(big[-1])") == str(2**19 - 1)


@pytest.mark.parametrize("step", ["saver.py", "saving.py"], ids=["save", "restore"])
def test_a_kill_gives_the_right_value_or_an_error(jupyter, notebook, step):
    gate, reached = jupyter.root / f"gate-{step}", jupyter.root / f"reached-{step}"
    notebook.run(f"""
def pause(at):
    import traceback
    if at == {step!r} and any(frame.filename.endswith(at) for frame in traceback.extract_stack()):
        while os.path.exists({str(gate)!r}):
            open({str(reached)!r}, "w").write(str(os.getpid()))
            time.sleep(0.05)
    return "right"
class Slow:
    def __reduce__(self):
        pause("saver.py")
        return pause, ("saving.py",)
""")
    gate.touch()
    there(notebook, "slow = [np.arange(2**19), Slow()]")
    cell = None
    if step == "saving.py":
        notebook.run("cluster.release()")
        cell = notebook.start("%%offload gpu\nprint(slow[1])")
    os.kill(int(wait_for(lambda: reached.exists() and reached.read_text(), step)), signal.SIGKILL)
    gate.unlink()
    if cell:
        assert "The remote kernel on gpu was killed" in cell.finish().error
        assert there(notebook, "print(slow[1])") == "right"
    else:
        jupyter.until("gpu", lambda cluster: not cluster["kernels"], "the kernel to be missed")
        assert re.search(
            r"slow, from cell \[\d+\], was lost", notebook.start("slow").finish().error
        )


def test_a_future_that_only_a_remote_variable_has_keeps_its_result(notebook):
    submit = "__import__('distributed').get_client().submit(sum, [1, 2])"
    notebook.run(f"%%offload gpu -o ''\nfutures = [{submit}]; futures[0].result()")
    notebook.run("cluster.release()")
    assert notebook.run("print(futures[0].result(), cluster.workers)") == "3 0"


def test_a_cell_that_requeues_starts_over_with_the_variables_that_it_had(jupyter, notebook):
    there(notebook, MAKE)
    code = """
big += 1
print(big[0], dask_offload.time_left() < 1800)
if not os.path.exists("requeued"):
    os.mkdir("requeued")
    raise dask_offload.Requeue
"""
    assert there(notebook, code) == "1 True\n1 True"
    assert len(jupyter.get("gpu")["jobs"]) == 2
