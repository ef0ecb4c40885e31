"""`%%offload --background`, in a real kernel."""

import pytest

from support.cells import BIG, ON_DEMAND, error_of, open_notebook, there, until_begun
from support.waiting import wait_for

GATE = """
import pathlib
def wait_at(name):
    print("begun", flush=True)
    while not pathlib.Path(name).exists():
        time.sleep(0.05)
"""


@pytest.fixture(scope="module")
def cluster(server):
    server.create("gpu", "local", jobs=1)


@pytest.fixture(scope="module")
def kernel(server, cluster):
    with open_notebook(server) as kernel:
        kernel.run(GATE)
        yield kernel


@pytest.fixture
def gate(tmp_path, kernel):
    yield tmp_path / "gate"
    kernel.run("%offload cancel")


def behind(kernel, code, where="gpu"):
    return kernel.cell(f"%%offload {where} -b\n{code}")


def has_begun(cell):
    wait_for(lambda: "begun" in cell.stdout or cell.error, "the cell to begin")
    assert not cell.error
    return cell


def test_other_cells_run_meanwhile_and_those_that_need_it_wait(kernel, gate):
    kernel.run("rate, log = 1, []")
    there(kernel, f"big = {BIG}")
    first = has_begun(behind(kernel, f"wait_at('{gate}'); log.append(rate); display('shown'); 6*7"))
    second = behind(kernel, "log.append(rate); total = sum(log)")
    assert kernel.run("rate = 5; print(rate, big.sum())") == "5 524288.0"
    status = kernel.run("%offload status")
    assert "has run for" in status
    assert "waits for cell" in status
    waiting = kernel.start("print(log, total)")
    wait_for(lambda: "since both use total" in waiting.stderr, "it to say why it waits")
    gate.touch()
    assert waiting.finish().stdout == "[1, 1] 2\n"
    assert {"'shown'", "42"} <= {each["text/plain"] for each in first.displays}
    assert first.lines[-1] == second.lines[-1] == ""


def test_it_goes_on_while_a_local_cell_runs_and_keeps_its_output_to_itself(kernel, gate):
    first = behind(kernel, f"wait_at('{gate}'); print('mine')")
    behind(kernel, f"open('{gate}-2', 'w').close()")
    local = kernel.cell(f"%%capture caught\nopen('{gate}', 'w').close(); wait_at('{gate}-2')")
    assert kernel.run("%offload wait\nprint(repr(caught.stdout))") == r"'begun\n'"
    assert (first.stdout, local.stdout) == ("begun\nmine\n", "")


def test_its_error_is_raised_once_and_those_behind_it_do_not_run(kernel, gate):
    first = behind(kernel, f"part = 1; wait_at('{gate}'); {{}}['key']")
    second = behind(kernel, "never = 1")
    gate.touch()
    wait_for(lambda: "has not run, since cell" in second.stderr, "the second to be dropped")
    assert "KeyError" in first.error
    assert kernel.run("print(1)") == "1"
    waiting = kernel.start("print(part)").finish()
    assert "KeyError" in waiting.error
    assert "has failed, so this cell has not run" in waiting.stderr
    assert kernel.run("print(part, 'never' in dir())") == "1 False"


def test_an_interrupt_ends_only_the_wait_and_cancel_keeps_what_was_done(kernel, gate):
    first = has_begun(behind(kernel, f"steps = [1]; wait_at('{gate}')"))
    behind(kernel, "steps.append(2)")
    waiting = kernel.start("print(steps)")
    wait_for(lambda: "Waiting for background" in waiting.stderr, "it to wait")
    kernel.interrupt()
    assert "%offload cancel" in waiting.finish().error
    assert "has run for" in kernel.run("%offload status")
    assert "wait" in error_of(kernel, "%offload restart")
    kernel.run("%offload cancel")
    assert "KeyboardInterrupt" in first.error
    assert kernel.run("print(steps)") == "[1]"


def test_offloaded_cells_go_on_from_its_random_states_which_do_not_come_home(kernel, gate):
    expected = eval(kernel.run("np.random.seed(0); print(np.random.rand(4).tolist())"))
    kernel.run("np.random.seed(0); os.environ['STAGE'] = 'sent'")
    behind(kernel, f"wait_at('{gate}'); a = np.random.rand(), os.environ['STAGE']")
    behind(kernel, "b = np.random.rand(); os.environ['OTHER'] = 'there'")
    assert float(kernel.run("os.environ['STAGE'] = 'late'; print(np.random.rand())")) == expected[0]
    gate.touch()
    at_home = kernel.run("print([*a, b, np.random.rand(), os.getenv('OTHER')])")
    assert eval(at_home) == [expected[0], "sent", expected[1], expected[1], None]
    assert float(there(kernel, "print(np.random.rand())")) == expected[2]
    behind(kernel, "c = np.random.rand()")
    kernel.run("np.random.seed(0)")
    assert eval(there(kernel, "print([c, np.random.rand()])")) == [expected[3], expected[0]]


def test_what_can_be_refused_is_refused_at_once(kernel, gate):
    kernel.run("lock = held_lock()")
    assert "cannot travel" in error_of(kernel, "%%offload gpu -b\nlock")
    assert "SyntaxError" in error_of(kernel, "%%offload gpu -b\nx = = 1")
    assert "gup" in error_of(kernel, "%%offload gup -b\nx = 1")
    behind(kernel, "input()")
    assert "cannot ask for input" in error_of(kernel, "%offload wait")


def test_it_returns_while_its_job_is_queued_and_can_be_cancelled_there(server, kernel, gate):
    server.create("busy", "slurm", scaling=ON_DEMAND, directives=["--begin=now+1hour"])
    queued = behind(kernel, "x = 1", "busy")
    wait_for(lambda: any("Waiting" in line for line in queued.lines), "it to say why it waits")
    assert "waits for its job" in kernel.run("%offload status")
    until_begun(kernel.start("%%offload gpu\nprint('begun')")).finish()
    kernel.run("%offload cancel")
    assert "no longer waits for busy" in queued.error
