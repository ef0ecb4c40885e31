"""However a cell ends, the next one runs, none runs twice, and no variable is forgotten."""

import os
import re
import signal
import time

import psutil
import pytest

from support.cells import BIG, ON_DEMAND, START, begin, error_of, open_notebook, there
from support.jupyter import live
from support.waiting import wait_for

pytestmark = pytest.mark.xdist_group("every-ending")


@pytest.fixture(scope="module")
def _kernel(server):
    server.create("gpu", "slurm", gpu_type="t4", pools={"cpu": {"cores": 1, "memory": "1g"}})
    server.create("other", "local")
    with open_notebook(server) as kernel:
        yield kernel


@pytest.fixture
def notebook(_kernel):
    _kernel.run(START)
    yield _kernel
    _kernel.run("%reset -f")


def is_idle(cluster):
    return not cluster["tasks"] and not any(kernel["busy"] for kernel in cluster["kernels"])


@pytest.mark.parametrize(
    ("setup", "said"),
    [
        ("class Odd:\n def __reduce__(self): return int, ('x',)\nodd = Odd()", "odd (ValueError"),
        (
            "open('typo.py', 'w').write('class Odd: ...'); import typo; odd = typo.Odd()\n"
            "open('typo.py', 'w').write('class Odd has a typo')",
            "SyntaxError",
        ),
        ("odd = held_lock()", "odd (TypeError"),
    ],
    ids=["cannot-be-loaded", "typo-in-module", "cannot-be-pickled"],
)
def test_a_refused_cell_ends_its_lease_and_costs_no_variable(server, notebook, setup, said):
    pid = there(notebook, "lock = held_lock(); print(os.getpid())")
    notebook.run(setup)
    assert said in error_of(notebook, "%%offload gpu\nodd")
    server.until("gpu", is_idle, "the lease to end")
    assert there(notebook, "print(os.getpid(), lock.locked())") == f"{pid} True"


def test_a_torn_save_ends_the_lease_of_the_cell_that_needs_it(server, notebook):
    there(notebook, f"big = {BIG}")
    notebook.run("%offload restart gpu")
    (save,) = (server.folder("gpu").parents[1] / "store").glob("*/*-1")
    os.truncate(save, 100)
    assert "big (" in error_of(notebook, "%%offload gpu\nbig.sum()")
    server.until("gpu", is_idle, "the lease to end")
    assert there(notebook, "print('next')") == "next"


@pytest.mark.parametrize("is_new", [False, True], ids=["running-kernel", "new-kernel"])
def test_an_interrupt_at_any_moment_leaves_the_variables_true(server, notebook, is_new):
    home = int(notebook.run("print(os.getpid())"))
    notebook.run("log = []")
    there(notebook, f"big = {BIG}")
    for step in range(8 if is_new else 40):
        if is_new:
            notebook.run("%offload restart gpu")
        cell = notebook.start("%%offload gpu\nbig += 1; log.append(1); time.sleep(0.02)")
        wait_for(lambda cell=cell: cell.of_kind("execute_input"), "the cell to be taken")
        time.sleep(0.002 * 2.5**step if is_new else 0.001 * step)
        os.kill(home, signal.SIGINT)
        notebook.start("pass").finish()  # which a late interrupt may meet
        # An interrupt between the two statements leaves `big` ahead.
        check = "print(int(big[0]) - 1 - len(log) in (0, 1), big.std()); big[:] = 1 + len(log)"
        assert there(notebook, check) == "True 0.0"
    server.until("gpu", is_idle, "the leases to end")


def test_a_release_in_the_next_cell_finds_the_job_idle(server):
    server.create("brief", "local", scaling=ON_DEMAND)
    with open_notebook(server) as kernel:
        kernel.run("import dask_offload.client.cells.queueing as q; q._NEXT_CELL_SECONDS = 0.5")
        kernel.start("%%offload brief\nx = 1")
        kernel.run("dask_offload.Cluster('brief').release()")
        assert kernel.run("print(x)") == "1"
        assert live(server.get("brief")) == []


def test_a_job_does_not_outlive_a_notebook_whose_cell_is_stuck_in_c(server):
    with open_notebook(server) as doomed:
        remote = psutil.Process(int(there(doomed, "print(os.getpid())", "other")))
        home = int(doomed.run("print(os.getpid())"))
        begin(
            doomed,
            "import ctypes; print('begun'); time.sleep(1); ctypes.PyDLL(None).sleep(999)",
            "other",
        )
        wait_for(lambda: "nanosleep" in open(f"/proc/{remote.pid}/wchan").read(), "the call")  # noqa: PTH123, SIM115
        time.sleep(1.5)
        os.kill(home, signal.SIGKILL)
        server.until("other", lambda c: is_idle(c) and not c["kernels"], "its kernel to end")


@pytest.mark.parametrize("elsewhere", ["other", "gpu --pool cpu", "other -o small"])
def test_a_variable_is_bound_anew_or_deleted_on_another_cluster_or_pool(notebook, elsewhere):
    there(notebook, f"q = {BIG}")
    there(notebook, f"q = 2 * {BIG}; small = 1", elsewhere)
    assert there(notebook, "print(q[0])") == "2.0"
    there(notebook, f"q = 3 * {BIG}")
    assert "ZeroDivisionError" in error_of(notebook, f"%%offload {elsewhere}\n1 / 0\nq = 4")
    assert notebook.run("print(q[0])") == "3.0"
    notebook.run("del q")
    for code in ("del q", "q = 5; del q", "try: 1 / 0\nexcept Exception as q: pass"):
        there(notebook, f"q = {BIG}")
        there(notebook, code, elsewhere.removesuffix(" -o small"))
        assert "name 'q' is not defined" in error_of(notebook, "q")
        notebook.run("q = 1")
        there(notebook, code)
        assert "name 'q' is not defined" in error_of(notebook, "q")


def test_a_variable_that_cannot_leave_another_cluster_is_named(notebook):
    there(notebook, "lock = held_lock()")
    error = error_of(notebook, "%%offload other\nlock.locked()")
    assert "lock is in the remote kernel on gpu, and cannot be pickled" in error


@pytest.mark.parametrize("loss", ["job", "launcher", "job after the code"])
def test_a_cell_that_has_begun_is_not_run_again(server, slurm, notebook, tmp_path, loss):
    marks = tmp_path / "marks"
    launcher = int(there(notebook, "print(os.getppid())"))
    wait = "time.sleep(999)"
    if loss == "job after the code":
        wait = "class Slow:\n def __reduce__(self): print('begun'); time.sleep(999)\nslow = Slow()"
    code = f"open({str(marks)!r}, 'a').write('x')\n{wait}"
    cell = begin(notebook, code.replace("\ntime.sleep", "\nprint('begun'); time.sleep"))
    if loss == "launcher":
        os.kill(launcher, signal.SIGKILL)
    else:
        slurm.run("scancel", next(j["id"] for j in live(server.get("gpu")) if j["pool"] == "main"))
    assert "so it is not run again" in cell.finish().error
    assert there(notebook, "print('next')") == "next"
    assert marks.read_text() == "x"


def test_a_cell_that_had_not_begun_waits_for_the_next_job(server, notebook):
    remote = psutil.Process(int(there(notebook, "print(os.getpid())", "other")))
    remote.suspend()
    cell = notebook.start("%%offload other\nprint('ran')")
    server.until("other", lambda cluster: cluster["tasks"], "the cell's lease")
    remote.parent().kill()
    assert (cell.finish().stdout, cell.error) == ("ran\n", None)


@pytest.mark.parametrize("line", ["other --again", "queued"])
def test_a_cell_that_meets_a_stop_says_so_and_promises_nothing(server, notebook, line):
    name = line.split()[0]
    if name == "queued":
        server.create(name, "local", jobs=0)
        cell = notebook.start("%%offload queued\n1")
        wait_for(lambda: "scaled to no jobs" in "".join(cell.lines), "the cell to wait")
    else:
        cell = begin(notebook, "print('begun'); time.sleep(999)", line)
        message = server.until(name, lambda cluster: cluster["tasks"], "the lease")["message"]
        assert "busy with 1 task" in message
    server.call("POST", f"clusters/{name}/stop")
    shown = cell.finish().stderr + cell.error
    assert "stop" in cell.error.splitlines()[-1].lower()
    assert not re.search(r"connect\(|starts over|next job|distributed/", shown)
    server.until(name, lambda cluster: cluster["state"] == "stopped", "the stop")


def test_a_cell_uses_a_client_of_its_own_on_one_core(notebook):
    code = "print(dask_offload.connect('other').submit(sum, [1, 2], pure=False).result())"
    assert [there(notebook, code, "other") for _ in range(2)] == ["3", "3"]


@pytest.mark.parametrize(
    "line", ["%%offload ''\n1", "%%offload gpu --pool ''\n1", "%offload on ''"]
)
def test_an_empty_name_gets_a_sentence(notebook, line):
    assert "'' is not the name of a" in notebook.start(line).finish().stderr
