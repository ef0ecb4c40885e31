"""`%%offload --ranks` and `--gpus`, on real Slurm. Training is in `test_training_in_ranks.py`."""

import psutil
import pytest

from support.cells import BIG, ON_DEMAND, error_of, open_notebook, there
from support.waiting import wait_for

TWO = "gpu --ranks 2"
RANK = "int(os.environ['RANK'])"


@pytest.fixture(scope="module")
def kernel(server):
    server.create("gpu", "slurm", scaling=ON_DEMAND, cores=2, gpus=2, partition="BigCats")
    with open_notebook(server) as kernel:
        yield kernel


def test_more_than_a_job_has_is_refused_before_one_is_asked_for(server, kernel):
    assert "raise gpus or nodes in the spec" in error_of(kernel, "%%offload gpu --ranks 3\n1")
    assert "raise gpus in the spec" in error_of(kernel, "%%offload gpu --gpus 3\n1")
    for wrong in ("--ranks 0", "--gpus two", "--ranks 2 --gpus 2", "--setup --ranks 2"):
        assert "UsageError" in kernel.start(f"%%offload gpu {wrong}\n1").finish().stderr
    assert server.get("gpu")["jobs"] == []


def test_a_change_of_gpus_saves_and_restarts_the_kernel(kernel):
    seen = "print(len(os.environ['CUDA_VISIBLE_DEVICES'].split(',')), os.getpid())"
    first = kernel.cell(f"%%offload gpu\nbig = {BIG}; {seen}")
    assert "Cells see 1 of their node's 2 GPUs" in first.stderr
    wide = there(kernel, f"big += 1; lock = held_lock(); {seen}", "gpu --gpus all").split()
    assert (first.stdout[0], wide[0]) == ("1", "2")
    assert there(kernel, seen, "gpu --gpus 2").split() == wide
    assert "lock would be lost" in error_of(kernel, "%%offload gpu\nbig")
    kernel.run("del lock")
    last = kernel.cell(f"%%offload gpu --gpus 1\nprint(big[0]); {seen}")
    assert (last.stdout[:5], last.stderr) == ("2.0\n1", "")


def test_all_start_alike_and_rank_0_counts(kernel):
    kernel.run("%%offload --setup\nimport json; json.marker = 'set up'; lock = held_lock()")
    kernel.run("np.random.seed(0); log = []; os.environ['RANK'] = '7'")
    code = f"""
log.append({RANK})
print(np.random.rand(), {RANK}, lock.locked(), hasattr(sys, 'ps1'), '<b>')
size, pid, own = os.environ['WORLD_SIZE'], os.getpid(), [held_lock(), 5]
len(os.environ['CUDA_VISIBLE_DEVICES'].split(','))
"""
    cell = kernel.cell(f"%%offload gpu --ranks all\n{code}")
    assert cell.stdout == "0.5488135039273248 0 True False <b>\n"
    assert "0.5488135039273248 1 True False &lt;b&gt;" in cell.displays[-1]["text/html"]
    assert cell.value["text/plain"] == "2"
    after = (
        "print(log, size, np.random.rand(), os.environ['RANK'], os.getenv('MASTER_PORT'), own[1])"
    )
    assert kernel.run(after) == "[0] 2 0.7151893663724195 7 None 5"
    assert "own[0] was only in the ranks of its cell" in error_of(kernel, "own[0].acquire()")
    assert kernel.run("print(os.path.exists(f'/proc/{pid}/fd/0'))") == "False"


def test_what_was_each_ranks_own_holds_no_job_and_is_named_later(server, kernel):
    there(kernel, f"mine, same, own = np.arange(4)[{RANK}::2], [5], [held_lock()]", TWO)
    server.call("POST", "clusters/gpu/release")
    wait_for(lambda: not server.get("gpu")["kernels"], "the remote kernel to go")
    kernel.run("def train(): return mine.sum() + same[0]")
    assert "] mine differed among the ranks" in kernel.cell(f"%%offload {TWO}\ntrain()").stderr
    assert not kernel.cell(f"%%offload {TWO}\nmine = np.arange(4)[{RANK}::2]; train()").stderr
    kernel.run("mine = np.arange(4)")
    kernel.run("%%offload --setup\nnumber = os.environ.get('LOCAL_RANK', '0')")
    assert "] number differed" in kernel.cell(f"%%offload {TWO}\ntrain(), number").stderr


@pytest.mark.parametrize(
    ("fault", "words"),
    [
        ("raise KeyError('mine')", "KeyError: 'mine'\nThis is the error of rank 1"),
        ("os.kill(os.getpid(), signal.SIGKILL)", "Rank 1 was killed"),
    ],
)
def test_a_rank_that_fails_ends_the_others(kernel, fault, words):
    kernel.run("done = False")
    code = f"done = True\nif {RANK}:\n    time.sleep(1); {fault}\ntime.sleep(600)"
    assert words in error_of(kernel, f"%%offload {TWO}\n{code}")
    assert kernel.run("print(done)") == "True"


def test_a_rank_0_that_hangs_is_ended_and_the_next_cell_runs(kernel, tmp_path):
    kernel.run("done = True")
    code = f"""
done = 'changed'
if {RANK}:
    while not os.path.exists('{tmp_path}/pid'):
        time.sleep(0.05)
    1 / 0
import ctypes
os.symlink(str(os.getpid()), '{tmp_path}/link')
ctypes.PyDLL(None).system(b"touch '{tmp_path}/pid'; sleep 600")
"""
    error = error_of(kernel, f"%%offload {TWO}\n{code}")
    assert "error of rank 1. The notebook's variables are as before" in error
    assert there(kernel, "print(done)", TWO) == "True"
    wait_for(lambda: not psutil.pid_exists(int(str((tmp_path / "link").readlink()))), "its end")


def test_an_interrupt_reaches_all_and_keeps_what_was_done(kernel, tmp_path):
    code = f"""
try:
    steps = 1; open(f"{tmp_path}/{{{RANK}}}", "w").close(); time.sleep(600)
finally:
    os.rename(f"{tmp_path}/{{{RANK}}}", f"{tmp_path}/{{{RANK}}}.stopped")
    time.sleep(1 - {RANK})
"""
    cell = kernel.start(f"%%offload {TWO}\n{code}")
    wait_for(lambda: len([*tmp_path.iterdir()]) == 2 or cell.has_ended, "both to begin")
    kernel.interrupt()
    assert "KeyboardInterrupt" in cell.finish().error
    assert sorted(each.name for each in tmp_path.iterdir()) == ["0.stopped", "1.stopped"]
    assert kernel.run("print(steps)") == "1"
