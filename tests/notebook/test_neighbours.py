"""What shares a job with a remote kernel: other notebooks, and the processes that cells start."""

import pytest

from support.cells import BIG, ON_DEMAND, begin, error_of, open_notebook, there
from support.jupyter import live
from support.waiting import wait_for


@pytest.fixture
def notebook(jupyter):
    jupyter.create("gpu", "local", cores=2, workers_per_job=1, memory="1g", scaling=ON_DEMAND)
    with open_notebook(jupyter) as kernel:
        yield kernel


def test_another_notebooks_restart_costs_this_one_nothing(jupyter, notebook, tmp_path):
    worker = "print(*dask_offload.connect('gpu').run(os.getpid).values())"
    wait = f"print('begun')\nwhile not os.path.exists('{tmp_path}/gate'): time.sleep(0.01)"
    there(notebook, f"big, lock = {BIG}, held_lock()")
    with open_notebook(jupyter) as other:
        before, cell = other.run(worker), begin(notebook, wait)
        other.run("dask_offload.connect('gpu').restart()")
        assert other.run(worker) != before
    (tmp_path / "gate").touch()
    assert cell.finish().error is None
    assert there(notebook, "print(big.sum(), lock.locked())") == "524288.0 True"


def test_the_notebook_that_grew_pays_for_the_memory(jupyter, notebook):
    hog = "hog = np.ones(45 * 2**20); time.sleep({})"
    there(notebook, "kept = [np.ones(70 * 2**20), held_lock()]")
    with open_notebook(jupyter) as other:
        assert "ran out of memory" in error_of(other, f"%%offload gpu\n{hog.format(999)}")
        assert there(notebook, "print(kept[0].sum()); del kept[1]") == "73400320.0"
        jupyter.until("gpu", lambda cluster: cluster["stored"]["variables"], "the save")
        cell = other.start(f"%%offload gpu\n{hog.format(999)}")
        jupyter.until("gpu", lambda c: [k["busy"] for k in c["kernels"]] == [True], "room")
        other.interrupt()
        assert "KeyboardInterrupt" in cell.finish().error
    assert notebook.run("print(kept[0].sum())") == "73400320.0"


WAIT = "while [ ! -e gate ]; do sleep 0.1; done"


@pytest.mark.parametrize(
    ("start", "named"),
    [
        (f"subprocess.Popen('{WAIT}; touch done', shell=True);", "while [ ! -e gate ]"),
        (f"os.system('({WAIT}; touch done) &')", "while [ ! -e gate ]"),
        (
            "import multiprocessing\n"
            f"multiprocessing.Process(target=os.system, args=['{WAIT}; touch done']).start()",
            "Python process",
        ),
    ],
    ids=["subprocess", "shell", "multiprocessing"],
)
def test_a_process_that_a_cell_has_left_holds_the_job(jupyter, notebook, tmp_path, start, named):
    jupyter.call("PATCH", "clusters/gpu", {"release_after": "1s"})
    notebook.run(f"os.chdir({str(tmp_path)!r})")
    there(notebook, start)
    held = jupyter.until("gpu", lambda c: any(job["held"] for job in c["jobs"]), "the hold")
    assert named in held["message"]
    assert named in error_of(notebook, "%offload restart")
    (tmp_path / "gate").touch()
    jupyter.until("gpu", lambda cluster: not live(cluster), "the job to go")
    assert (tmp_path / "done").exists()


def test_idle_pools_and_a_loaders_workers_hold_nothing(jupyter, notebook):
    code = """
import atexit, concurrent.futures, joblib, multiprocessing, torch
pool, executor = multiprocessing.Pool(1), concurrent.futures.ProcessPoolExecutor(1)
loader = torch.utils.data.DataLoader(range(4), num_workers=1, persistent_workers=True)
print(pool.apply(abs, [-1]), executor.submit(abs, -2).result(), len(list(loader)))
atexit.register(len, [pool, executor, loader])  # alive, but in no variable that would be lost
del pool, executor, loader
print(joblib.Parallel(2)(joblib.delayed(abs)(-n) for n in range(2)))
"""
    assert there(notebook, code) == "1 2 4\n[0, 1]"
    notebook.run("%offload restart")
    there(notebook, code)
    jupyter.call("PATCH", "clusters/gpu", {"release_after": "1s"})
    jupyter.until("gpu", lambda cluster: not live(cluster), "the job to go")


def test_a_cell_whose_kernel_has_left_a_held_job_goes_to_the_next(jupyter, notebook):
    with open_notebook(jupyter) as other:
        there(other, "lock = held_lock()")
        first = there(notebook, "print(os.environ['DASK_OFFLOAD_JOB'])")
        notebook.run("%offload restart")
        notebook.run(f"""
def once():
    if os.environ["DASK_OFFLOAD_JOB"] == {first!r}:
        raise dask_offload.Requeue
future = dask_offload.connect("gpu").submit(once)
""")
        wait_for(lambda: len(live(jupyter.get("gpu"))) == 2, "the first job to be spent")
        assert there(notebook, "print(os.environ['DASK_OFFLOAD_JOB'])") != first
        assert there(other, "print(lock.locked())") == "True"


def test_a_cell_does_not_wait_for_a_long_task_on_a_spent_job(jupyter, notebook):
    first = there(notebook, f"big = {BIG}; print(os.environ['DASK_OFFLOAD_JOB'])")
    notebook.run(f"""
def once():
    if os.environ["DASK_OFFLOAD_JOB"] == {first!r}:
        raise dask_offload.Requeue
client = dask_offload.connect("gpu")
futures = client.submit(time.sleep, 999), client.submit(once)
""")
    wait_for(lambda: len(live(jupyter.get("gpu"))) == 2, "the first job to be spent")
    assert there(notebook, "print(big.sum())") == "524288.0"
