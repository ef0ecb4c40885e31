"""A notebook on a Slurm cluster: waiting for it, cells and functions as jobs, and libraries."""

import importlib
import re

import nbformat
import pytest

from support.cells import HELD_LOCK
from support.jupyter import live
from support.kernel import Kernel
from support.waiting import wait_for

pytestmark = pytest.mark.xdist_group("notebook-on-slurm")

JOBLIB = """
with joblib.parallel_config(backend="dask", wait_for_workers_timeout=0.01):
    joblib.effective_n_jobs(-1)
"""


@pytest.fixture(scope="module")
def notebook(server):
    server.create("gpu", "slurm", gpu_type="t4", cores=2, workers_per_job=1, memory="2g")
    with Kernel(server, path="") as kernel:
        kernel.run("%load_ext dask_offload")
        kernel.run("import os, threading, time, dask_offload, distributed, joblib" + HELD_LOCK)
        yield kernel


def test_a_cell_waits_for_its_job_runs_there_and_brings_its_variables_back(notebook):
    notebook.run("""
numbers, unread, result = [1, 2, 3], held_lock(), held_lock()
scale = 1
def scaled(number):
    return scale * number
""")
    cell = notebook.cell("""%%offload gpu
scale = 10
result = [scaled(number) for number in numbers]
job = os.environ["SLURM_JOB_ID"]
def later():
    return scale
print("there")
!echo job {job}
sum(result)
""")
    job = notebook.run("print(job)")
    assert cell.stdout == f"there\njob {job}\r\n"
    assert cell.value["text/plain"] == "60"
    assert notebook.run("scale = 7; print(result, later())") == "[10, 20, 30] 7"


def test_what_a_cell_changes_in_place_comes_back_still_shared(notebook):
    notebook.run("weights = [0]; optimizer = {'of': weights}; data = same = [5]")
    notebook.run("%%offload gpu\noptimizer['of'].append(data[0] + len(weights))")
    assert notebook.run("print(weights, optimizer['of'] is weights, data is same)") == (
        "[0, 6] True True"
    )


def test_figures_and_displays_show(notebook):
    # On a new machine this builds the font cache, with a warning where that takes over 5 s.
    importlib.import_module("matplotlib.font_manager")
    cell = notebook.cell("""%%offload gpu
import matplotlib.pyplot as plt
class Rich:
    def _repr_html_(self):
        return "<b>rich</b>"
plt.plot([1, 2])
plt.show()
display(Rich())
plt.plot([2, 1]);
""")
    kinds = [sorted(set(each) - {"text/plain"}) for each in cell.displays]
    assert kinds == [["image/png"], ["text/html"], ["image/png"]]
    assert cell.displays[0]["image/png"].startswith("iVBOR")
    assert (cell.value, cell.stderr) == (None, "")


def test_a_figure_that_cannot_be_drawn_does_not_cost_the_results(notebook):
    code = "import matplotlib.pyplot as plt\ntrained = 42\nplt.title(r'$\\lamda$');"
    assert "lamda" in notebook.start(f"%%offload gpu\n{code}").finish().error
    assert notebook.run("print(trained)") == "42"


def test_submodules_and_classes_that_reopen_things_arrive_whole(notebook):
    notebook.run("""import sqlite3, xml.dom.minidom
class Table:
    def __getstate__(self):
        return "state"
    def __setstate__(self, state):
        self.version = sqlite3.sqlite_version
table = Table()
""")
    code = "print(xml.dom.minidom.parseString('<a/>').firstChild.tagName, bool(table.version))"
    assert notebook.run(f"%%offload gpu\n{code}") == "a True"


def test_a_warning_with_a_constructor_of_its_own_shows(notebook):
    cell = notebook.cell("""%%offload gpu
import warnings
from sklearn.exceptions import InconsistentVersionWarning as Odd
warnings.warn(Odd(estimator_name="Tree", current_sklearn_version="2", original_sklearn_version="1"))
print("after")
""")
    assert "InconsistentVersionWarning" in cell.stderr
    assert "after" in cell.stdout


def test_a_value_that_cannot_travel_is_named(notebook):
    notebook.run("lock, wanted = held_lock(), 1")
    code = "\nif not wanted: lock.acquire()\nkept, dropped, made = 1, 2, held_lock()"
    error = notebook.start(f"%%offload gpu{code}").finish().error
    assert "cannot travel to gpu: lock (TypeError" in error

    assert notebook.cell(f"%%offload gpu -i wanted -o kept{code}").stderr == ""
    assert notebook.run("print(kept, 'dropped' in globals())") == "1 False"
    notebook.run(f"%%offload gpu -i wanted{code}")
    assert "made is in the remote kernel on gpu" in notebook.start("made").finish().error
    notebook.run("del made")
    assert notebook.run("print(dropped)") == "2"


def test_an_error_in_a_cell_shows_its_line_and_keeps_what_was_assigned(notebook):
    error = notebook.start("%%offload gpu\nreached = 'yes'\nratio = 1 / 0").finish().error
    assert re.search(r"-> 3 ratio = 1 / 0", error)
    assert "ZeroDivisionError" in error
    assert notebook.run("print(reached)") == "yes"


@pytest.mark.parametrize(
    ("cell", "said"),
    [
        ("%offload gpu", "with two percent signs"),
        ("%offload on gup", "no cluster named 'gup'"),
        ("%%offload gpu -o absent\n1", "absent, which the cell did not assign"),
        ("%%offload gpu -i absent\n1", "absent, which this notebook has not defined"),
        ("%%offload gpu\n1 +", "SyntaxError"),
        ("%%offload gup\n1", "no cluster named 'gup'"),
    ],
)
def test_a_mistake_in_the_cell_is_explained(notebook, cell, said):
    shown = notebook.start(cell).finish()
    assert said in shown.stderr + (shown.error or "")


def test_an_interrupt_stops_the_cell_on_the_cluster(server, notebook):
    cell = notebook.start("""%%offload gpu
try:
    print("looping")
    while True:
        time.sleep(0.01)
finally:
    os.mkdir("stopped")
""")
    wait_for(lambda: cell.stdout, "the loop to begin")
    notebook.interrupt()
    assert "KeyboardInterrupt" in cell.finish().error
    wait_for((server.root / "stopped").exists, "the loop to end")


def test_a_notebook_that_the_cluster_runs_keeps_its_cells_where_it_is(server, notebook):
    same_process = "assert os.getpid() == home"
    sources = ["%load_ext dask_offload\nimport os; home = os.getpid()"]
    sources += [f"%%offload gpu\n{same_process}", "%offload on gpu", same_process]
    book = nbformat.v4.new_notebook(cells=list(map(nbformat.v4.new_code_cell, sources)))
    nbformat.write(book, server.root / "itself.ipynb")
    run = server.call("POST", "clusters/gpu/runs", {"file": "itself.ipynb"})
    route = f"clusters/gpu/runs/{run['id']}"
    wait_for(lambda: server.call("GET", route)["state"] in ("completed", "failed"), "the run")
    assert server.call("GET", route)["state"] == "completed"


def test_a_decorated_function_runs_there_when_called_submitted_or_mapped(notebook):
    notebook.run("""
@dask_offload.offload("gpu")
def factorial(number, workers=1):
    assert "SLURM_JOB_ID" in os.environ
    return workers * (number * factorial(number - 1) if number else 1)
""")
    assert notebook.run("print(factorial(3), factorial.submit(3, workers=2).result())") == "6 12"
    assert notebook.run("print([f.result() for f in factorial.map(range(4))])") == "[1, 1, 2, 6]"


def test_arrays_dataframes_and_scikit_learn_run_and_are_reported(server, notebook):
    printed = notebook.run("""
import dask.array, dask.dataframe, pandas
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import cross_val_score

client = dask_offload.connect("gpu")
with distributed.performance_report("slurm-report.html"):
    print(dask.array.ones((40, 40), chunks=20).dot(dask.array.ones(40)).sum().compute())
table = pandas.DataFrame({"group": [0, 1] * 6, "x": range(12)})
frame = dask.dataframe.from_pandas(table, npartitions=3)
print(frame.shuffle("group").groupby("group").x.sum().compute().sort_index().tolist())

def on_slurm(model, x, y):
    return model.score(x, y) * ("SLURM_JOB_ID" in os.environ)
with joblib.parallel_config(backend="dask"):
    data = table[["x"]], 2 * table.x
    scores = cross_val_score(LinearRegression(), *data, cv=3, scoring=on_slurm, n_jobs=2)
print(scores.round(3).tolist())
""")
    assert printed.splitlines() == ["1600.0", "[30, 36]", "[1.0, 1.0, 1.0]"]
    assert "Task Stream" in (server.root / "slurm-report.html").read_text()


@pytest.fixture(scope="module")
def queued(server, notebook):
    """A cluster whose job Slurm will not start today."""
    server.create("queued", "slurm", directives=["--begin=now+2hours"], release_after="1s")
    notebook.run("queued = dask_offload.connect('queued')")


@pytest.mark.parametrize(
    "call",
    ["queued.scatter(1)", "queued.wait_for_workers(1)", JOBLIB, "%%offload queued\n1"],
    ids=["scatter", "wait_for_workers", "joblib", "cell"],
)
def test_a_waiting_cell_says_why_and_an_interrupt_withdraws_its_job(server, notebook, queued, call):
    cell = notebook.start(call)
    wait_for(lambda: "Slurm expects a start at" in "".join(cell.lines), "the estimate")

    def reason():
        return live(server.get("queued"))[0]["explanation"].removeprefix("It ").removesuffix(".")

    wait_for(lambda: reason().lower() in cell.lines[-1].lower(), "the card's reason")
    notebook.interrupt()
    assert "KeyboardInterrupt" in cell.finish().error
    if call.startswith("%%"):
        assert cell.error == "KeyboardInterrupt: The cell no longer waits for queued."
    assert (len(cell.displays), cell.lines[-1]) == (1, "")
    server.until("queued", lambda cluster: cluster["message"].startswith("Ready"), "no demand")


def test_a_cluster_that_fails_raises_in_the_waiting_cell(server, notebook, queued):
    cell = notebook.start("distributed.wait(queued.submit(abs, -1))")
    wait_for(lambda: cell.lines, "the waiting line")
    server.scheduler("queued").kill()
    assert "OffloadError: queued has failed. The scheduler died" in cell.finish().error
