"""How a remote kernel is interrupted, restarted and ended, and what is kept then."""

import os
import re
import signal

import psutil
import pytest

from support.kernel import Kernel
from support.remote_kernel import START, remote_process, there
from support.waiting import wait_for

pytestmark = pytest.mark.xdist_group("remote-kernel")


def is_gone(process):
    try:
        return not process.is_running() or process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def begin(kernel, code):
    cell = kernel.start(f"%%offload gpu\n{code}")
    wait_for(lambda: "begun" in cell.stdout or cell.error, "the cell to begin")
    return cell


def test_an_interrupt_keeps_the_cells_progress(notebook):
    notebook.run("done = []")
    cell = begin(notebook, "while True:\n    done.append(1); print('begun'); time.sleep(0.05)")
    notebook.interrupt()
    error = cell.finish().error
    assert "KeyboardInterrupt" in error
    assert "dask_offload" not in error
    assert int(notebook.run("print(len(done))")) >= 1


@pytest.mark.parametrize(
    "wait",
    [
        "threading.Barrier(2).wait()",
        "subprocess.run(['sleep', '1000'])",
        "await __import__('asyncio').sleep(1000)",
    ],
)
def test_an_interrupt_ends_a_wait_and_the_kernel_lives(notebook, wait):
    remote = remote_process(notebook)
    cell = begin(notebook, f"print('begun'); {wait}")
    notebook.interrupt()
    assert re.search("KeyboardInterrupt|CancelledError", cell.finish().error)
    assert remote_process(notebook) == remote
    wait_for(lambda: all(map(is_gone, remote.children())), "its child to end")


def test_a_cell_that_will_not_stop_is_ended_by_force(notebook):
    there(notebook, "lock = held_lock()")
    deaf = "signal.signal(signal.SIGINT, signal.SIG_IGN); print('begun'); time.sleep(1000)"
    cell = begin(notebook, deaf)
    notebook.interrupt()
    wait_for(lambda: "end the remote kernel, and with it lock" in cell.stderr, "the offer")
    notebook.interrupt()
    assert "ended by force" in cell.finish().error
    assert there(notebook, "print('next')") == "next"


def test_a_crash_leaves_the_notebook_as_it_was_and_names_what_is_lost(notebook):
    notebook.run("items = [1]")
    there(notebook, "lock = held_lock()")
    cell = notebook.start("%%offload gpu\nitems.append(2); new = 1; os.kill(os.getpid(), 11)")
    assert "crashed (Segmentation fault)" in cell.finish().error
    assert "Lost with it: lock." in cell.error
    assert notebook.run("print(items, 'new' in globals())") == "[1] False"
    for mark in ("", "%%offload gpu\n"):
        error = notebook.start(f"{mark}lock.locked()").finish().error
        assert re.search(r"lock, from cell \[\d+\], was lost when the remote kernel crashed", error)


def test_a_kernel_over_the_memory_limit_is_ended_and_its_job_lives(server, notebook):
    launcher = remote_process(notebook).parent()
    cell = notebook.start("%%offload gpu\nhog = np.ones(200 * 2**20); time.sleep(1000)")
    assert "ran out of memory (the limit is 1.5 GiB per worker)" in cell.finish().error
    assert remote_process(notebook).parent() == launcher


def test_a_restart_frees_the_process_and_keeps_what_can_be_saved(notebook):
    old = remote_process(notebook)
    launcher = old.parent()
    there(notebook, "kept, log = [1], open('open.log', 'w'); log.write('0.5');", "-o ''")
    assert "since log would be lost" in notebook.start("%offload restart").finish().error
    assert "old remote kernel: log." in notebook.cell("%offload restart --force").stderr
    assert notebook.run("print(open('open.log').read())") == "0.5"
    wait_for(lambda: is_gone(old), "the old kernel to end")
    assert there(notebook, "print(kept)") == "[1]"
    assert remote_process(notebook).parent() == launcher


def test_the_card_interrupts_and_restarts_a_kernel(server, notebook):
    cell = begin(notebook, "print('begun'); time.sleep(1000)")
    busy = server.until("gpu", lambda c: any(k["busy"] for k in c["kernels"]), "a busy kernel")
    (kernel,) = busy["kernels"]
    assert (kernel["kernel_id"], kernel["job"]) == (notebook.id, busy["jobs"][0]["id"])
    server.call("POST", f"clusters/gpu/kernels/{kernel['id']}/interrupt")
    assert "KeyboardInterrupt" in cell.finish().error
    remote = remote_process(notebook)
    server.call("POST", f"clusters/gpu/kernels/{kernel['id']}/restart")
    wait_for(lambda: is_gone(remote), "the kernel to end")
    assert there(notebook, "print('again')") == "again"
    assert server.request("POST", "clusters/gpu/kernels/nope/restart").status_code == 404


def test_a_remote_kernel_ends_with_its_notebooks_kernel(server, notebook):
    with Kernel(server, path="") as doomed:
        doomed.run(START)
        remote, home = remote_process(doomed), int(doomed.run("print(os.getpid())"))
        begin(doomed, "print('begun'); subprocess.run(['sleep', '1000'])")
        (child,) = wait_for(remote.children, "its child")
        os.kill(home, signal.SIGKILL)
        wait_for(lambda: is_gone(remote) and is_gone(child), "it to end")
    assert there(notebook, "print('free')") == "free"


def test_an_interrupted_transfer_applies_nothing_until_it_is_whole(notebook):
    notebook.run("a, b = np.zeros(2**23), np.zeros(2**23)")
    home = psutil.Process(int(notebook.run("print(os.getpid())")))
    remote = remote_process(notebook)
    cell = notebook.start("%%offload gpu\na += 1; b += 1; os.kill(os.getpid(), signal.SIGSTOP)")
    wait_for(lambda: remote.status() == psutil.STATUS_STOPPED, "it to stand still")
    home.suspend()
    remote.resume()
    wait_for(lambda: remote.cpu_percent(0.3) == 0, "the transfer to fill the connection")
    notebook.interrupt()
    home.resume()
    assert "KeyboardInterrupt" in cell.finish().error
    assert notebook.run("print(a.min(), a.max(), b.min(), b.max())") == "1.0 1.0 1.0 1.0"
