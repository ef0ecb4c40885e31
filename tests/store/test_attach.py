"""A notebook's kernel ends, and the next one takes over with `%offload attach`."""

import os
import signal

import pytest

from support.cells import BIG, ON_DEMAND, START, begin, error_of, there
from support.kernel import Kernel
from support.waiting import wait_for

MODEL = """
class Model:
    def __init__(self):
        self.weights, self.losses = np.zeros(3), []
    def step(self):
        self.weights += np.random.rand(3)
        self.losses.append(float(self.weights.sum()))
np.random.seed(0)
model = Model()
losses = model.losses
"""
TRAIN = """
model.step()
print("begun", flush=True)
while not os.path.exists("{gate}"):
    time.sleep(0.05)
for _ in range(5):
    model.step()
print("trained")
best = model.weights
"""
SHOW = "print(model.weights.tolist(), model.losses, best is model.weights)"


class Book:
    """A notebook's file, whose kernels come and go."""

    def __init__(self, jupyter, name):
        self.jupyter, self.name, self.gate = jupyter, name, jupyter.root / f"{name}.gate"
        self.gate.unlink(missing_ok=True)
        (jupyter.root / name).write_text("{}")
        self.kernels = []

    def open(self):
        self.kernels.append(kernel := Kernel(self.jupyter, notebook=self.name))
        self.greeting = kernel.cell(START).stderr
        return kernel

    def train(self, where="gpu"):
        kernel = self.open()
        kernel.run(MODEL)
        cell = kernel.cell(f"%%offload {where} -b\n{TRAIN.format(gate=self.gate)}")
        wait_for(lambda: "begun" in cell.stdout or cell.error, "the training to begin")
        return kernel

    def kill(self, kernel):
        pid = int(kernel.run("print(os.getpid())"))
        os.kill(pid, signal.SIGKILL)
        self.close(kernel)

    def close(self, kernel):
        self.kernels.remove(kernel)
        kernel.__exit__()


@pytest.fixture
def book(jupyter, request):
    book = Book(jupyter, f"{request.node.name}.ipynb")
    yield book
    for kernel in list(book.kernels):
        book.close(kernel)


@pytest.fixture(scope="module")
def plain():
    """What a plain run shows, and the number that it would draw next."""
    printed = []
    code = f"import os, numpy as np\n{MODEL}{TRAIN.format(gate='/')}{SHOW}\nprint(np.random.rand())"
    exec(code, {"print": lambda *words, **_: printed.append(" ".join(map(str, words)))})
    return printed[-2:]


def test_while_the_cell_runs(jupyter, book, plain):
    jupyter.create("gpu", "slurm", scaling=ON_DEMAND, release_after="10m")
    book.kill(book.train())
    kernel = book.open()
    assert "%offload attach" in book.greeting
    attached = kernel.cell("%offload attach")
    wait_for(lambda: "begun" in attached.stdout, "the output so far")
    assert "model.step()" in kernel.run("%offload status")
    waiting = kernel.start(SHOW)
    wait_for(lambda: "Waiting for background" in waiting.stderr, "it to wait")
    book.gate.touch()
    assert waiting.finish().stdout.strip() == plain[0]
    assert attached.stdout == "begun\ntrained\n"
    assert there(kernel, "print(np.random.rand())") == plain[1]
    assert "Nothing is kept" in error_of(kernel, "%offload attach")


def test_after_its_job_has_gone_back_and_the_notebook_was_renamed(jupyter, book, plain, slurm):
    jupyter.create("gpu", "slurm", scaling=ON_DEMAND, release_after="10m")
    book.kill(book.train())
    book.gate.touch()
    wait_for(lambda: not slurm.jobs(), "the job to go back")
    (jupyter.root / book.name).rename(jupyter.root / "renamed.ipynb")
    book.name = "renamed.ipynb"
    kernel = book.open()
    kernel.run("model = 'mine'")
    assert "already has model" in error_of(kernel, "%offload attach")
    assert kernel.run("print(model)") == "mine"
    attached = kernel.cell(f"%offload attach gpu --replace\n{SHOW}")
    assert attached.stdout == f"begun\ntrained\n{plain[0]}\n"
    assert kernel.run("model.step(); print(len(model.losses), 'Model' in dir())") == "7 False"
    assert not slurm.jobs()


def test_after_jupyter_was_killed(start_jupyter, plain, slurm):
    first = start_jupyter()
    first.create("gpu", "slurm", scaling=ON_DEMAND, release_after="10m")
    book = Book(first, "night.ipynb")
    kernel = book.train()
    pid = int(kernel.run("print(os.getpid())"))
    kernel.client.stop_channels()
    first.crash()
    os.kill(pid, signal.SIGKILL)
    book.gate.touch()
    wait_for(lambda: not slurm.jobs(), "the job to go back with no server")
    book.jupyter = start_jupyter()
    with book.open() as kernel:
        assert kernel.run(f"%offload attach\n{SHOW}").endswith(plain[0])


def test_what_came_home_is_kept_too_with_later_changes(jupyter, book, plain):
    jupyter.create("gpu", "local", scaling=ON_DEMAND)
    kernel = book.train()
    book.gate.touch()
    there(kernel, f"big, gone = [{BIG}, model], {BIG}")
    jupyter.call("POST", "clusters/gpu/stop")
    jupyter.until_state("gpu", "stopped")
    kernel.run("del gone; model.note = 'later'")
    kernel.restart()
    kernel.run(START)
    said = kernel.cell("%offload attach").stderr
    assert "best, big and model.\n" in said
    assert "may lack" not in said
    assert kernel.run(SHOW) == plain[0]
    assert kernel.run("print(big[1] is model, model.note)") == "True later"
    assert jupyter.get("gpu")["state"] == "stopped"


def test_a_cell_in_the_foreground_is_interrupted_and_the_full_store_gives_way(start_jupyter):
    jupyter = start_jupyter(settings={"store_limit": "1 MiB"})
    jupyter.create("gpu", "local", jobs=1)
    book = Book(jupyter, "full.ipynb")
    kernel = book.open()
    kernel.run("log = []")
    pid = int(kernel.run("print(os.getpid())"))
    there(kernel, f"big, lock = [{BIG}, log], held_lock()")
    begin(kernel, "big; log.append(1); step = 7; print('begun', flush=True); time.sleep(600)")
    os.kill(pid, signal.SIGKILL)
    book.close(kernel)
    with book.open() as kernel:
        said = kernel.cell("%offload attach").stderr
        assert "Not brought: lock, since it cannot be pickled" in said
        assert kernel.run("print(big[0].sum(), big[1] is log, log, step)") == "524288.0 True [1] 7"
        assert "lock was lost with the earlier kernel" in error_of(kernel, "lock")


def test_of_two_kernels_one_gets_it_and_can_cancel_the_cell(jupyter, book):
    jupyter.create("gpu", "local", jobs=1)
    first = book.train()
    rivals = [book.open(), book.open()]
    assert "still runs" in error_of(rivals[0], "%offload attach")
    book.kill(first)
    errors = [cell.finish().error for cell in [each.start("%offload attach") for each in rivals]]
    assert errors.count(None) == 1
    assert "nother kernel" in next(filter(None, errors))
    winner = rivals[errors.index(None)]
    winner.run("%offload cancel")
    assert winner.run("print(len(model.losses))") == "1"


def test_what_cannot_be_loaded_stays_kept_until_it_is_forgotten(jupyter, book, stored, tmp_path):
    jupyter.create("gpu", "local", jobs=1)
    (tmp_path / "own_nets.py").write_text("class Net: pass")
    kernel = book.open()
    kernel.run(f"sys.path.append('{tmp_path}'); import own_nets; net = own_nets.Net()")
    kernel.run(f"%%offload gpu -b\nnet.size, big = 3, {BIG}")
    kernel.run("%offload wait")
    book.kill(kernel)
    kernel = book.open()
    error = error_of(kernel, "%offload attach")
    assert "net (ModuleNotFoundError" in error
    assert "all is still kept" in error
    assert kernel.run(f"sys.path.append('{tmp_path}')\n%offload attach\nprint(net.size)") == "3"
    book.kill(kernel)
    other = Book(jupyter, "other.ipynb")
    with other.open() as kernel:
        assert book.name in error_of(kernel, "%offload forget")
        before = stored()
        kernel.run(f"%offload forget --from {book.name}")
        assert len(stored()) == len(before) - 1
