"""Runs, cells and tasks take turns on a GPU."""

import psutil
from run_support import Runs

from support.cells import BIG, begin, open_notebook, there
from support.waiting import wait_for


def test_a_run_with_a_gpu_never_shares_it_with_a_cell(jupyter, tmp_path):
    jupyter.create("gpu", "slurm", jobs=1, gpu_type="t4", gpus=2, cores=4, workers_per_job=1)
    runs = Runs(jupyter, "gpu", tmp_path)
    wait = f"while not os.path.exists('{tmp_path}/gate'): time.sleep(0.01)"
    with open_notebook(jupyter) as notebook:
        cell = begin(notebook, f"big = {BIG}; print('begun', os.getpid())\n{wait}")
        run_id = runs.stage(resources={"GPU": 1})
        runs.until("completed", runs.stage("true"))  # a younger one, which needs no GPU
        assert runs.get(run_id)["state"] == "staged"

        (tmp_path / "gate").touch()
        runs.until_started(run_id)
        assert not psutil.pid_exists(int(cell.finish().stdout.split()[1]))
        cell = notebook.start(f"%%offload gpu\nprint(os.path.exists('{tmp_path}/go'), big.sum())")
        wait_for(lambda: cell.lines, "the line that says what it waits for")
        runs.let_go()
        assert cell.finish().stdout == "True 524288.0\n"


def test_a_cell_waits_for_a_running_task_on_its_gpu_but_not_for_the_queue(jupyter, tmp_path):
    jupyter.create("gpu", "slurm", jobs=1, gpu_type="t4", cores=2)
    with open_notebook(jupyter) as notebook:
        own = "dask_offload.connect('gpu').submit(abs, -1, resources={'GPU': 1}).result()"
        assert there(notebook, f"print({own})") == "1"
        notebook.run(f"""
os.chdir({str(tmp_path)!r})
def step(n):
    open("order", "a").write("(")
    while not os.path.exists("gate"): time.sleep(0.01)
    open("order", "a").write(")")
tasks = dask_offload.connect("gpu").map(step, range(3), resources={{"GPU": 1}})
""")
        wait_for((tmp_path / "order").exists, "the first task")
        cell = notebook.start("%%offload gpu\ntime.sleep(0.5); open('order', 'a').write('cell');")
        wait_for(lambda: cell.lines, "the line that says what it waits for")
        (tmp_path / "gate").touch()
        assert cell.finish().error is None
        notebook.run("[task.result() for task in tasks]")
    assert (tmp_path / "order").read_text() == "()cell()()"
