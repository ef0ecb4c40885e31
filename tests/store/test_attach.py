"""A notebook's kernel ends, and the next one takes over with `%offload attach`."""

import pytest
from books import PAUSE, Book

from support.cells import BIG, ON_DEMAND, START, begin, error_of, there
from support.jupyter import live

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
TRAIN = f"""
model.step()
{PAUSE}
for _ in range(5):
    model.step()
print("trained")
best = model.weights
"""
SHOW = "print(model.weights.tolist(), model.losses, best is model.weights)"


@pytest.fixture
def book(jupyter, request):
    with Book(jupyter, f"{request.node.name}.ipynb") as book:
        yield book


@pytest.fixture(scope="module")
def plain():
    printed = []
    code = f"import numpy as np\n{MODEL}{TRAIN.replace(PAUSE, '')}{SHOW}"
    exec(code, {"print": lambda *words: printed.append(" ".join(map(str, words)))})
    return printed[-1]


def train(book):
    (kernel := book.open()).run(MODEL)
    return book.send_off(kernel, TRAIN)


def test_a_renamed_notebook_gets_an_object_whose_class_it_has_not_defined(jupyter, book, plain):
    jupyter.create("gpu", "local", scaling=ON_DEMAND, release_after="10m")
    book.kill(train(book))
    book.gate.touch()
    jupyter.until("gpu", lambda cluster: not live(cluster), "the job to go back")
    (jupyter.root / book.name).rename(jupyter.root / "renamed.ipynb")
    book.name = "renamed.ipynb"
    kernel = book.open()
    kernel.run("model = 'mine'")
    assert "already has model" in error_of(kernel, "%offload attach")
    assert kernel.run("print(model)") == "mine"
    attached = kernel.cell(f"%offload attach gpu --replace\n{SHOW}")
    assert attached.stdout == f"begun\ntrained\n{plain}\n"
    assert kernel.run("model.step(); print(len(model.losses), 'Model' in dir())") == "7 False"
    assert "Nothing is kept" in error_of(kernel, "%offload attach")


def test_what_came_home_is_kept_too_with_later_changes(jupyter, book, plain):
    jupyter.create("gpu", "local", scaling=ON_DEMAND)
    kernel = train(book)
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
    assert kernel.run(SHOW) == plain
    assert kernel.run("print(big[1] is model, model.note)") == "True later"
    assert jupyter.get("gpu")["state"] == "stopped"


def test_what_another_cluster_has_bound_anew_is_left_out(jupyter, book):
    for name in ("gpu", "other"):
        jupyter.create(name, "local", scaling=ON_DEMAND)
    kernel = book.open()
    kernel.run("import dask_offload.client.cells.inventory as it; it._LULL_SECONDS = 600")
    there(kernel, f"big, replaced = {BIG}, {BIG}")
    kernel.run("dask_offload.Cluster('gpu').release()")
    there(kernel, "replaced = 'new'", "other")
    book.kill(kernel)
    kernel = book.open()
    assert "replaced" not in kernel.cell("%offload attach gpu").stderr
    assert kernel.run("print(big.sum(), 'replaced' in dir())") == "524288.0 False"


def test_a_cell_in_the_foreground_is_interrupted_and_the_full_store_gives_way(start_jupyter):
    jupyter = start_jupyter(settings={"store_limit": "1 MiB"})
    jupyter.create("gpu", "local", jobs=1)
    with Book(jupyter, "full.ipynb") as book:
        kernel = book.open()
        kernel.run("log = []")
        there(kernel, f"big, lock = [{BIG}, log], held_lock()")
        begin(kernel, "big; log.append(1); step = 7; print('begun', flush=True); time.sleep(600)")
        book.kill(kernel)
        kernel = book.open()
        said = kernel.cell("%offload attach").stderr
        assert "Not brought: lock, since it cannot be pickled" in said
        assert kernel.run("print(big[0].sum(), big[1] is log, log, step)") == "524288.0 True [1] 7"
        assert "lock was lost with the earlier kernel" in error_of(kernel, "lock")


def test_of_two_kernels_one_gets_it_and_can_cancel_the_cell(jupyter, book):
    jupyter.create("gpu", "local", jobs=1)
    first = train(book)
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
    with Book(jupyter, "other.ipynb") as other:
        kernel = other.open()
        assert book.name in error_of(kernel, "%offload forget")
        before = stored()
        kernel.run(f"%offload forget --from {book.name}")
        assert len(stored()) == len(before) - 1


def test_its_error_is_raised_two_kernels_later_and_the_cells_behind_it_are_named(jupyter, book):
    jupyter.create("gpu", "local", jobs=1)
    kernel = book.open()
    book.send_off(kernel, f"part = [1]{PAUSE}{{}}['lr']")
    kernel.run("%%offload gpu -b\npart.append(2)")
    book.kill(kernel)
    kernel = book.open()
    assert "(part.append(2)) had not begun" in kernel.cell("%offload attach").stderr
    kernel.run("%%offload gpu -b\npart.append(3)")
    kernel.restart()
    kernel.run(START)
    assert "(part.append(3)) had not begun" in kernel.cell("%offload attach").stderr
    waiting = kernel.start("%offload wait")
    book.gate.touch()
    assert "KeyError: 'lr'" in waiting.finish().error
    assert kernel.run("print(part)") == "[1]"
